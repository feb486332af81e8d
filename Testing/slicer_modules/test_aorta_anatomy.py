"""What the networks say besides the outline reaches the sheet, and gives way to the user's corrections."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import slicer

import shapeseg
from ct_files import ct_around
from shapeseg.aorta.labels import LABELS, LEFT_ILIAC, RIGHT_ILIAC, Anatomy, Segmentation
from shapeseg.io.mask import read_mask
from shapeseg.notices import CPU_INSTEAD
from shapeseg_slicer.nodes import volume_node
from sick_shapes import forked, limb
from slicer_harness.scenes import erase_the_top, open_panel, press, rigid_transform, save_and_reopen, settle

AT_THE_TOP, LOWER_DOWN = [0.0, 0.0, 85.0, 14.0], [0.0, 0.0, 35.0, 14.0]
ANATOMY = Anatomy(
    ostia_ras={"left_renal": [-10.0, 0.0, 62.0]},
    bifurcation_in_view=True,
    abdomen_top_s_mm=150.0,
    unsure_labels=[RIGHT_ILIAC, LEFT_ILIAC],
    unsure_places_ras=[AT_THE_TOP, LOWER_DOWN],
)


@cache
def scan_and_labels():
    labels = forked(limb(1, length_mm=100), limb(-1, length_mm=100), (1.5, 1.5, 2.0))
    scan = ct_around(labels)
    scan.voxels[:, :2] = -1000
    return scan, labels


@pytest.fixture
def panel(monkeypatch, worker_in_this_process):
    """With a result from networks that are sure of little."""
    scan, labels = scan_and_labels()
    found = Segmentation(labels, np.array([0, 0, 60.0]), (f"{CPU_INSTEAD} is too old.",), ANATOMY)
    monkeypatch.setattr("shapeseg.aorta.segment.segment", lambda *_, **__: found)
    panel = open_panel("AortaMA")
    panel.logic.run(volume_node(scan, "CT"))
    return panel


def test_five_labels_and_the_anatomy_give_the_command_lines_sheet_also_after_a_save(panel, tmp_path):
    scan, labels = scan_and_labels()
    expected = shapeseg.measure_aorta(shapeseg.segment_aorta(scan)).sheet
    assert CPU_INSTEAD in panel.warnings.text
    save_and_reopen(tmp_path)
    result = open_panel("AortaMA").logic.current
    assert result.sheet.vessels.anatomy == ANATOMY
    assert [(row.text, row.note) for row in result.sheet.rows] == [(row.text, row.note) for row in expected.rows]
    assert tuple(result.state["segments"].values()) == LABELS
    result.write_files(tmp_path)
    np.testing.assert_array_equal(read_mask(tmp_path / "aorta.seg.nrrd").voxels, labels.voxels)


def test_a_correction_lifts_the_doubt_about_that_part_and_no_other(panel):
    result = panel.logic.current

    def withheld():
        return [side for side in ("right", "left") if result.sheet[f"{side}_iliac_max_diameter_mm"].value is None]

    assert withheld() == ["right", "left"]
    for segment in (0, 1):
        erase_the_top(result.node("segmentation"), segment)
    press(panel, panel.measure_again)
    assert result.sheet.vessels.anatomy == replace(ANATOMY, unsure_labels=[LEFT_ILIAC], unsure_places_ras=[LOWER_DOWN])
    assert withheld() == ["left"]


def test_moving_or_cropping_the_ct_corrects_nothing(panel):
    result, transform = panel.logic.current, rigid_transform([0, 0, 90], [0, 0, 100])
    volume = result.node("volume")
    for node in (volume, result.node("segmentation")):
        node.SetAndObserveTransformNodeID(transform.GetID())
    settle(panel)
    press(panel, panel.measure_again)
    moved = result.sheet.vessels.anatomy
    assert (moved.unsure_labels, moved.abdomen_top_s_mm) == (ANATOMY.unsure_labels, pytest.approx(250))
    np.testing.assert_allclose(moved.ostia_ras["left_renal"], [0, -10, 162], atol=1e-6)
    np.testing.assert_allclose(moved.unsure_places_ras, [[0, 0, 185, 14], [0, 0, 135, 14]], atol=1e-6)

    slicer.util.updateVolumeFromArray(volume, scan_and_labels()[0].voxels[:-1].copy())
    settle(panel)
    press(panel, panel.measure_again)
    assert result.sheet.vessels.anatomy == moved
