"""Pouches, branches, touching vessels and sacs at the mask's end."""

import numpy as np
import pytest

from analytic_aorta import Aorta, capsule, drawn
from real_shapes import true_anatomy
from shapeseg.aorta.measure import measure
from shapeseg.aorta.trace import trace
from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume
from sick_shapes import branched, lopsided_at_the_end, saccular, side_by_side, touching


def measured(make, seed):
    true_mm, mask = make(seed)
    return true_mm, measure(trace(mask))


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_saccular_aneurysm_is_measured_to_its_far_wall(seed):
    true_mm, sheet = measured(saccular, seed)
    assert sheet["max_diameter_mm"].value == pytest.approx(true_mm, abs=0.7)


def test_a_pouch_is_named_and_leaves_the_centerline_straight():
    mask = drawn(
        lambda r, a, s: (np.hypot(r, a) < 11) | (r**2 + (a - 17) ** 2 + s**2 < 60), (-18, -18, -40), (18, 32, 40)
    )
    sheet = measure(trace(mask))
    assert "near S = 0 mm, which was measured as a saccular aneurysm" in sheet.warnings[0]
    assert sheet.vessels.attachments[0].height_mm == pytest.approx(13.7, abs=1)
    assert sheet["axial_diameter_mm"].value == pytest.approx(35.7, abs=0.7)
    assert np.abs(sheet.vessels.aorta.points_ras[:, :2]).max() < 0.5


@pytest.mark.parametrize("seed", range(2))
def test_branches_and_their_stumps_are_no_pouches(seed):
    true_mm, sheet = measured(branched, seed)
    assert sheet["max_diameter_mm"].value == pytest.approx(true_mm, abs=1.5)
    assert not any(found.is_pouch for found in sheet.vessels.attachments)


def test_the_wide_stump_of_a_branch_of_the_arch_is_no_pouch():
    def arch(r, a, s):
        cane = np.hypot(np.hypot(a, np.maximum(s, 0)) - 35, r) < 14
        return cane | capsule(r, a, s, (0, 0, 35), (0, 0, 55), 6.5)

    sheet = measure(trace(drawn(arch, (-22, -58, -40), (22, 58, 70), (1, 1, 2))))
    assert sheet["thoracic_max_diameter_mm"].value == pytest.approx(28, abs=2)


@pytest.mark.parametrize(("make", "seed"), [*((touching, n) for n in range(3)), (side_by_side, 4), (side_by_side, 8)])
def test_a_second_vessel_with_the_same_label_is_left_out_and_named(make, seed):
    true_mm, sheet = measured(make, seed)
    assert sheet["max_diameter_mm"].value == pytest.approx(true_mm, abs=1)
    assert "second vessel" in sheet.warnings[0]
    assert not sheet.vessels.bifurcates


def test_a_scan_that_ends_as_the_aorta_splits_does_not_read_wide():
    def splitting(r, a, s):
        return np.hypot(np.abs(r) - np.maximum(-0.6 * s, 0), a) < 12

    sheet = measure(trace(drawn(splitting, (-30, -20, -14), (30, 20, 60), (1, 1, 2))))
    assert sheet["max_diameter_mm"].value == pytest.approx(24, abs=1.5)


@pytest.mark.parametrize("seed", [1, 6, 14], ids=["closed", "cut by the scan", "at the top"])
def test_a_short_lopsided_sac_at_the_end_is_cut_square(seed):
    true_mm, sheet = measured(lopsided_at_the_end, seed)
    assert [sheet.values[f"{kind}_diameter_mm"] for kind in ("max", "minor")] == pytest.approx([true_mm] * 2, abs=0.7)


def test_a_sac_at_the_end_that_really_turns_is_followed():
    aorta = Aorta(sac_mm=75, sac_length_mm=95, tail_mm=-25, iliac_length_mm=0, bend_deg=35, oval=0.9)
    assert measure(trace(aorta.mask((1, 1, 2.5))))["max_diameter_mm"].value == pytest.approx(75, abs=0.7)


@pytest.mark.parametrize("scan", ["first_pv", "fu_nc", "fu_pv"])
def test_the_real_aneurysm_reads_alike_on_every_scan(data, scan):
    labels = read_volume(data / f"aorta/labelsTs/hcc_011_{scan}.nii.gz")
    traced = [trace(labels)]
    if scan == "fu_nc":
        traced += [trace(Volume(labels.voxels > 0, labels.ijk_to_ras))]
        traced += [trace(labels, anatomy=true_anatomy(labels, bifurcates=False))]
        assert not traced[-1].bifurcates
    for vessels in traced:
        assert measure(vessels)["max_diameter_mm"].value == pytest.approx(41, abs=3)


def test_the_aorta_is_not_followed_into_an_iliac_that_leaves_it_sideways(data):
    sheet = measure(trace(read_volume(data / "aorta/labelsTr/crlm_1006_pv.nii.gz")))
    assert sheet["bifurcation_diameter_mm"].value == pytest.approx(16, abs=1.5)
