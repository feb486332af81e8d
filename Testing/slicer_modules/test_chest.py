"""ChestShapeRegression, with the real worker and weights."""

import json
import re

import numpy as np
import psutil
import pydicom
import pytest
import slicer
from PIL import Image

import shapeseg
from ChestShapeRegressionLib.film import to_px, to_ras
from ct_files import save
from failing_card import TOO_OLD, failing_card
from shapeseg.chest.outlines import crossing_edges, masks
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.structures import HEART, RIGHT_LUNG, STRUCTURES
from shapeseg.io.segments import CHEST_SEGMENTS
from shapeseg.notices import CPU_INSTEAD
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import points_of, volume_node
from shapeseg_slicer.worker_client import shared_worker
from slicer_harness import app
from slicer_harness.scenes import (
    count_pixels,
    data_nodes,
    file_under,
    load_volume,
    open_panel,
    press,
    rigid_transform,
    save_and_reopen,
    settle,
    shown_values,
    table_of,
)

RATIO = "Cardiothoracic ratio"
PICTURE_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@pytest.fixture
def panel():
    return open_panel("ChestShapeRegression")


@pytest.fixture(scope="module")
def pixels():
    return chest_phantom()[0].pixels


@pytest.fixture
def result(panel, pixels):
    return panel.logic.run(volume_node(Volume(pixels[None], PICTURE_TO_RAS), "Film"))


def curves_px(result):
    return to_px(result.film, np.concatenate([points_of(result.node(part.name)) for part in STRUCTURES]))


def heart_apex(result):
    return HEART.span.start + int(result.fitted.landmarks[HEART.span, 0].argmax())


def move(panel, result, index, shift_px):
    """As when a position is typed into the Markups module."""
    part = next(part for part in STRUCTURES if index < part.span.stop)
    point_ras = to_ras(result.film, result.fitted.landmarks[index] + shift_px)
    result.node(part.name).SetNthControlPointPositionWorld(index - part.span.start, point_ras)
    settle(panel)


def test_the_button_and_a_drag_on_a_real_film(panel, data, view):
    path = sorted((data / "chest/test/images").glob("WS*"))[0]
    volume_node(Volume(np.array(Image.open(path).convert("L"))[None], PICTURE_TO_RAS), path.stem)
    red = view("Red")
    press(panel, panel.run)
    assert panel.error.text == ""
    result = panel.logic.current
    first, picture = curves_px(result), red.picture()
    for part in STRUCTURES:
        curve, segment = result.node(part.name), CHEST_SEGMENTS[part.name]
        assert curve.IsA("vtkMRMLMarkupsClosedCurveNode")
        assert curve.GetAttribute("Terminologies.TerminologyEntry") == segment.terminology
        assert count_pixels(picture, segment.colour) > 200
    np.testing.assert_allclose(first, shapeseg.fit_chest(path).landmarks, atol=0.05)
    ratio = shown_values(panel)[RATIO]
    widths = [result.node(role).GetLineLengthWorld() for role in ("heart_width", "chest_width")]
    assert f"{widths[0] / widths[1]:.2f}" == ratio == table_of(result.node("table"))[RATIO][0]

    apex = heart_apex(result)
    red.grab(to_ras(result.film, first[apex]))
    red.move_mouse(to_ras(result.film, first[apex] + [20, 0]))
    dragged = curves_px(result)
    assert dragged[apex] - first[apex] == pytest.approx([20, 0], abs=1)
    assert all((dragged - first)[[apex - 1, apex + 1], 0] > 3)
    assert np.abs(dragged - first)[0].max() < 1
    assert float(shown_values(panel)[RATIO]) > float(ratio) + 0.03
    red.release()
    assert panel.logic.job
    settle(panel)
    refitted = curves_px(result)
    assert refitted[apex] == pytest.approx(dragged[apex])
    assert not np.allclose(refitted, dragged, atol=0.1)
    assert list(result.pins) == [apex]
    assert result.node("heart").GetNthControlPointSelected(apex - HEART.span.start)


def test_pins_stay_and_undo_and_reset_go_back(panel, result):
    first, apex = curves_px(result), heart_apex(result)
    assert not any((panel.undo.enabled, panel.reset.enabled))
    move(panel, result, apex, [15, 0])
    once = curves_px(result)
    move(panel, result, apex - 2, [6, -6])
    twice = curves_px(result)
    assert twice[apex] == pytest.approx(first[apex] + [15, 0])
    for button, expected in ((panel.reset, first), (panel.undo, twice), (panel.undo, once), (panel.undo, first)):
        press(panel, button)
        np.testing.assert_allclose(curves_px(result), expected, atol=1e-6)
    assert not any((result.pins, panel.undo.enabled))


