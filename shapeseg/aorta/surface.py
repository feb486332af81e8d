"""The 3D model of a mask."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkPolyDataNormals, vtkWindowedSincPolyDataFilter

from shapeseg.aorta.wall import crop_to_mask, find_wall, restore_margin
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume


def surface(labels: Volume) -> vtkPolyData:
    """One smooth, watertight skin in RAS around all labels, closed where the scan cuts a vessel."""
    field = find_wall(restore_margin(crop_to_mask(labels))).field
    # Values near zero would put several vertices in one place, which an STL reader then merges.
    values = np.pad(np.copysign(np.maximum(np.abs(field.voxels), 0.002), field.voxels), 1, mode="edge")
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
    smooth.SetPassBand(0.05)
    smooth.NormalizeCoordinatesOn()
    normals = vtkPolyDataNormals()
    normals.SetInputConnection(smooth.GetOutputPort())
    normals.SplittingOff()
    normals.ConsistencyOff()
    normals.Update()
    return normals.GetOutput()
