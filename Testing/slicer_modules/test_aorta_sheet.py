"""AortaMA on a known segmentation, which needs no network."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import slicer

from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.aorta.sheet import UNCONFIRMED
from shapeseg.aorta.surface import surface
from shapeseg.io.mask import read_mask
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import box_round, points_of, volume_node
from slicer_harness import app
from slicer_harness.scenes import (
    data_nodes,
    erase_the_top,
    file_under,
    open_panel,
    press,
    rigid_transform,
    save_and_reopen,
    settle,
    shown_values,
    table_of,
)

MAXIMUM = "Abdominal maximum diameter"


@cache
def phantom(sac_mm):
    whole = aneurysm_phantom(sac_mm)
    _, rows, columns = (slice(side.start - 8, side.stop + 8) for side in box_round(whole.labels.voxels))
    return replace(whole, labels=whole.labels.crop((slice(None), rows, columns)))


def import_labels(labels, names, name="Theirs"):
    """As Slicer imports another tool's label map."""
    labelmap = slicer.util.addVolumeFromArray(labels.voxels, labels.ijk_to_ras, name, "vtkMRMLLabelMapVolumeNode")
    node = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(labelmap)
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(labelmap, node)
    app.scene.RemoveNode(labelmap)
    for index, segment_name in enumerate(names):
        node.GetSegmentation().GetNthSegment(index).SetName(segment_name)
    return node


def measure(panel, segmentation):
    panel.segmentation.setCurrentNode(segmentation)
    press(panel, panel.measure)
    return panel.logic.current


def measure_phantom(panel, sac_mm=55.0, name="Theirs"):
    names = ["aorta", "iliac_artery_right", "iliac_artery_left"]
    result = measure(panel, import_labels(phantom(sac_mm).labels, names, name))
    assert panel.error.text == ""
    return result


@pytest.fixture
def panel():
    return open_panel("AortaMA")


@pytest.fixture
def result(panel):
    result = measure_phantom(panel)
    result.place("renal", phantom(55.0).renal_ras)
    return result


def test_another_tools_segmentation_gives_the_sheet_the_callipers_and_the_plot(panel):
    result = measure_phantom(panel)
    maximum_mm = result.sheet["max_diameter_mm"].value
    assert maximum_mm == pytest.approx(phantom(55.0).max_diameter_mm, abs=0.7)
    assert shown_values(panel)[MAXIMUM] == table_of(result.node("table"))[MAXIMUM][0] == f"{maximum_mm} mm"
    assert result.node("widest").GetLineLengthWorld() == pytest.approx(maximum_mm, abs=0.05)
    assert result.node("centerline0").GetCurveLengthWorld() == pytest.approx(
        result.sheet.vessels.aorta.length_mm, abs=1
    )
    series = result.node("chart").GetPlotSeriesNode()
    plotted_mm = slicer.util.arrayFromTableColumn(series.GetTableNode(), series.GetYColumnName())
    assert plotted_mm.max() == pytest.approx(maximum_mm, abs=0.05)
    assert app.logic.GetSelectionNode().GetActivePlotChartID() == result.node("chart").GetID()
    assert result.sheet["right_iliac_max_diameter_mm"].value > 5
    assert shown_values(panel)["Neck length"] == "–"
    assert panel.no_renal.visible


def test_the_renal_point_is_placed_with_a_click(panel, view):
    coronal = view("Green")
    result = measure_phantom(panel)
    renal_ras = phantom(55.0).renal_ras
    coronal.node.JumpSlice(*renal_ras)
    press(panel, panel.place_renal)
    coronal.grab(renal_ras)
    coronal.release()
    settle(panel)
    np.testing.assert_allclose(points_of(result.node("renal"))[0], renal_ras, atol=1)
    assert result.renal_confirmed
    assert result.sheet["neck_length_mm"].value > 5
    assert not panel.no_renal.visible