def test_undo_during_the_refit_is_final(panel, result, view):
    first, red = curves_px(result), view("Red")
    red.drag(*to_ras(result.film, first[10] + np.array([[0, 0], [-15, 0]])))
    assert panel.logic.job
    panel.undo.click()
    app.wait_until(lambda: shared_worker().idle)
    np.testing.assert_allclose(curves_px(result), first, atol=1e-6)


def test_no_drag_leaves_an_outline_crossing_itself(panel, result):
    for index, shift_px in ((10, [200, 0]), (35, [-200, 0]), (12, [200, -60]), (33, [-150, -90])):
        move(panel, result, index, shift_px)
        assert not len(crossing_edges(curves_px(result)[RIGHT_LUNG.span]))


def test_the_curves_become_a_segmentation_with_the_clavicles_over_the_lungs(panel, result):
    move(panel, result, heart_apex(result), [15, 0])
    press(panel, panel.segment)
    (node,) = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    for name, mask in masks(result.fitted.landmarks, result.film.pixels.shape).items():
        segment_id = node.GetSegmentation().GetSegmentIdBySegmentName(CHEST_SEGMENTS[name].name)
        np.testing.assert_array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id)[0] > 0, mask)


def test_corrected_curves_go_into_the_files_the_report_and_the_training_data(panel, result, user, tmp_path):
    move(panel, result, heart_apex(result), [15, 0])
    file_under(result.node("volume"), "MRN-4711")
    for button, name in ((panel.save_files, "files"), (panel.export, "training"), (panel.save_report, "report.html")):
        user.path = tmp_path / name
        press(panel, button)
    for path in (tmp_path / "files/landmarks.csv", *(tmp_path / "training/landmarks").glob("*.csv")):
        np.testing.assert_allclose(
            np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2)), curves_px(result), atol=0.01
        )
    assert len([*(tmp_path / "training/images").iterdir()]) == 1
    assert re.fullmatch(r"id,patient\nfilm_\w{16},patient_\w{16}\n", (tmp_path / "training/films.csv").read_text())
    saved_ratio = json.loads((tmp_path / "files/measurements.json").read_text())["cardiothoracic_ratio"]
    assert f"{saved_ratio:.2f}" == shown_values(panel)[RATIO]
    assert shown_values(panel)[RATIO] in (tmp_path / "report.html").read_text()


def test_a_saved_scene_keeps_its_pins_and_view_and_can_be_corrected_further(panel, result, tmp_path):
    first, apex = curves_px(result), heart_apex(result)
    move(panel, result, apex, [15, 0])
    panel.view.native.activated.emit(1)
    saved = curves_px(result)
    save_and_reopen(tmp_path)
    panel = open_panel("ChestShapeRegression")
    result = panel.logic.current
    np.testing.assert_allclose(curves_px(result), saved, atol=1e-3)
    assert "upright PA film" in table_of(result.node("table"))[RATIO][1]
    move(panel, result, 10, [-8, 0])
    assert list(result.pins) == [10, apex]
    press(panel, panel.reset)
    np.testing.assert_allclose(curves_px(result), first, atol=1e-3)


def test_a_turned_rgb_film_in_the_coronal_plane_is_shown_upright(panel, result, pixels, view):
    red, ratio = view("Red"), result.fitted.cardiothoracic_ratio
    grey = np.rot90(255 * (pixels / pixels.max())).astype(np.uint8)
    voxels = np.repeat(grey[:, None, :, None], 3, axis=3)
    turned = slicer.util.addVolumeFromArray(voxels, np.diag([0.3, 1, 0.3, 1]), "Turned", "vtkMRMLVectorVolumeNode")
    panel.input.setCurrentNode(turned)
    assert not any((panel.result.visible, result.node("heart").GetDisplayVisibility()))
    press(panel, panel.run)
    result = panel.logic.current
    assert result.fitted.cardiothoracic_ratio == pytest.approx(ratio, abs=0.02)
    assert shown_values(panel)["Heart width"].endswith("px")
    lung, heart = (red.pixel_of(points_of(result.node(name))[0]) for name in ("right_lung", "heart"))
    assert lung[0] < 300 < lung[1]
    assert heart[1] < lung[1]
    assert count_pixels(red.picture(), CHEST_SEGMENTS["heart"].colour) > 200


