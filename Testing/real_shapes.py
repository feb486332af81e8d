"""Two published vessel shapes, and how our tracing compares with their authors'."""

import json

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersModeling import vtkFillHolesFilter
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from shapeseg.aorta.labels import Anatomy
from shapeseg.aorta.measure import measure
from shapeseg.aorta.trace import trace
from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume


def aneurysm_diameters_mm(data):
    """Our maximum diameter, and the longest chord of the authors' contours."""
    folder = data / "aorta/shapes/aneurysm_lumen"
    contours = json.loads((folder / "contours_mm.json").read_text())["aorta"]
    sheet = measure(trace(read_volume(folder / "lumen_lofted.nii.gz")))
    return sheet["max_diameter_mm"].value, max(pdist(contour).max() for contour in contours)


def vmtk_distances_mm(data, spacing_mm=0.7):
    """From each point of our centerlines to VMTK's, and from each of VMTK's to ours."""
    folder = data / "aorta/shapes/vmtk_bifurcation"
    vessels = trace(_voxelised(_read(folder / "aorta-surface.vtp"), spacing_mm))
    assert vessels.bifurcates
    ours = np.concatenate([branch.points_ras for branch in vessels.branches.values()])
    theirs = vtk_to_numpy(_read(folder / "aorta-centerline-attribute-branches.vtp").GetPoints().GetData())
    return KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]


def _read(path):
    reader = vtkXMLPolyDataReader(file_name=str(path))
    reader.Update()
    return reader.GetOutput()


def _voxelised(surface, spacing_mm):
    low, high = np.reshape(surface.GetBounds(), (3, 2)).T + np.array([[-4], [4]])
    size = np.ceil((high - low) / spacing_mm).astype(int)
    stencil = vtkPolyDataToImageStencil(output_origin=low, output_spacing=[spacing_mm] * 3)
    stencil.SetOutputWholeExtent(0, size[0] - 1, 0, size[1] - 1, 0, size[2] - 1)
    image = (surface >> vtkFillHolesFilter(hole_size=100) >> stencil >> vtkImageStencilToImage(inside_value=1))()
    ijk_to_ras = np.diag([spacing_mm] * 3 + [1.0])
    ijk_to_ras[:3, 3] = low
    return Volume(vtk_to_numpy(image.GetPointData().GetScalars()).reshape(size[::-1]), ijk_to_ras)


def true_anatomy(labels, abdomen_top_s_mm=None, bifurcates=None):
    """What the networks should read from a scan with these labels."""
    upright = labels.upright()
    root_ras = None
    # Below the arch, the ascending aorta is a second outline on the slice, in front of the first.
    for k, plane in enumerate(upright.voxels == 1):
        outlines, count = ndimage.label(plane)
        middles = np.array(ndimage.center_of_mass(plane, outlines, range(1, count + 1))).reshape(-1, 2)
        if count > 1 and np.ptp(middles[:, 0]) * upright.spacing_mm[1] > 30:
            root_ras = upright.to_ras([*middles[middles[:, 0].argmax()][::-1], k]).tolist()
            break
    bifurcates = bool((labels.voxels > 1).any()) if bifurcates is None else bifurcates
    return Anatomy(root_ras=root_ras, bifurcation_in_view=bifurcates, abdomen_top_s_mm=abdomen_top_s_mm)
