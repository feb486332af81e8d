"""AortaMA's button, with the real worker and weights."""

import re

import numpy as np
import pytest
import slicer
import vtk

from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.errors import ShapeSegError
from shapeseg.io.scan import read_volume
from shapeseg.io.segments import AORTA_SEGMENTS
from shapeseg.model_file import shipped_model
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import points_of, volume_node
from shapeseg_slicer.worker_client import shared_worker
from slicer_harness import app
from slicer_harness.scenes import (
    count_pixels,
    data_nodes,
    erase_the_top,
    file_under,
    load_volume,
    open_panel,
    press,
    rigid_transform,
    save_and_reopen,
    settle,
)


@pytest.fixture
def panel():
    return open_panel("AortaMA")


@pytest.fixture(scope="module")
def phantom():
    return aneurysm_phantom()


def start(panel):
    """Press the button, and return once the worker reports progress."""
    panel.run.click()
    app.wait_until(lambda: panel.logic.progress[1] != "Starting")
    assert panel.progress.visible


def test_at_first_there_is_one_selector_and_one_button(panel, phantom):
    assert not any((panel.run.enabled, panel.result.visible, panel.progress.visible, panel.follow_up.visible))
    volume_node(phantom.scan, "CT")
    assert panel.run.enabled


def test_the_button_turns_a_real_scan_without_contrast_into_nodes(panel, data, view, tmp_path):
    volume = load_volume(data / "aorta/imagesTs/acrinflt_001_abd_nc_0000.nii.gz")
    transform = rigid_transform([0, 0, 8], [30, -20, 500])
    volume.SetAndObserveTransformNodeID(transform.GetID())
    axial, three_d = view("Red"), view("3D")
    press(panel, panel.run)
    assert panel.error.text == ""
    layout = app.layout.GetLayoutDescription(app.layout.GetViewArrangement())
    assert [layout.count(f'"vtkMRML{kind}Node"') for kind in ("View", "PlotView", "Slice")] == [1, 1, 3]
    result = panel.logic.current
    segmentation = result.node("segmentation")
    segments = segmentation.GetSegmentation()

    found = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segments.GetNthSegmentID(0), volume) > 0
    true = read_volume(data / "aorta/labelsTs/acrinflt_001_abd_nc.nii.gz").voxels == 1
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.87
    terminologies = slicer.modules.terminologies.logic()
    assert segments.GetNumberOfSegments() >= 3
    for segment_id, label in result.state["segments"].items():
        segment, expected = segments.GetSegment(segment_id), AORTA_SEGMENTS[label]
        assert (segment.GetName(), segment.GetColor()) == (expected.name, pytest.approx(expected.colour))
        assert terminologies.DeserializeTerminologyEntry(segment.GetTerminology(), slicer.vtkSlicerTerminologyEntry())

    assert segmentation.GetParentTransformNode() is result.node("model").GetParentTransformNode() is transform
    bounds = np.zeros(6)
    result.node("model").GetRASBounds(bounds)
    assert all(
        np.abs(points_of(result.node("renal"))[0] - bounds.reshape(3, 2).mean(axis=1)) < np.diff(bounds)[::2] / 2
    )
    assert panel.unconfirmed.visible
    assert count_pixels(axial.picture()[200:400, 200:400], AORTA_SEGMENTS[1].colour) > 100
    red, green, blue = np.moveaxis(three_d.picture().astype(int), 2, 0)
    assert ((red > green + 30) & (red > blue)).sum() > 3000

    save_and_reopen(tmp_path)
    assert not open_panel("AortaMA").logic.current.stale


def test_hardening_a_transform_changes_nothing_but_new_voxels_make_the_numbers_stale(panel, phantom):
    volume = volume_node(phantom.scan, "CT")
    volume.SetAndObserveTransformNodeID(rigid_transform([0, 0, 5], [10, 0, 0]).GetID())
    result = panel.logic.run(volume)
    for node in (volume, *result.parts()):
        if node.IsA("vtkMRMLDisplayableNode"):
            node.HardenTransform()
    settle(panel)
    assert not any((result.stale, result.state["placed"]))
    slicer.util.updateVolumeFromArray(volume, phantom.scan.voxels + 1)
    settle(panel)
    assert result.stale


