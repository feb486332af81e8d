"""With several results in one scene, each keeps its own nodes and numbers."""

from functools import cache

import numpy as np
import pytest
import slicer

from analytic_aorta import Aorta
from AortaMALib import logic as aorta_logic
from ct_files import ct_around
from shapeseg.chest.phantom import chest_phantom
from shapeseg.io.segments import AORTA_SEGMENTS
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import add_segments, points_of, volume_node
from slicer_harness import app
from slicer_harness.scenes import (
    open_panel,
    reopen,
    rigid_transform,
    save_and_reopen,
    save_as_files,
    shown_values,
    table_of,
)

AORTA = Aorta()


@cache
def labels():
    return AORTA.mask((2.0, 2.0, 3.0))


@pytest.fixture
def patients(monkeypatch):
    """Their names differ only in characters that Slicer leaves out of file names, and their necks by 12 mm."""
    monkeypatch.setattr(aorta_logic, "is_installed", lambda name: False)
    logic = open_panel("AortaMA").logic
    for name, lower_mm in (("张", 0), ("李", 12)):
        volume = volume_node(ct_around(labels()), f"CT {lower_mm}")
        segmentation = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", f"{name} aorta")
        segmentation.CreateDefaultDisplayNodes()
        add_segments(segmentation, labels(), AORTA_SEGMENTS)
        logic.start_measuring(segmentation, volume)
        logic.current.place("renal", AORTA.at(AORTA.renal_s) - [0, 0, lower_mm])
        segmentation.SetName(f"Mask {lower_mm}")
    return logic.results


def shapes(result):
    return [points_of(node).round(2).tolist() for node in result.parts() if node.IsA("vtkMRMLMarkupsNode")]


def test_saved_as_separate_files_each_result_keeps_its_own(patients, tmp_path):
    before = [(result.sheet.values, shapes(result)) for result in patients]
    assert before[0][0]["neck_length_mm"] > before[1][0]["neck_length_mm"] + 10
    scene = save_as_files(tmp_path)
    files = [
        node.GetStorageNode().GetFileName() for r in patients for node in r.parts() if node.IsA("vtkMRMLStorableNode")
    ]
    assert len(set(files)) == len(files)
    reopen(scene)
    assert [(result.sheet.values, shapes(result)) for result in open_panel("AortaMA").logic.results] == before


def test_the_record_holds_the_points_whatever_becomes_of_their_files(patients, tmp_path):
    neck_mm = patients[0].sheet["neck_length_mm"].value
    scene = save_as_files(tmp_path)
    own, other = (tmp_path / result.node("renal").GetStorageNode().GetFileName() for result in patients)
    own.write_bytes(other.read_bytes())
    reopen(scene)
    assert open_panel("AortaMA").logic.results[0].sheet["neck_length_mm"].value == neck_mm


@pytest.mark.parametrize("reopened_first", [False, True])
def test_a_point_that_is_hardened_while_the_sheet_is_out_of_date_stays_in_place(patients, reopened_first, tmp_path):
    transform, renal_ras = rigid_transform([0, 0, 0], [0, 0, 15]), points_of(patients[1].node("renal"))
    for role in ("volume", "segmentation", "renal"):
        patients[1].node(role).SetAndObserveTransformNodeID(transform.GetID())
    app.qt.processEvents()
    if reopened_first:
        reopen(save_as_files(tmp_path))
    result = open_panel("AortaMA").logic.current
    assert result.stale
    result.node("renal").HardenTransform()
    app.qt.processEvents()
    save_and_reopen(tmp_path)
    result = open_panel("AortaMA").logic.current
    np.testing.assert_allclose(points_of(result.node("renal")), np.add(renal_ras, [0, 0, 15]), atol=1e-3)


def test_a_value_that_opens_other_than_it_was_saved_is_kept_and_named(patients, tmp_path):
    result = patients[1]
    neck = shown_values(open_panel("AortaMA"))["Neck length"]
    result.state["lines"] = [
        line._replace(value="1.0 mm") if line.label == "Neck length" else line for line in result.lines
    ]
    result.save_state()
    save_and_reopen(tmp_path)
    panel = open_panel("AortaMA")
    assert shown_values(panel)["Neck length"] == neck
    assert "'李 aorta saved values' lists them" in panel.warnings.text
    assert table_of(slicer.util.getNode("李 aorta saved values")) == {"Neck length": ("1.0 mm", neck)}


@pytest.mark.parametrize(("chosen", "restart"), [(0, True), (1, False)])
def test_a_scene_reopens_on_the_result_that_it_was_saved_on(patients, chosen, restart, view, tmp_path):
    view("Red")
    panel = open_panel("AortaMA")
    panel.input.setCurrentNode(patients[chosen].node("volume"))
    shown = shown_values(panel)
    save_and_reopen(tmp_path, restart=restart)
    panel = open_panel("AortaMA")
    results = panel.logic.results
    assert shown_values(panel) == shown
    assert panel.input.currentNode() is results[chosen].node("volume")
    assert panel.input.currentNode() is app.logic.GetSliceLogicByLayoutName("Red").GetLayerVolumeNode(0)
    assert [result.node("model").GetDisplayVisibility() for result in results] == [chosen == 0, chosen == 1]


@pytest.mark.usefixtures("patients")
def test_a_scene_saved_on_a_scan_without_a_result_reopens_without_numbers(tmp_path):
    third = volume_node(Volume(np.zeros((4, 4, 4), np.int16), np.eye(4)), "Third")
    slicer.util.setSliceViewerLayers(background=third)
    open_panel("AortaMA").input.setCurrentNode(third)
    save_and_reopen(tmp_path, restart=False)
    panel = open_panel("AortaMA")
    assert (panel.result.visible, panel.input.currentNode().GetName()) == (False, "Third")


def test_two_films_keep_their_own_files_and_the_first_reopens_into_an_open_panel(tmp_path):
    panel, pixels = open_panel("ChestShapeRegression"), chest_phantom()[0].pixels
    for name, film in (("First", pixels), ("Second", pixels[::2, ::2])):
        panel.logic.run(volume_node(Volume(film[None], np.diag([-1.0, -1, 1, 1])), name))
    panel.logic.select(panel.logic.results[0])
    shown = shown_values(panel)
    reopen(save_as_files(tmp_path), restart=False)
    assert len([*tmp_path.glob("*.mrk.json")]) == 14
    assert shown_values(panel) == shown
    assert [result.node("heart").GetDisplayVisibility() for result in panel.logic.results] == [True, False]