def test_a_suggestion_says_so_everywhere_until_it_is_confirmed(panel):
    result = measure_phantom(panel)
    result.measure(phantom(55.0).renal_ras)

    def marks():
        names = [result.node("renal").GetNthControlPointLabel(0), result.node("major").GetName()]
        return [
            *("unconfirmed" in text for text in (*names, result.node("neck_series").GetName(), panel.warnings.text)),
            UNCONFIRMED in table_of(result.node("table"))["Neck length"][1],
            any(UNCONFIRMED in text for text in shown_values(panel)),
        ]

    assert all(marks())
    press(panel, panel.confirm)
    assert not any(marks())


@pytest.mark.parametrize(("handle", "change_mm"), [("renal", 8), ("neck_end", -8)])
def test_the_sheet_follows_a_point_while_it_is_dragged(panel, result, view, handle, change_mm):
    sheet, coronal = result.sheet, view("Green")
    start_ras = points_of(result.node(handle))[0]
    coronal.node.JumpSlice(*start_ras)
    coronal.grab(start_ras)
    coronal.move_mouse(start_ras + np.array([0, 0, 8]))
    neck_mm = float(shown_values(panel)["Neck length"].removesuffix(" mm"))
    assert neck_mm == pytest.approx(sheet["neck_length_mm"].value + change_mm, abs=2.5)
    coronal.release()
    if handle == "neck_end":
        press(panel, panel.reset_ends)
        assert result.sheet.values == sheet.values


def test_a_renal_point_outside_the_aorta_is_explained(panel, result):
    result.node("renal").SetNthControlPointPositionWorld(0, phantom(55.0).renal_ras + np.array([60, 0, 0]))
    settle(panel)
    assert "outside the aorta" in panel.warnings.text
    assert shown_values(panel)["Neck length"] == "–"


def test_clicking_a_row_turns_the_red_view_to_its_section(panel, result):
    row = [row.key for row in panel.table.rows].index("left_iliac_max_diameter_mm")
    panel.table.widget.native.cellClicked.emit(row, 0)
    section = result.sheet["left_iliac_max_diameter_mm"].section
    slice_to_ras = slicer.util.arrayFromVTKMatrix(app.scene.GetNodeByID("vtkMRMLSliceNodeRed").GetSliceToRAS())
    np.testing.assert_allclose(slice_to_ras[:3, 3], section.center_ras, atol=1e-6)
    assert abs(slice_to_ras[:3, 2] @ section.normal_ras) == pytest.approx(1)
    np.testing.assert_allclose(points_of(result.node("major")), section.major_ras, atol=1e-6)


def test_an_edit_makes_the_numbers_stale_until_one_click_even_across_a_save(panel, result, tmp_path):
    segmentation, length_mm = result.node("segmentation"), result.sheet.vessels.aorta.length_mm
    segmentation.CreateClosedSurfaceRepresentation()
    segmentation.GetSegmentation().GetNthSegment(0).SetColor(0, 1, 0)
    segmentation.GetSegmentation().AddEmptySegment("notes", "Notes")
    settle(panel)
    assert not result.stale
    erase_the_top(segmentation)
    assert panel.stale.visible
    save_and_reopen(tmp_path)
    panel = open_panel("AortaMA")
    result = panel.logic.current
    assert table_of(result.node("table"))[MAXIMUM][1].startswith("Out of date")
    assert not any((panel.save_files.enabled, panel.table.widget.enabled, result.node("widest").GetDisplayVisibility()))
    press(panel, panel.measure_again)
    assert not panel.stale.visible
    assert result.node("widest").GetDisplayVisibility()
    assert result.renal_confirmed
    assert result.sheet.vessels.aorta.length_mm < length_mm - 10


