import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy

from analytic_aorta import Aorta, capsule, drawn, moved
from shapeseg.aorta.surface import surface


def triangles(mask):
    mesh = surface(mask)
    # Merged by position, as a reader of STL files does.
    points, merged = np.unique(vtk_to_numpy(mesh.GetPoints().GetData()), axis=0, return_inverse=True)
    return points.astype(float), merged[vtk_to_numpy(mesh.GetPolys().GetConnectivityArray())].reshape(-1, 3)


@pytest.mark.parametrize("slice_mm", [0.6, 2.5, 5, 10])
def test_a_cut_and_turned_mask_gives_a_closed_outward_surface_of_its_volume(slice_mm):
    mask = Aorta(tilt_deg=25, bend_deg=20).mask((1, 1, slice_mm))
    mask = moved(
        mask.crop((slice(round(25 / slice_mm), -round(30 / slice_mm)), slice(None), slice(None))),
        np.random.default_rng(0),
    )[0]
    points, faces = triangles(mask)
    edges = faces.ravel() * len(points) + np.roll(faces, -1, axis=1).ravel()
    reverse = np.roll(faces, -1, axis=1).ravel() * len(points) + faces.ravel()
    assert np.array_equal(np.unique(edges), np.sort(reverse))
    volume_mm3 = np.linalg.det((points - points.mean(axis=0))[faces]).sum() / 6
    assert volume_mm3 == pytest.approx(np.count_nonzero(mask.voxels) * mask.voxel_mm3, rel=0.015)


def test_thick_slices_leave_no_terraces():
    axis = np.array([0.5, 0, 0.75**0.5])
    points, _ = triangles(
        drawn(lambda *ras: capsule(*ras, -200 * axis, 200 * axis, 12), (-60, -20, -60), (60, 20, 61), (1, 1, 10))
    )
    wall = points[np.abs(points[:, 2]) < 50]
    assert np.abs(np.linalg.norm(np.cross(wall, axis), axis=1) - 12).max() < 0.8
