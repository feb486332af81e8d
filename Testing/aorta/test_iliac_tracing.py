"""Iliacs with five labels, with loops and with aneurysms."""

import numpy as np
import pytest

from shapeseg.aorta.measure import TANGLED, measure
from shapeseg.aorta.sheet import Landmarks
from shapeseg.aorta.trace import trace
from shapeseg.volume import Volume
from sick_shapes import forked, iliac_aneurysm, limb, painted, straight, winding_iliac

RIGHT, LEFT = limb(1, common_mm=55), limb(-1, 5, common_mm=40)


@pytest.fixture(scope="module")
def mask():
    return forked(RIGHT, LEFT, bottom_s=-80)


def assert_true_to(sheet, side, artery):
    for name, true in artery.truth.items():
        assert sheet[f"{side}_iliac_{name}"].value == pytest.approx(true, abs=1 if "diameter" in name else 3), name


def test_the_common_iliac_ends_where_the_label_changes_though_the_scan_cuts_the_external(mask):
    sheet = measure(trace(mask))
    assert_true_to(sheet, "right", RIGHT)
    assert_true_to(sheet, "left", LEFT)
    assert np.linalg.norm(sheet.vessels.right_iliac.points_ras[-1] - RIGHT.at(55)) < 1.5
    assert sheet.vessels.branches["Left external iliac"].points_ras[-1, 2] == pytest.approx(-80, abs=3)


def test_a_placed_end_may_lie_in_the_external_iliac(mask):
    sheet = measure(trace(mask), Landmarks(right_iliac_end_ras=RIGHT.at(75)))
    assert sheet["right_iliac_length_mm"].value == pytest.approx(75, abs=2)


def test_a_longer_external_iliac_beyond_a_wide_gap_does_not_hide_the_common_one():
    short = limb(1, common_mm=30)
    mask = forked(short, LEFT)
    heights_mm = mask.to_ras(np.outer(np.arange(len(mask.voxels)), [0, 0, 1]))[:, 2, None, None]
    mask.voxels[(mask.voxels == 4) & (heights_mm > -50)] = 0
    assert_true_to(measure(trace(mask)), "right", short)


def test_calcium_in_an_external_iliac_is_not_counted(mask):
    def calcium_mm3(plaque_ras):
        voxels = np.where(mask.voxels, 40, -80)
        i, j, k = mask.to_ijk(plaque_ras + np.array([0, 5, 0])).round().astype(int)
        voxels[k, j : j + 2, i : i + 2] = 500
        return measure(trace(mask, Volume(voxels, mask.ijk_to_ras)))["calcium_volume_mm3"].value

    assert (calcium_mm3(RIGHT.at(45)), calcium_mm3(RIGHT.at(65))) == (8, 0)


def test_a_loop_whose_turns_cannot_be_told_apart_is_not_measured():
    sheet = measure(trace(winding_iliac(0, apart_mm=(-5, -4))[1]))
    assert sheet["right_iliac_length_mm"].reason == sheet["right_iliac_max_diameter_mm"].reason == TANGLED
    assert sheet["left_iliac_max_diameter_mm"].value == pytest.approx(12, abs=1)


def test_an_internal_iliac_in_the_label_is_no_loop():
    internal = (2, *straight(RIGHT.at(55), RIGHT.at(55) + np.array([0, -30, -35]), 5), None)
    trunk = (1, *straight((0, 0, 60), (0, 0, 0), 10), lambda r, a, s: s >= 0)
    sheet = measure(trace(painted([internal, *RIGHT.tubes(2), *LEFT.tubes(3), trunk], (1, 1, 2))))
    assert sheet["right_iliac_length_mm"].value == pytest.approx(55, abs=3)


def test_a_gap_in_the_landing_zone_leaves_no_landing_diameter(mask):
    voxels = mask.voxels.copy()
    k = round(mask.to_ijk(RIGHT.at(47))[2])
    voxels[k - 2 : k + 3] = 0
    assert "gap" in measure(trace(Volume(voxels, mask.ijk_to_ras)))["right_iliac_landing_diameter_mm"].reason


@pytest.mark.parametrize("seed", [0, 2, 5])
@pytest.mark.parametrize("make", [winding_iliac, iliac_aneurysm])
def test_a_sick_iliac_is_followed_to_its_end(make, seed):
    right, mask = make(seed)
    sheet = measure(trace(mask))
    assert_true_to(sheet, "right", right)
    assert sheet["left_iliac_max_diameter_mm"].value == pytest.approx(12, abs=1)
    assert np.linalg.norm(sheet.vessels.branches["Right external iliac"].points_ras[-1] - right.points_ras[-1]) < 9