def test_a_saved_scene_reopens_whole_and_live(panel, result, tmp_path):
    result.place("neck_end", points_of(result.node("neck_end"))[0] - [0, 0, 4])
    shown, names = shown_values(panel), [node.GetName() for node in result.parts()]
    save_and_reopen(tmp_path)
    assert app.modules["AortaMA"].widget
    assert not app.modules["ChestShapeRegression"].widget
    panel = open_panel("AortaMA")
    result = panel.logic.current
    assert not result.stale
    assert shown_values(panel) == shown
    assert [node.GetName() for node in result.parts()] == names
    assert f"{result.sheet['neck_length_mm'].value} mm" == shown["Neck length"]
    result.node("renal").SetNthControlPointPositionWorld(0, phantom(55.0).renal_ras + np.array([0, 0, 6]))
    settle(panel)
    assert shown_values(panel)["Neck length"] != shown["Neck length"]
    erase_the_top(result.node("segmentation"))
    assert result.stale


def test_a_scene_from_a_newer_version_is_named(panel, result, tmp_path):
    result.record.SetParameter("state", json.dumps({"format_version": 99}))
    save_and_reopen(tmp_path)
    assert "newer ShapeSeg" in open_panel("AortaMA").error.text


def test_a_transform_is_measured_through_and_moving_it_makes_the_numbers_stale(panel):
    segmentation = import_labels(phantom(55.0).labels, ["Aorta", "Right iliac", "Left iliac"])
    transform = rigid_transform([10, -15, 30], [40, -20, 100])
    segmentation.SetAndObserveTransformNodeID(transform.GetID())
    result = measure(panel, segmentation)
    to_world = slicer.util.arrayFromTransformMatrix(transform)
    result.place("renal", to_world[:3] @ [*phantom(55.0).renal_ras, 1])
    values = result.sheet.values
    assert values["max_diameter_mm"] == pytest.approx(phantom(55.0).max_diameter_mm, abs=0.7)
    assert result.node("model").GetParentTransformNode() is transform
    slicer.util.updateTransformMatrixFromArray(transform, np.eye(4))
    settle(panel)
    assert result.stale
    press(panel, panel.measure_again)
    assert result.state["placed"] == ["renal"]
    assert result.sheet["neck_length_mm"].value == pytest.approx(values["neck_length_mm"], abs=2)


def test_unnamed_segments_are_refused_until_one_is_singled_out(panel):
    segmentation = import_labels(phantom(55.0).labels, ["Segment_1", "Segment_2", "Segment_3"])
    before = data_nodes()
    assert measure(panel, segmentation) is None
    assert "no segment named 'Aorta'" in panel.error.text
    assert data_nodes() == before
    for index in (1, 2):
        segmentation.GetDisplayNode().SetSegmentVisibility(segmentation.GetSegmentation().GetNthSegmentID(index), False)
    assert measure(panel, segmentation).sheet["max_diameter_mm"].value == pytest.approx(55, abs=3)


def test_what_is_no_vessel_leaves_no_nodes(panel):
    speck = np.zeros((9, 9, 9), np.uint8)
    speck[4, 4, 4] = 1
    segmentation = import_labels(Volume(speck, np.eye(4)), ["Aorta"])
    before = data_nodes()
    assert measure(panel, segmentation) is None
    assert panel.error.visible
    segmentation.GetSegmentation().ClearSegment(segmentation.GetSegmentation().GetNthSegmentID(0))
    assert measure(panel, segmentation) is None
    assert "is empty" in panel.error.text
    assert data_nodes() == before


def test_a_deleted_part_comes_back_and_a_deleted_segmentation_ends_the_result(panel, result):
    for role in ("table", "widest", "neck_end", "chart"):
        app.scene.RemoveNode(result.node(role))
    result.confirm_renal()
    assert all(map(result.node, ("table", "widest", "neck_end", "chart")))
    app.scene.RemoveNode(result.node("segmentation"))
    assert not panel.result.visible


def test_choosing_another_ct_takes_the_numbers_away(panel, result):
    volume_node(Volume(np.zeros((4, 4, 4), np.int16), np.eye(4)), "Someone else")
    assert not panel.result.visible
    assert not result.node("model").GetDisplayVisibility()


