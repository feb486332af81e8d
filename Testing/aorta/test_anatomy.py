"""What the networks say of a scan's anatomy, and what they are unsure of."""

from dataclasses import replace

import numpy as np
import pytest

from analytic_aorta import Aorta, capsule, drawn
from real_shapes import true_anatomy
from shapeseg import ShapeSegError, measure_aorta
from shapeseg.aorta.growth import compare
from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_EXTERNAL_ILIAC, RIGHT_ILIAC, Anatomy
from shapeseg.aorta.measure import measure
from shapeseg.aorta.sheet import Landmarks
from shapeseg.aorta.trace import trace
from shapeseg.io.aorta_results import read_anatomy, sheet_record
from shapeseg.io.folder import ANATOMY
from shapeseg.io.scan import read_volume
from shapeseg.jobs.aorta import AortaResult, write_aorta
from shapeseg.report.aorta import aorta_report
from shapeseg.volume import Volume
from sick_shapes import forked, limb

SHAPE = Aorta()
FORKED = Anatomy(bifurcation_in_view=True, abdomen_top_s_mm=50.0)
RENAL = Landmarks(SHAPE.at(45))
DIAMETERS = {f"{kind}_diameter_mm" for kind in ("max", "minor", "equivalent", "axial")}


@pytest.fixture(scope="module")
def mask():
    return SHAPE.mask((1, 1, 2))


@pytest.fixture(scope="module")
def sure(mask):
    return measure(trace(mask, anatomy=FORKED), RENAL)


def doubting(sheet, **doubts):
    return measure(replace(sheet.vessels, anatomy=replace(FORKED, **doubts)), sheet.landmarks)


def withheld(sheet, sure):
    """The keys that are lost. All the others must be as they were."""
    lost = sheet.not_measured.keys() - sure.not_measured.keys()
    assert all(value == sure.values[key] for key, value in sheet.values.items() if key not in lost)
    assert all("correct it" in sheet.not_measured[key] for key in lost)
    return lost


def ball(along_mm, radius_mm=6.0, aside_mm=0.0):
    return [[*(SHAPE.at(along_mm) + np.array([aside_mm, 0, 0])).tolist(), radius_mm]]


def test_an_unsure_iliac_costs_its_own_values_only(sure):
    sheet = doubting(sure, unsure_labels=[LEFT_ILIAC])
    assert withheld(sheet, sure) == {key for key in sure.values if "left_iliac" in key}
    assert "left common iliac" in sheet.warnings[0]


def test_an_unsure_aorta_leaves_only_the_iliacs_diameters_and_still_has_a_report(sure):
    sheet = doubting(sure, unsure_labels=[AORTA], ostia_ras={"sma": [0, 11, -30]})
    given = {key for key, value in sheet_record(sheet, []).items() if isinstance(value, float)}
    iliacs = {f"{side}_iliac_{kind}_diameter_mm" for side in ("right", "left") for kind in ("max", "landing")}
    assert given == iliacs | {"renal_r_mm", "renal_a_mm", "renal_s_mm"}
    assert "too uncertain" in aorta_report(sheet, None, name="unsure")


def test_an_unsure_external_iliac_matters_only_to_an_end_placed_in_it():
    right = limb(1, length_mm=90)
    anatomy = replace(FORKED, unsure_labels=[RIGHT_EXTERNAL_ILIAC])
    vessels = trace(forked(right, limb(-1, length_mm=70)), anatomy=anatomy)
    assert measure(vessels)["right_iliac_landing_diameter_mm"].value == pytest.approx(12, abs=0.7)
    placed = measure(vessels, Landmarks(right_iliac_end_ras=right.at(75)))
    for name in ("max_diameter_mm", "landing_diameter_mm", "length_mm"):
        assert "right external iliac" in placed.not_measured[f"right_iliac_{name}"]


@pytest.mark.parametrize(
    ("place", "lost", "words"),
    [
        (ball(107, aside_mm=27), DIAMETERS, "the aorta 55 to 70 mm below the renal level (S = -107 mm)"),
        (ball(122, radius_mm=6, aside_mm=-22), DIAMETERS, "70 to 85 mm below"),
        (ball(137), set(), "85 to 100 mm below"),
        (ball(10), set(), "30 to 40 mm above the renal level"),
    ],
    ids=["the widest section", "a rival", "too narrow to matter", "above all landmarks"],
)
def test_a_maximum_is_withheld_if_an_unsure_wall_could_exceed_it(sure, place, lost, words):
    sheet = doubting(sure, unsure_places_ras=place)
    assert withheld(sheet, sure) - {"infrarenal_angle_deg", "neck_is_angled"} == lost
    (warning,) = sheet.warnings
    assert words in warning
    assert (compare(sure, sheet)["diameter_change_mm"].value is None) == bool(lost)


def test_an_unsure_landmark_costs_all_that_is_measured_from_it(sure):
    needs_renal = measure(sure.vessels).not_measured.keys() - sure.not_measured.keys()
    at_renal = doubting(sure, unsure_places_ras=ball(45, 3, aside_mm=11))
    assert withheld(at_renal, sure) == needs_renal
    assert "the aorta at the renal level" in at_renal.warnings[0]

    at_fork = doubting(sure, unsure_places_ras=ball(SHAPE.fork_s, 5))
    assert {"sac_volume_ml", "bifurcation_diameter_mm", "left_iliac_length_mm"} < withheld(at_fork, sure)
    assert at_fork["left_iliac_landing_diameter_mm"].value == pytest.approx(12, abs=0.7)
    assert "the aortic bifurcation" in at_fork.warnings[0]


