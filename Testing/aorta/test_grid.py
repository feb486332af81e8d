import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shapeseg.aorta.grid import Grid, resample
from shapeseg.tensors import to_array
from shapeseg.volume import Volume

SLOPE_RAS = np.array([1.0, -2.0, 0.5])


def slope_on(grid):
    points_ras = Volume(np.empty(0), grid.ijk_to_ras).to_ras(np.moveaxis(np.indices(grid.shape)[::-1], 0, -1))
    return points_ras @ SLOPE_RAS


@given(
    tilt_deg=st.sampled_from([0, 7, 30, 100, 180]),
    spacing_mm=st.tuples(*[st.floats(0.6, 3)] * 3),
    target_mm=st.floats(1, 3),
)
def test_a_slope_keeps_its_place_in_the_patient(tilt_deg, spacing_mm, target_mm):
    ijk_to_ras = np.eye(4)
    ijk_to_ras[:3] = np.c_[Rotation.from_euler("x", tilt_deg, degrees=True).as_matrix() * spacing_mm, [5, -9, 40]]
    scan = Volume(slope_on(Grid((70, 50, 44), ijk_to_ras)), ijk_to_ras).upright()
    grid = Grid.covering(scan, target_mm)
    middle = np.array(grid.shape) // 2
    inner = grid.box(middle - 2, middle + 2).halved_pixels()
    np.testing.assert_allclose(to_array(resample(scan, inner)), slope_on(inner), atol=0.3)


def test_thin_slices_are_averaged_and_windowed_first():
    voxels = np.tile(np.array([3000, -1000], np.int16)[:, None, None], (60, 4, 4))
    scan = Volume(voxels, np.diag([1, 1, 0.5, 1]))
    values = to_array(resample(scan, Grid.covering(scan, 2.0), window=(-100, 300)))
    assert values[1:-1] == pytest.approx(100, abs=10)


def test_a_box_past_the_scan_repeats_its_edge():
    scan = Volume(np.arange(27.0).reshape(3, 3, 3), np.eye(4))
    box = Grid.of(scan).box(np.array([-40, 0, 0]), np.array([50, 3, 3]))
    np.testing.assert_allclose(to_array(resample(scan, box)), np.pad(scan.voxels, ((40, 47), (0, 0), (0, 0)), "edge"))


def turned_about_x(degrees, spacing_mm):
    ijk_to_ras = np.eye(4)
    ijk_to_ras[:3, :3] = Rotation.from_euler("x", degrees, degrees=True).as_matrix() * spacing_mm
    return ijk_to_ras


def test_thin_oblique_slices_are_averaged_too():
    noise = np.random.default_rng(0).normal(0, 30, (120, 60, 12))
    straight, oblique = (
        to_array(resample(scan, Grid.covering(scan, np.array([1, 1, 2]))))[12:-12, 25:-25].std()
        for scan in (Volume(noise, turned_about_x(degrees, [1, 1, 0.5])) for degrees in (0, 20))
    )
    assert oblique == pytest.approx(straight, rel=0.2)


def test_thick_oblique_slices_keep_their_contrast():
    grid = Grid((40, 60, 6), turned_about_x(20, [1, 1, 4]))
    scan = Volume(np.sin(slope_on(grid) / 5), grid.ijk_to_ras)
    inner = Grid.covering(scan, 1.0).box(np.array([60, 45, 2]), np.array([110, 65, 4]))
    # Plain linear interpolation keeps 92%.
    assert to_array(resample(scan, inner)).std() == pytest.approx(np.sin(slope_on(inner) / 5).std(), rel=0.02)