def test_follow_up_gives_growth_from_the_dicom_dates_and_minds_the_patient(panel):
    results = []
    for sac_mm, patient, day in ((49.0, "A", "20240101"), (55.0, "B", "20251231")):
        results.append(measure_phantom(panel, sac_mm, day))
        results[-1].place("renal", phantom(sac_mm).renal_ras)
        file_under(results[-1].node("segmentation"), patient, day)
    earlier, later = results
    panel.earlier.setCurrentNode(earlier.node("segmentation"))
    press(panel, panel.compare)
    assert "different patient IDs" in panel.error.text
    panel.same_patient.checked = True
    press(panel, panel.compare)
    growth = {line.label: line.value for line in later.growth[0]}
    rates = [float(value.split()[0]) for value in growth.values() if "mm" in value and "year" in value]
    assert rates == [pytest.approx(3, abs=0.4)]
    assert growth.items() <= shown_values(panel).items()
    erase_the_top(earlier.node("segmentation"))
    assert "No follow-up" in panel.warnings.text
    assert not growth.keys() & table_of(later.node("table")).keys()
    panel.days.value = 365
    panel.logic.select(earlier)
    assert (panel.earlier.currentNode(), panel.days.value, panel.same_patient.checked) == (None, 0, False)


def test_a_segmentation_without_its_ct_is_not_added_to_the_training_data(panel, result, user, tmp_path):
    user.path = tmp_path
    press(panel, panel.export)
    assert "needs the CT too" in panel.error.text
    assert not list(tmp_path.iterdir())


def test_a_result_that_cannot_be_opened_leaves_the_others_alive(panel, result, tmp_path):
    measure_phantom(panel, 49.0, "Second")
    result.record.SetParameter("state", json.dumps({**result.state, "format_version": 99}))
    result.detach()
    save_and_reopen(tmp_path)
    panel = open_panel("AortaMA")
    assert "newer ShapeSeg" in panel.error.text
    assert [result.title for result in panel.logic.results] == ["Second"]


def test_the_report_and_the_files_hold_the_sheet_as_it_was_corrected(panel, result, user, tmp_path):
    result.place("neck_end", points_of(result.node("neck_end"))[0] - [0, 0, 4])
    user.path = tmp_path / "für <b>.html"
    press(panel, panel.save_report)
    assert result.sheet["neck_length_mm"].text in user.path.read_text()
    assert user.opened == [str(user.path)]
    user.path = tmp_path
    press(panel, panel.save_files)
    assert result.sheet.values.items() <= json.loads((tmp_path / "measurements.json").read_text()).items()
    np.testing.assert_array_equal(read_mask(tmp_path / "aorta.seg.nrrd").voxels, phantom(55.0).labels.voxels)
    (tmp_path / "measurements.json").write_text("earlier")
    user.agrees = False
    press(panel, panel.save_files)
    assert (tmp_path / "measurements.json").read_text() == "earlier"
    user.agrees, stale = True, [tmp_path / "aorta.seg.dcm", tmp_path / "anatomy.json"]
    for path in stale:
        path.write_text("another patient's")
    press(panel, panel.save_files)
    assert not any(path.exists() for path in stale)


def test_a_segmentation_made_from_a_surface_is_measured(panel):
    segmentation = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.SetSourceRepresentationToClosedSurface()
    segmentation.GetSegmentation().SetConversionParameter("Oversampling factor", "0.5")
    segmentation.AddSegmentFromClosedSurfaceRepresentation(surface(phantom(55.0).labels), "From STL")
    result = measure(panel, segmentation)
    settle(panel)
    assert result.sheet["max_diameter_mm"].value == pytest.approx(phantom(55.0).max_diameter_mm, abs=1)
    assert not result.stale


def test_a_scene_added_to_another_keeps_each_result_to_its_own_nodes(panel, result, tmp_path):
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    added = panel.logic.current
    assert not {*added.parts()} & {*result.parts()}
    erase_the_top(added.node("segmentation"))
    assert (result.stale, added.stale) == (False, True)
