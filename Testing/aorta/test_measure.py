"""The sheet: its landmarks, its empty rows and its doubts."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from analytic_aorta import Aorta, sheet_of
from shapeseg.aorta.doubts import CUT_SAC, GAP, JUMP
from shapeseg.aorta.measure import END_BY_LABEL, measure
from shapeseg.aorta.neck import CONFIRM_FIRST
from shapeseg.aorta.sheet import UNCONFIRMED, Landmarks
from shapeseg.aorta.trace import trace
from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume

AORTA = Aorta()


@pytest.fixture(scope="module")
def mask():
    return AORTA.mask((1, 1, 2))


@pytest.fixture(scope="module")
def sheet(mask):
    return sheet_of(AORTA, mask)


def slices(mask, top_s, bottom_s):
    """Between two distances along the straight aorta."""
    return slice(*(round(mask.to_ijk((0, 0, -s))[2]) for s in (bottom_s, top_s)))


def edited(mask, box, value):
    voxels = mask.voxels.copy()
    voxels[box] = value
    return Volume(voxels, mask.ijk_to_ras)


def moved_to(sheet, **landmarks):
    return measure(sheet.vessels, replace(sheet.landmarks, **landmarks))


def test_a_clean_mask_raises_no_doubt(sheet):
    assert not sheet.warnings
    assert set(sheet.notes.values()) == {END_BY_LABEL}
    assert sheet["bifurcation_diameter_mm"].value == pytest.approx(22, abs=0.7)
    assert sheet["renal_to_left_iliac_mm"].value == pytest.approx(177, abs=2)
    assert sheet["aortic_tortuosity_index"].value == 1


def test_the_calliper_is_as_long_as_its_value_and_lies_in_its_section(sheet):
    row = sheet["max_diameter_mm"]
    assert np.linalg.norm(np.diff(row.section.major_ras, axis=0)) == pytest.approx(row.value, abs=0.05)
    assert (row.section.major_ras - row.section.center_ras) @ row.section.normal_ras == pytest.approx([0, 0], abs=1e-6)


def test_exactly_the_values_that_need_a_suggestion_say_so(sheet):
    suggested, without = moved_to(sheet, renal_confirmed=False), moved_to(sheet, renal_ras=None)
    needs_renal = without.not_measured.keys() - sheet.not_measured.keys()
    noes = {key for key, value in sheet.values.items() if value is False}
    assert {key for key, note in suggested.notes.items() if UNCONFIRMED in note} == needs_renal - noes
    assert {"neck_length_mm", "sac_volume_ml", "neck_is_short"} < needs_renal
    assert suggested.values == sheet.values | dict.fromkeys(noes)
    assert "unconfirmed" in suggested.warnings[0]


def test_a_flag_says_yes_but_never_no_before_the_renal_level_is_confirmed(sheet):
    short = moved_to(sheet, renal_confirmed=False, neck_end_ras=AORTA.at(55))
    assert short["neck_is_short"].value is short["hostile_neck"].value is True
    assert short["neck_is_wide"].reason == short["neck_is_angled"].reason == CONFIRM_FIRST


def test_a_wrong_suggestion_cannot_hide_the_sac():
    aorta = Aorta(iliac_length_mm=0, tail_mm=90)
    sheet = sheet_of(aorta, renal_ras=aorta.at(230), renal_confirmed=False)
    assert sheet["max_diameter_mm"].value == pytest.approx(55, abs=0.7)


def test_a_point_on_the_wall_means_its_level(sheet):
    assert moved_to(sheet, renal_ras=AORTA.at(45) + np.array([12, 0, 0])).renal_mm == pytest.approx(
        sheet.renal_mm, abs=0.3
    )


def test_a_renal_point_outside_the_aorta_is_named(sheet):
    astray = moved_to(sheet, renal_ras=AORTA.at(45) + np.array([41, 0, 0]))
    assert astray.warnings == ("The renal point lies 30 mm outside the aorta; move it onto the vessel.",)
    assert astray["neck_diameter_mm"].reason == astray.warnings[0]
    assert astray["max_diameter_mm"].value == sheet["max_diameter_mm"].value


def test_placed_points_override_the_neck_and_the_iliac(sheet):
    end_ras = AORTA.axis[-1] + 30 * AORTA.iliac_heading(1)
    placed = moved_to(sheet, neck_end_ras=AORTA.at(57), right_iliac_end_ras=end_ras)
    assert placed["neck_length_mm"].value == pytest.approx(12, abs=0.3)
    assert placed["right_iliac_length_mm"].value == pytest.approx(30, abs=1)
    assert not placed["right_iliac_length_mm"].note
    assert placed["neck_is_short"].value is placed["hostile_neck"].value is True
    assert "above the renal point" in moved_to(sheet, neck_end_ras=AORTA.at(20))["neck_length_mm"].reason


def test_a_neck_is_never_cleared(sheet):
    assert sheet["neck_is_short"].value is False
    assert "thrombus" in sheet["hostile_neck"].reason


def test_a_wide_angled_neck_is_flagged():
    sheet = sheet_of(Aorta(neck_mm=30, sac_mm=50, bend_deg=95, bend_s=76, bend_length_mm=28))
    assert sheet["neck_is_wide"].value is sheet["neck_is_angled"].value is True


def test_a_neck_that_runs_forwards_needs_a_cranial_beam():
    aorta = Aorta(tilt_deg=15)
    assert aorta.frames[0, 2, 1] > 0
    assert sheet_of(aorta)["c_arm_cranial_deg"].value == pytest.approx(15, abs=1)


def test_no_aneurysm_no_neck():
    sheet = sheet_of(Aorta(sac_mm=25))
    for key in ("neck_length_mm", "infrarenal_angle_deg", "hostile_neck"):
        assert "no aneurysm" in sheet.not_measured[key]
    assert sheet["neck_diameter_mm"].value == pytest.approx(22, abs=0.7)


@pytest.mark.parametrize(("bottom_s", "cut"), [(165, False), (100, True)])
def test_a_scan_that_ends_early_has_no_iliac_values_and_says_if_it_cuts_the_sac(mask, bottom_s, cut):
    sheet = sheet_of(AORTA, mask.crop((slices(mask, -4, bottom_s), slice(None), slice(None))))
    for key in ("sac_volume_ml", "bifurcation_diameter_mm", "left_iliac_length_mm", "renal_to_right_iliac_mm"):
        assert "ends above the bifurcation" in sheet.not_measured[key]
    assert (CUT_SAC in sheet["max_diameter_mm"].note) == (CUT_SAC in sheet.warnings) == cut


def test_an_iliac_that_the_scan_cuts_has_no_length(mask):
    sheet = sheet_of(AORTA, mask.crop((slices(mask, -4, 205), slice(None), slice(None))))
    assert "scan ends" in sheet["left_iliac_length_mm"].reason
    assert sheet["left_iliac_max_diameter_mm"].value == pytest.approx(12, abs=0.7)


def test_a_gap_is_bridged_and_named_beside_what_it_affects(mask):
    sheet = sheet_of(AORTA, edited(mask, slices(mask, 130, 138), 0))
    assert "in pieces" in sheet.warnings[0]
    assert sheet["max_diameter_mm"].value == pytest.approx(55, abs=0.7)
    assert sheet["renal_to_bifurcation_mm"].value == pytest.approx(127, abs=2)
    assert GAP in sheet["max_diameter_mm"].doubts
    assert "gap" in sheet["sac_volume_ml"].reason
    assert not sheet["neck_diameter_mm"].note


def test_a_jump_in_area_is_named_beside_what_it_affects(mask):
    middle = round(mask.to_ijk((0, 0, 0))[0])
    sheet = sheet_of(AORTA, edited(mask, (slices(mask, 42, 50), slice(None), slice(middle - 2, None)), 0))
    assert JUMP in sheet["neck_diameter_mm"].doubts
    assert JUMP not in sheet["max_diameter_mm"].doubts


def test_an_island_is_left_out_and_named_unless_it_is_a_speck(mask, sheet):
    assert sheet_of(AORTA, edited(mask, np.s_[-9:-7, 2:4, 2:4], 1)).warnings == ()
    island = sheet_of(AORTA, edited(mask, np.s_[-20:-10, :12, :12], 1))
    assert "in pieces" in island["max_diameter_mm"].note
    assert island["sac_volume_ml"].value == pytest.approx(sheet["sac_volume_ml"].value, rel=0.01)


def calcified(mask, blood_hu=40, plaque_hu=450):
    """Half the neck's wall for three slices, with a vertebra against the aorta's back lower down."""
    r, a, s = np.moveaxis(mask.to_ras(np.moveaxis(np.indices(mask.voxels.shape)[::-1], 0, -1)), -1, 0)
    plaque = (np.abs(np.hypot(r, a) - 10.5) < 1) & (a > 0) & (np.abs(s + 52) < 3)
    voxels = np.where(plaque, plaque_hu, np.where(mask.voxels, blood_hu, -80))
    voxels[(np.hypot(r, a + 28) < 17.5) & (np.abs(s + 20) < 12)] = 500
    return Volume(voxels, mask.ijk_to_ras), plaque.sum() * mask.voxel_mm3


def test_calcium_counts_the_wall_and_not_the_spine(mask):
    scan, plaque_mm3 = calcified(mask)
    sheet = sheet_of(AORTA, mask, scan)
    assert sheet["calcium_volume_mm3"].value == plaque_mm3
    assert sheet["agatston_score_au"].value == pytest.approx(plaque_mm3 * 4 / 3, abs=0.5)
    assert sheet["neck_calcium_percent"].value == pytest.approx(50, abs=4)


def test_calcium_leaves_out_metal_and_is_refused_with_contrast(mask):
    stented = sheet_of(AORTA, mask, calcified(mask, plaque_hu=3000)[0])["calcium_volume_mm3"]
    assert (stented.value, "Metal" in stented.note) == (0, True)
    assert "enhanced" in sheet_of(AORTA, mask, calcified(mask, blood_hu=90)[0])["calcium_volume_mm3"].reason


def test_a_clipped_scan_has_no_agatston_score(mask):
    scan, plaque_mm3 = calcified(mask, plaque_hu=200)
    sheet = sheet_of(AORTA, mask, Volume(scan.voxels.clip(-125, 275), scan.ijk_to_ras))
    assert "clipped" in sheet["agatston_score_au"].reason
    assert sheet["calcium_volume_mm3"].value == plaque_mm3


def test_rows_have_unique_keys_whatever_is_measured(sheet):
    keys = [row.key for row in sheet.rows]
    assert len(set(keys)) == len(keys)
    assert list(measure(sheet.vessels, Landmarks()).values) == keys


def relabelled(aorta, labels):
    mask = aorta.mask((1, 1, 2))
    return Volume(np.choose(mask.voxels, labels).astype(np.uint8), mask.ijk_to_ras)


@pytest.mark.parametrize(("labels", "doubt"), [([0, 1, 3, 2], "swapped"), ([0, 1, 2, 2], "only one iliac label")])
def test_iliac_labels_of_another_convention_are_doubted(labels, doubt):
    sheet = sheet_of(Aorta(), relabelled(Aorta(), labels))
    assert doubt in sheet["right_iliac_max_diameter_mm"].note
    assert not sheet["max_diameter_mm"].note


def test_a_hollow_mask_is_measured_to_its_outer_wall():
    mask = Aorta().mask((1, 1, 2))
    core = ndimage.binary_erosion(mask.voxels, np.ones((1, 3, 3)), iterations=3)
    assert sheet_of(Aorta(), Volume(mask.voxels * ~core, mask.ijk_to_ras)).values == sheet_of(Aorta(), mask).values


def test_an_aneurysm_that_reaches_the_renal_level_is_hostile():
    aorta = Aorta()
    sheet = sheet_of(aorta, renal_ras=aorta.at(aorta.sac_start_s + aorta.sac_length_mm / 2))
    assert [sheet.values[key] for key in ("neck_length_mm", "neck_is_wide", "hostile_neck")] == [None, True, True]


def test_a_renal_point_at_an_unlikely_level_is_doubted():
    aorta = Aorta()
    assert "unusual" in sheet_of(aorta, renal_ras=aorta.at(aorta.fork_s - 30))["neck_diameter_mm"].note


def test_a_normal_aorta_that_ends_at_its_bifurcation_is_no_cut_sac(data):
    labels = read_volume(data / "aorta/labelsTr/btcv_0009.nii.gz")
    assert not measure(trace(Volume((labels.voxels == 1).view(np.uint8), labels.ijk_to_ras))).warnings
