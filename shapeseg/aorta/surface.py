"""The 3D model of a mask."""

import numpy as np
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkPolyDataNormals, vtkWindowedSincPolyDataFilter

from shapeseg.aorta.wall import crop_to_mask, find_wall, restore_margin
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume


def surface(labels: Volume) -> vtkPolyData:
    """One smooth, watertight skin in RAS around all labels, closed where the scan cuts a vessel."""
    labels = restore_margin(crop_to_mask(labels))
    field = find_wall(labels).field
    values = field.voxels + _lost_to_smoothing(field, labels)[:, None, None]
    # Values near zero would put several vertices in one place, which an STL reader then merges.
    values = np.pad(np.copysign(np.maximum(np.abs(values), 0.002), values), 1, mode="edge")
    for axis in range(3):
        faces = np.moveaxis(values, axis, 0)
        faces[[0, -1]] = -np.abs(faces[[0, -1]])
    if values.max() < 0:
        raise ShapeSegError("The mask is too thin to hold a vessel.")

    image = vtkImageData()
    image.SetDimensions(values.shape[::-1])
    image.SetOrigin(-1, -1, -1)
    image.GetPointData().SetScalars(numpy_to_vtk(values.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.0)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    points = vtk_to_numpy(contour.GetOutput().GetPoints().GetData())
    # An upright grid is right-handed, so the triangles keep facing outwards.
    points[:] = field.to_ras(points)

    smooth = vtkWindowedSincPolyDataFilter()
    smooth.SetInputData(contour.GetOutput())
    smooth.SetNumberOfIterations(20)
    smooth.SetPassBand(0.03)
    smooth.NormalizeCoordinatesOn()
    normals = vtkPolyDataNormals()
    normals.SetInputConnection(smooth.GetOutputPort())
    normals.SplittingOff()
    normals.ConsistencyOff()
    normals.Update()
    return normals.GetOutput()


def _lost_to_smoothing(field: Volume, labels: Volume) -> np.ndarray:
    """What to add to each plane of the field so that the surface holds as much there as the mask does."""
    planes = np.arange(len(field.voxels) + 1) - 0.5
    bounds = labels.to_ijk(field.to_ras(np.outer(planes, [0, 0, 1])))[:, 2] + 0.5
    held = np.r_[0, np.count_nonzero(labels.voxels, axis=(1, 2)).cumsum()] * labels.voxel_mm3 / field.voxel_mm3
    wanted = np.diff(np.interp(bounds, np.arange(len(held)), held))
    probe = 0.25 * np.abs(field.voxels).max()
    now, raised = (np.count_nonzero(field.voxels > level, axis=(1, 2)) for level in (0, -probe))
    sigma = max(5, labels.spacing_mm[2]) / field.spacing_mm[2]
    missing, gain = ndimage.gaussian_filter1d(np.array([wanted - now, raised - now], float), sigma)
    return (probe * (missing / (gain + 1)).clip(-1, 1)).astype(np.float32)