def test_the_outlines_follow_the_film_but_not_new_pixels(panel, result, pixels):
    first, volume = curves_px(result), result.node("volume")
    transform = rigid_transform([20, 0, 30], [5, 50, 0])
    expected_ras = slicer.util.arrayFromTransformMatrix(transform)[:3] @ [*points_of(result.node("heart"))[0], 1]
    for change in (lambda: volume.SetAndObserveTransformNodeID(transform.GetID()), volume.HardenTransform):
        change()
        settle(panel)
        np.testing.assert_allclose(points_of(result.node("heart"))[0], expected_ras, atol=1e-6)
        np.testing.assert_allclose(curves_px(result), first, atol=1e-6)
    assert not result.pins
    slicer.util.updateVolumeFromArray(volume, pixels[None, ::-1])
    settle(panel)
    assert panel.stale.visible
    assert not any((panel.save_files.enabled, panel.segment.enabled))


@pytest.mark.parametrize("through_database", [False, True])
def test_millimetres_come_from_the_dicom_header(panel, data, tmp_path, through_database):
    dataset, path = pydicom.dcmread(data / "chest/dicom/chest_fuji_mono1.dcm"), tmp_path / "film.dcm"
    # Slicer's reader gives such a CR a spacing of 1 mm.
    dataset.PixelSpacing = [0.8, 0.8]
    dataset.pop("ImagerPixelSpacing", None)
    dataset.save_as(path)
    volume = load_volume(path)
    if through_database:
        app.scene.RemoveNode(volume.GetStorageNode())
        volume.SetAttribute("DICOM.instanceUIDs", "1.2.3")
        app.dicom_files["1.2.3"] = str(path)
    result = panel.logic.run(volume)
    value, note = table_of(result.node("table"))["Chest width"]
    assert value == f"{0.8 * result.fitted.measurements.values['chest_width_px']:.0f} mm"
    assert "magnified" in note
    assert panel.view.currentText == "PA view"

    # Resampled in place, the node still points to the header.
    slicer.util.updateVolumeFromArray(volume, slicer.util.arrayFromVolume(volume)[:, ::2, ::2].copy())
    value, note = table_of(panel.logic.run(volume).node("table"))["Chest width"]
    assert value.endswith(" px")
    assert "resized" in note


def test_a_doubt_stands_beside_the_numbers_that_rest_on_it(panel, data):
    volume = load_volume(data / "chest/dicom/chest_rsna_jpeg_mono2.dcm")
    slicer.util.updateVolumeFromArray(volume, slicer.util.arrayFromVolume(volume)[:, :, 250:].copy())
    table = table_of(panel.logic.run(volume).node("table"))
    assert "In doubt: check the right lung" in table["Cardiothoracic ratio"][1]
    assert "In doubt" not in table["Left lung area"][1]


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.arange(3 * 80 * 80, dtype=np.int16).reshape(3, 80, 80), "volume"),
        (np.zeros((1, 80, 80), np.uint8), "blank"),
        (np.random.default_rng(0).integers(0, 255, (1, 256, 256), np.uint8), "chest"),
    ],
)
def test_what_is_no_chest_gets_one_sentence_and_no_nodes(panel, voxels, cause):
    volume_node(Volume(voxels, PICTURE_TO_RAS), "Other")
    before = data_nodes()
    press(panel, panel.run)
    assert cause in panel.error.text
    assert data_nodes() == before


def test_fifty_runs_in_one_worker_do_not_grow_it(panel, result, pixels):
    process, sizes_mb = psutil.Process(shared_worker().process.pid), []
    for run in range(50):
        arguments = {"pixels": pixels[run % 10 :], "pins": []}
        panel.logic.submit("fit_chest", arguments, result.node("volume"), lambda reply: None)
        panel.logic.wait()
        sizes_mb.append(process.memory_info().rss / 2**20)
    assert shared_worker().process.pid == process.pid
    assert min(sizes_mb[-10:]) < max(sizes_mb[:10]) + 15
    assert not [*shared_worker().process.folder.iterdir()]


def test_the_save_dialogs_open_beside_the_image(panel, pixels, user, tmp_path):
    folder = tmp_path / "Müller 测试"
    folder.mkdir()
    panel.logic.run(load_volume(save(Volume(pixels[None], PICTURE_TO_RAS), folder / "film.nrrd")))
    press(panel, panel.save_report)
    press(panel, panel.save_files)
    assert user.offered == [str(folder / "report.html"), str(folder)]


@pytest.mark.usefixtures("worker_in_this_process")
def test_the_panel_says_when_the_cpu_stood_in_for_the_graphics_card(panel, pixels):
    with failing_card(TOO_OLD):
        panel.logic.run(volume_node(Volume(pixels[None], PICTURE_TO_RAS), "Film"))
    assert panel.warnings.visible
    assert CPU_INSTEAD in panel.warnings.text