def test_calcium_is_not_counted_where_the_outline_is_unsure(mask):
    voxels = np.where(mask.voxels, 40, -80)
    for plaque_ras in (SHAPE.at(10), SHAPE.at(30), SHAPE.axis[-1] + 30 * SHAPE.iliac_heading(1)):
        i, j, k = mask.to_ijk(plaque_ras).round().astype(int)
        voxels[k, j : j + 2, i : i + 2] = 500

    def calcium(**doubts):
        vessels = trace(mask, Volume(voxels, mask.ijk_to_ras), anatomy=replace(FORKED, **doubts))
        return measure(vessels)["calcium_volume_mm3"]

    partial = calcium(unsure_labels=[RIGHT_ILIAC], unsure_places_ras=ball(10))
    assert partial.value == 8
    assert "the right common iliac and the wall near S = -10 mm" in partial.note
    assert "too uncertain" in calcium(unsure_labels=[AORTA]).reason


def test_ostia_are_recorded_unless_unseen_or_in_an_unsure_place(sure):
    ostia_ras = {"sma": [1.04, 11.0, -30.0], "coeliac": [0.0, 11.0, -10.0]}
    record = sheet_record(doubting(sure, ostia_ras=ostia_ras, unsure_places_ras=ball(10, 12)), [])
    assert [record[f"sma_{axis}_mm"] for axis in "ras"] == [1.0, 11.0, -30.0]
    assert "not seen" in record["not_measured"]["left_renal_s_mm"]
    assert "correct it" in record["not_measured"]["coeliac_r_mm"]


def test_a_result_keeps_its_anatomy_through_measuring_and_its_folder(mask, tmp_path):
    result = AortaResult(mask, anatomy=replace(FORKED, unsure_places_ras=ball(107)))
    measured = measure_aorta(result)
    assert measured.max_diameter_mm is None
    assert read_anatomy(tmp_path) is None
    write_aorta(tmp_path, result, measured.sheet, name="unsure")
    assert read_anatomy(tmp_path) == result.anatomy
    (tmp_path / ANATOMY).write_text("[]")
    with pytest.raises(ShapeSegError, match="damaged"):
        read_anatomy(tmp_path)


def test_the_abdomen_starts_where_the_networks_say(sure, mask):
    sheet = measure(trace(mask, anatomy=replace(FORKED, abdomen_top_s_mm=-40.0)))
    assert (sure.abdomen_start_mm, sheet.abdomen_start_mm) == (0, pytest.approx(40, abs=1.5))


def chest(top_s=58):
    """An arch whose ascending limb, 36 mm wide, ends in two lobes, and lower than the descending one."""

    def inside(r, a, s):
        cane = np.hypot(np.hypot(a, np.maximum(s, 0)) - 35, r) < np.where(s > 0, 15 + a / 12, np.where(a > 0, 18, 12))
        lobes = [capsule(r, a, s, (0, 35, -65), (side, 35, -100), 7) for side in (22, -22)]
        return np.select([cane & (s > np.where(a > 0, -75, -60)), *lobes], [1, 2, 3])

    return drawn(inside, (-36, -56, -114), (36, 60, top_s), (1, 1, 2.5))


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("anatomy", [None, Anatomy(root_ras=[0, 35, -100], abdomen_top_s_mm=-80.0)])
def test_a_root_with_lobes_is_no_bifurcation(anatomy, labelled):
    mask = chest()
    sheet = measure(trace(mask if labelled else Volume(mask.voxels > 0, mask.ijk_to_ras), anatomy=anatomy))
    assert not sheet.vessels.bifurcates
    assert sheet.vessels.aorta.points_ras[0, 1] > 0
    assert "above the abdomen" in sheet["max_diameter_mm"].reason


@pytest.mark.parametrize("anatomy", [None, Anatomy(root_ras=[0, 35, -75], abdomen_top_s_mm=-150.0)])
def test_the_larger_piece_of_a_slab_may_be_the_ascending_aorta(anatomy):
    mask = chest(top_s=-4)
    sheet = measure(trace(Volume(mask.voxels == 1, mask.ijk_to_ras), anatomy=anatomy))
    assert sheet["max_diameter_mm"].value is None
    assert sheet["thoracic_max_diameter_mm"].value == pytest.approx(36, abs=0.7)


def test_places_in_a_real_chest_are_named(data):
    labels = read_volume(data / "aorta/labelsTr/lidc_0003_ce.nii.gz")
    vessels = trace(labels, anatomy=true_anatomy(labels))
    apex = int(vessels.aorta.points_ras[:, 2].argmax())
    places = [[*vessels.aorta.points_ras[index], 8] for index in (5, 50, apex, apex + 120)]
    sheet = measure(replace(vessels, anatomy=replace(vessels.anatomy, unsure_places_ras=places)))
    names = ["the aortic root", "the ascending aorta", "the arch", "the descending thoracic aorta"]
    assert all(name in warning for name, warning in zip(names, sheet.warnings, strict=True))
    assert sheet["thoracic_max_diameter_mm"].value is None
    assert sheet["max_diameter_mm"].value == measure(vessels)["max_diameter_mm"].value
