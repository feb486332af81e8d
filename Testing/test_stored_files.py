"""Result folders and models that release 0.2.0 stored. Every later version must open them whole."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from shapeseg import measure_aorta
from shapeseg.aorta.model import AortaModel
from shapeseg.aorta.paper import PaperNetwork
from shapeseg.chest.film import Pose
from shapeseg.chest.measurements import measure
from shapeseg.chest.outlines import fill
from shapeseg.chest.structures import STRUCTURES
from shapeseg.cli import main
from shapeseg.io.itk import read_image, view_pixels
from shapeseg.io.landmark_table import read_landmarks
from shapeseg.io.mask import read_mask
from shapeseg_training.chest.methods import load_method

RELEASED_AORTA_CHANNELS = 5
# Measuring may improve, so a stored value need only come back nearly.
TOLERANCES = {"max_diameter_mm": 0.5, "neck_diameter_mm": 0.5, "neck_length_mm": 3, "right_iliac_max_diameter_mm": 1}


def unpacked(name, factory):
    folder = factory.mktemp(name)
    with tarfile.open(Path(__file__).parent / f"stored/0.2.0/{name}.tar.xz") as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return unpacked("results", tmp_path_factory)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return unpacked("models", tmp_path_factory)


@pytest.fixture(scope="module")
def recorded(models):
    return {name: np.array(values) for name, values in read(models / "outputs.json").items()}


def read(path):
    return json.loads(path.read_bytes())


def shapeseg(*words):
    assert main([str(word) for word in words]) == 0


def test_two_aorta_results_are_compared_with_their_dates_renal_points_and_warnings(results, tmp_path):
    shapeseg("compare", results / "earlier", results / "later", "-o", tmp_path)
    found, stored = read(tmp_path / "growth.json"), read(results / "growth/growth.json")
    assert stored.keys() <= found.keys()
    for key in ("earlier_max_diameter_mm", "later_max_diameter_mm", "diameter_growth_mm_per_year"):
        assert found[key] == pytest.approx(stored[key], abs=0.5)
    for key in ("earlier_volume_ml", "later_volume_ml", "stretch_length_mm"):
        assert found[key] == pytest.approx(stored[key], rel=0.03)
    assert {*stored["warnings"]} <= {*found["warnings"]}


def test_an_aorta_result_is_measured_again(results):
    stored = read(results / "later/measurements.json")
    found = measure_aorta(results / "later/aorta.seg.nrrd", renal_ras=[stored[f"renal_{axis}_mm"] for axis in "ras"])
    assert {key for key in stored if not key.endswith(("_note", "_version"))} <= found.keys()
    for key, tolerance in TOLERANCES.items():
        assert found[key] == pytest.approx(stored[key], abs=tolerance)


def test_a_chest_result_gives_its_own_masks_and_measurements_again(results):
    landmarks, stored = read_landmarks(results / "chest/landmarks.csv"), read(results / "chest/measurements.json")
    layers = view_pixels(read_image(results / "chest/chest.seg.nrrd"))[0]
    for layer, part in enumerate(STRUCTURES):
        assert np.count_nonzero(fill(landmarks[part.span], layers.shape[:2]) != (layers[..., layer] > 0)) < 5
    values = measure(landmarks, Pose(), pixel_mm=(0.75, 0.75), view=stored["view"]).values
    sizes = {key: value for key, value in stored.items() if isinstance(value, float)}
    assert len(sizes) == 13
    assert {key: values[key] for key in sizes} == pytest.approx(sizes, rel=1e-3)


@pytest.mark.parametrize("network", ["", "-unet", "-attention-unet", "-transunet", "-vnet", "-transbts"])
@torch.no_grad()
def test_an_aorta_model_computes_what_it_did(models, recorded, network):
    model = AortaModel.load(models / f"aorta{network}.safetensors")
    image = torch.tensor(recorded["aorta-input"].tolist())
    for name, part in (("locator", model.locator), ("outliner", model.outliner)):
        outputs = part.sweep(image)[None] if isinstance(part, PaperNetwork) else part(image[None, None])[0][0]
        expected = recorded[f"aorta{network}-{name}"]
        assert np.ptp(expected) > 0.05
        np.testing.assert_allclose(
            outputs[:RELEASED_AORTA_CHANNELS].tolist(), expected, atol=1e-4 * (1 + np.ptp(expected))
        )


def test_an_aorta_model_outlines_the_scan_that_it_has_learnt(models, recorded, tmp_path):
    shapeseg("aorta", models / "scan.nrrd", "--model", models / "aorta.safetensors", "-o", tmp_path)
    voxels = np.bincount(read_mask(tmp_path / "aorta.seg.nrrd").voxels.ravel())[1:]
    assert np.count_nonzero(voxels) == 3
    assert voxels.sum() == pytest.approx(recorded["aorta-voxels"].sum(), rel=0.1)
    found = read(tmp_path / "measurements.json")
    assert found["max_diameter_mm"] == pytest.approx(55, abs=2)
    assert found["renal_s_mm"] == pytest.approx(recorded["aorta-renal_ras"][2], abs=2)


@pytest.mark.parametrize("network", ["cascade", "transformer-displacement", "pointnet-heatmap", "transformer-shape"])
def test_a_chest_model_gives_the_landmarks_that_it_did(models, recorded, tmp_path, network):
    shapeseg("chest", models / "film.png", "--model", models / f"chest-{network}.safetensors", "-o", tmp_path)
    assert read_landmarks(tmp_path / "landmarks.csv") == pytest.approx(recorded[f"chest-{network}-landmarks"], abs=0.01)
    uncertainty_px = read(tmp_path / "measurements.json")["landmark_uncertainty_px"]
    assert uncertainty_px == pytest.approx(recorded[f"chest-{network}-uncertainty"], abs=0.01)


@pytest.mark.parametrize("network", ["lr-aspp", "nnunet"])
def test_a_baseline_gives_the_masks_that_it_did(models, recorded, network):
    method = load_method(models / f"baseline-{network}.safetensors", torch.device("cpu"))
    with Image.open(models / "film.png") as film:
        (found,) = method(np.asarray(film))
    assert [mask.sum() for mask in found.masks.values()] == pytest.approx(recorded[f"baseline-{network}-pixels"], abs=9)