def test_a_given_mask_gets_a_suggested_renal_level_from_its_ct(panel, data):
    volume = load_volume(data / "aorta/imagesTs/btcv_0023_0000.nii.gz")
    mask = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(data / "aorta/labelsTs/btcv_0023.nii.gz"))
    for index, name in enumerate(["aorta", "right iliac", "left iliac"]):
        mask.GetSegmentation().GetNthSegment(index).SetName(name)
    panel.segmentation.setCurrentNode(mask)
    assert panel.its_scan.currentNode() is volume
    press(panel, panel.measure)
    assert points_of(panel.logic.current.node("renal"))[0, 2] == pytest.approx(312.5, abs=30)
    assert panel.unconfirmed.visible


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda voxels: voxels[:1], "2D|one slice|single slice"),
        (lambda voxels: (voxels - voxels.min()) / np.ptp(voxels), "Hounsfield"),
        (lambda voxels: np.where(voxels > -500, -90, voxels).astype(np.int16), "[Nn]o aorta"),
    ],
)
def test_bad_input_gets_one_sentence_and_no_nodes(panel, phantom, spoil, cause):
    volume_node(Volume(spoil(phantom.scan.voxels), phantom.scan.ijk_to_ras), "CT")
    before = data_nodes()
    press(panel, panel.run)
    assert re.search(cause, panel.error.text)
    assert data_nodes() == before
    assert panel.run.enabled


def test_a_warped_scan_is_refused_until_it_is_hardened(panel, phantom):
    warp, spline, points = (
        app.scene.AddNewNodeByClass("vtkMRMLTransformNode"),
        vtk.vtkThinPlateSplineTransform(),
        vtk.vtkPoints(),
    )
    for corner in np.r_[np.eye(3), -np.eye(3)]:
        points.InsertNextPoint(corner)
    spline.SetSourceLandmarks(points)
    spline.SetTargetLandmarks(points)
    warp.SetAndObserveTransformToParent(spline)
    volume_node(phantom.scan, "CT").SetAndObserveTransformNodeID(warp.GetID())
    press(panel, panel.run)
    assert "Harden transform" in panel.error.text


def test_the_model_file_is_the_one_in_the_advanced_section(panel, phantom):
    volume_node(phantom.scan, "CT")
    panel.model.currentPath = str(shipped_model("chest"))
    press(panel, panel.run)
    assert "is a model for the chest" in panel.error.text


def test_cancel_adds_nothing_and_keeps_the_worker_warm(panel, phantom):
    volume_node(phantom.scan, "CT")
    before = data_nodes()
    start(panel)
    pid = shared_worker().process.pid
    press(panel, panel.cancel)
    assert panel.run.enabled
    app.wait_until(lambda: shared_worker().idle)
    assert (data_nodes(), panel.error.text, shared_worker().process.pid) == (before, "", pid)


def test_a_script_whose_run_is_cancelled_never_gets_the_result_before(panel, phantom):
    panel.logic.run(volume_node(phantom.scan, "First patient"))
    panel.logic.start(volume_node(phantom.scan, "Second patient"))
    panel.logic.cancel()
    with pytest.raises(ShapeSegError, match="Cancelled"):
        panel.logic.wait()


def test_closing_the_scene_during_a_run_adds_nothing_to_the_next(panel, phantom):
    volume_node(phantom.scan, "First patient")
    start(panel)
    app.close_scene()
    volume_node(phantom.scan, "Second patient")
    before = data_nodes()
    app.wait_until(lambda: shared_worker().idle)
    assert data_nodes() == before
    assert not any((panel.result.visible, panel.progress.visible))


def test_a_scan_deleted_during_the_run_gets_no_result(panel, phantom):
    volume = volume_node(phantom.scan, "CT")
    start(panel)
    app.scene.RemoveNode(volume)
    settle(panel)
    assert "changed or deleted during the run" in panel.error.text
    assert not panel.logic.results


def test_the_segmentation_stands_in_its_study_and_an_edit_scatters_nothing(panel, phantom):
    volume, hierarchy = volume_node(phantom.scan, "CT"), app.scene.GetSubjectHierarchyNode()
    file_under(volume, "A")
    result = panel.logic.run(volume)
    segmentation = result.node("segmentation")

    def parent(node):
        return hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node))

    folder, before_the_edit = parent(result.node("model")), parent(segmentation)
    erase_the_top(segmentation)
    press(panel, panel.measure_again)
    assert {parent(node) for node in result.parts() if node is not segmentation} == {folder}
    # Slicer's DICOM export asks for a new patient and study unless the node's own parent is a study.
    assert before_the_edit == parent(segmentation) == parent(volume)
