"""The shipped model, from a file to its results."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import skimage.data
from PIL import Image

from shapeseg import ShapeSegError, fit_chest
from shapeseg.chest.film import Film, Pose, make_film
from shapeseg.chest.measurements import measure
from shapeseg.chest.outlines import crossing_edges
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.structures import HEART, LUNGS, STRUCTURES
from shapeseg.io.landmark_table import read_landmarks
from shapeseg.jobs.chest import write_chest
from shapeseg_training.chest.evaluation import Evaluator, evaluate_folder
from shapeseg_training.chest.scores import surface_distance


@pytest.fixture(scope="module")
def phantom():
    return fit_chest(chest_phantom()[0])


@pytest.fixture(scope="module")
def real(data):
    return fit_chest(data / "chest/dicom/chest_rsna_jpeg_mono2.dcm")


def apart_px(first, second):
    return np.mean([surface_distance(first[part.span], second[part.span]) for part in STRUCTURES])


def test_the_phantom_is_outlined_and_measured_in_millimetres(phantom):
    film, truth = chest_phantom()
    expected = measure(truth, Pose(), pixel_mm=film.pixel_mm)
    assert apart_px(phantom.landmarks, truth) < 4
    assert phantom.cardiothoracic_ratio == pytest.approx(expected.cardiothoracic_ratio, abs=0.02)
    assert phantom.measurements.values["chest_width_mm"] == pytest.approx(expected.values["chest_width_mm"], abs=6)
    assert phantom.warnings == ()


def test_the_same_film_gives_the_same_result(phantom):
    assert np.array_equal(fit_chest(phantom.film).landmarks, phantom.landmarks)


@pytest.mark.parametrize(
    "pose", [Pose(negative=True), Pose(1), Pose(2), Pose(3, negative=True), Pose(1, True)], ids=str
)
def test_a_negative_turned_or_mirrored_film_gives_the_same_outlines(real, pose):
    pixels = real.film.pixels[:, 24:]
    clean = fit_chest(Film(pixels))
    other = fit_chest(Film(pose.upright(255 - pixels if pose.negative else pixels)))
    assert other.landmarks == pytest.approx(pose.to_upright(clean.landmarks, pixels.shape), abs=0.1)
    assert other.cardiothoracic_ratio == pytest.approx(clean.cardiothoracic_ratio, abs=1e-3)
    assert any("mirrored" in warning for warning in other.warnings) == pose.mirrored


def test_a_washed_out_stretched_and_loosely_framed_film_gives_nearly_the_same_outlines(real):
    stretched = np.asarray(Image.fromarray(real.film.pixels).resize((700, 500))) / 255
    surround = np.random.default_rng(0).uniform(0.3, 0.33, (800, 1100))
    surround[200:700, 80:780] = 0.3 + 0.5 * stretched**0.6
    found_px = (fit_chest(Film(surround)).landmarks - [79.5, 199.5]) * 1024 / [700, 500] - 0.5
    assert apart_px(found_px, real.landmarks) < 4


def test_a_hidden_or_cut_part_is_less_certain_and_is_named(real):
    hidden = real.film.pixels.copy()
    hidden[400:, 400:] = 0
    result = fit_chest(Film(hidden))
    assert result.uncertainty_px[HEART.span].mean() > 1.3 * real.uncertainty_px[HEART.span].mean()
    assert real.warnings == ()
    assert "heart" in " ".join(result.warnings)
    cut = fit_chest(Film(real.film.pixels[:, int(real.landmarks[:, 0].min()) + 60 :]))
    assert "beyond it: right lung" in " ".join(cut.warnings)


def test_a_lung_under_a_labelled_border_is_cut_and_its_numbers_say_so(real, tmp_path):
    pixels = real.film.pixels.copy()
    pixels[:, : int(real.landmarks[:, 0].min()) + 60] = 0
    pixels[10:40, :80] = 255
    write_chest(fit_chest(Film(pixels)), tmp_path)
    record = json.loads((tmp_path / "measurements.json").read_text())
    assert "beyond it: right lung" in " ".join(record["warnings"])
    noted = {key.removesuffix("_note") for key in record if key.endswith("_note")}
    assert noted == {"cardiothoracic_ratio", "chest_width_px", "right_lung_height_px", "right_lung_area_px2"}
    assert record["cardiothoracic_ratio_note"] == "In doubt: check the right lung."
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (report.count("In doubt: check the right lung."), report.count("(in doubt)")) == (1, 3)
    assert real.measurements.doubts == {}


def test_a_pin_holds_its_neighbours_follow_and_far_landmarks_stay(phantom):
    pin = np.add(phantom.landmarks[12], [14, 0])
    shifts = fit_chest(phantom.film, pins={12: pin}).landmarks - phantom.landmarks
    assert shifts[12] == pytest.approx([14, 0])
    assert shifts[[11, 13], 0].min() > 4
    assert np.abs(shifts[44 : LUNGS.stop]).max() < 2


@pytest.mark.parametrize("index", [3, 100, 125])
def test_no_pin_makes_an_outline_cross_itself(phantom, index):
    landmarks = fit_chest(phantom.film, pins={index: (250, 420)}).landmarks
    assert landmarks[index] == pytest.approx([250, 420])
    assert not any(len(crossing_edges(landmarks[part.span])) for part in STRUCTURES)


@pytest.mark.parametrize("pins", [{166: (1, 1)}, {3: (np.nan, 1)}, {3: (1, 2, 3)}])
def test_an_impossible_pin_is_refused(phantom, pins):
    with pytest.raises(ShapeSegError, match="pin"):
        fit_chest(phantom.film, pins=pins)


def test_photographs_noise_and_patterns_are_refused():
    photographs = [skimage.data.astronaut().mean(axis=2), skimage.data.coffee().mean(axis=2), skimage.data.horse()]
    speck = np.zeros((300, 300))
    speck[100, 100] = 1
    patterns = [np.mgrid[:300, :300][0], speck, skimage.data.checkerboard()]
    for pixels in (*photographs, np.random.default_rng(0).random((300, 300)), *patterns):
        with pytest.raises(ShapeSegError, match="frontal chest"):
            fit_chest(make_film(pixels))


def test_real_laterals_and_a_hip_are_refused(data):
    for path in [*data.glob("chest/lateral/*.jpg"), data / "chest/dicom/hip_j2k.dcm"]:
        with pytest.raises(ShapeSegError, match="frontal chest"):
            fit_chest(path)


def test_monochrome1_gives_the_same_outlines_whether_or_not_a_reader_inverted_it(data):
    path = data / "chest/dicom/chest_fuji_mono1.dcm"
    stored, inverted = fit_chest(path), fit_chest(sitk.ReadImage(str(path)))
    assert (stored.pose.negative, inverted.pose.negative) == (True, False)
    assert stored.landmarks == pytest.approx(inverted.landmarks, abs=0.1)
    # The picture was shrunk, and its header still gives the detector's pixels.
    assert stored.measurements.values["chest_width_mm"] is None


def test_the_files_lie_on_the_picture_as_slicer_loads_it(phantom, tmp_path):
    path = tmp_path / "film.jpg"
    Image.fromarray((phantom.film.pixels[:480] >> 4).astype(np.uint8)).save(path, dpi=(254, 254), quality=95)
    result = fit_chest(path)
    write_chest(result, tmp_path)
    picture, segmentation = sitk.ReadImage(str(path)), sitk.ReadImage(str(tmp_path / "chest.seg.nrrd"))
    assert segmentation.GetSize() == (512, 480, 1)
    assert segmentation.GetSpacing()[:2] == pytest.approx(picture.GetSpacing())
    assert read_landmarks(tmp_path / "landmarks.csv") == pytest.approx(result.landmarks, abs=1e-3)
    curves = json.loads((tmp_path / "curves.mrk.json").read_text())["markups"]
    for layer, (curve, part) in enumerate(zip(curves, STRUCTURES, strict=True)):
        points_lps = np.array([point["position"] for point in curve["controlPoints"]])
        assert points_lps[:, :2] / picture.GetSpacing() == pytest.approx(result.landmarks[part.span], abs=0.01)
        assert segmentation[segmentation.TransformPhysicalPointToIndex(points_lps.mean(axis=0))][layer] == layer + 1
    record = json.loads((tmp_path / "measurements.json").read_text())
    assert record["cardiothoracic_ratio"] == pytest.approx(result.cardiothoracic_ratio, abs=1e-4)
    assert record["heart_width_mm"] is None
    assert "heart_width_mm" in record["not_measured"]
    assert len(record["landmark_uncertainty_px"]) == 166


def test_dragging_measuring_and_exporting_need_no_torch():
    code = "import sys, shapeseg.jobs.chest, shapeseg.chest.drag, shapeseg.io.chest_training; print(*sys.modules)"
    assert "torch" not in subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.decode()


def evaluate_test_films(data, folder, pattern, **options):
    source = data / "chest/test"
    for path in [*source.rglob(pattern), source / "films.csv"]:
        (folder / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / path.relative_to(source))
    return evaluate_folder(folder, Evaluator(device="cpu", **options))["wingspan"]


def test_the_shipped_model_meets_its_targets_on_wingspans_test_films(data, tmp_path):
    means = evaluate_test_films(data, tmp_path, "WS*")
    assert means["refused"] == 0
    assert means["lung_dice"] >= 0.955
    assert means["heart_dice"] >= 0.925
    assert means["clavicle_dice"] >= 0.88
    assert means["surface_mm"] <= 2.2
    assert means["ratio_error"] <= 0.02


def test_a_correction_helps_the_other_landmarks_and_a_blanked_square_costs_little(data, tmp_path):
    means = evaluate_test_films(data, tmp_path, "WS001.*", occlusion=[0.3], corrections=True, overlays=tmp_path)
    # The target of 0.03 is for the mean over all films; a single one loses up to 0.08.
    assert 0 < abs(means["dice_lost_at_0.3"]) < 0.08
    assert means["landmark_refitted_mm"] < means["landmark_before_mm"] > means["landmark_dragged_mm"]
    assert (tmp_path / "overlays_01.png").exists()
