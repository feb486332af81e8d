import argparse

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from shapeseg import ShapeSegError
from shapeseg.chest.backbone import CutResNet
from shapeseg.chest.film import Film, Pose
from shapeseg.chest.network import load_network
from shapeseg.chest.outlines import fill, masks
from shapeseg.chest.paper import PaperRegressor
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.structures import HEART, LUNGS, OWNER, STRUCTURES
from shapeseg.chest.working_image import working_image
from shapeseg.io.chest_training import export_film
from shapeseg.io.landmark_table import read_landmarks, write_landmarks
from shapeseg_training.chest import commands, framing
from shapeseg_training.chest.dataset import read_cases
from shapeseg_training.chest.draws import Draws
from shapeseg_training.chest.examples import labelled_examples
from shapeseg_training.chest.losses import Outlines
from shapeseg_training.chest.mask_fitting import fit_to_mask
from shapeseg_training.chest.scores import surface_distance
from shapeseg_training.chest.shape_statistics import read_shapes
from shapeseg_training.metrics import dice
from shapeseg_training.trainer import Schedule, train

FILM, TRUTH = chest_phantom()


def save_mask(folder, structure, name, mask):
    (folder / "masks" / structure).mkdir(parents=True, exist_ok=True)
    Image.fromarray(mask).save(folder / "masks" / structure / f"{name}.png")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three exported phantoms; one with only a mask of its heart; one unlabelled; random weights for ImageNet's."""
    folder = tmp_path_factory.mktemp("films")
    for seed in range(3):
        export_film(folder, *chest_phantom(seed), Pose())
    for name in ("masked", "bare"):
        Image.fromarray(FILM.pixels).save(folder / "images" / f"{name}.png")
    save_mask(folder, "heart", "masked", masks(TRUTH, FILM.pixels.shape)["heart"])
    save_file(CutResNet(3, (2, 2, 2)).state_dict(), folder / "resnet.safetensors")
    return folder


def make_task(folder, *options):
    parser = argparse.ArgumentParser()
    commands.add_training_options(parser)
    arguments = parser.parse_args(["--batch-size=1", f"--imagenet={folder / 'resnet.safetensors'}", *options])
    arguments.data = folder
    torch.manual_seed(0)
    return commands.make_task(arguments, torch.device("cpu"))


@pytest.mark.parametrize("preset", ["cascade", "paper"])
def test_the_loss_falls_and_the_model_loads(folder, tmp_path, preset):
    task = make_task(folder, f"--preset={preset}")
    batch = task.batch(np.random.default_rng(0))
    task.batch = lambda rng: batch
    state = train(task, Schedule(steps=8, learning_rate=1e-3, validations=2), tmp_path)
    assert state.log[-1]["loss"] < state.log[0]["loss"]
    assert load_network(tmp_path / "model.safetensors").architecture == {"preset": preset}


def test_relabelling_changes_only_what_had_no_label(folder):
    task = make_task(folder, "--relabel-every=1")
    known, before = task.network.weights > 0, task.network.landmarks.clone()
    with torch.no_grad():
        for _ in range(2):
            task.batch(np.random.default_rng(0))
    assert torch.equal(task.network.landmarks[known], before[known])
    assert (task.network.landmarks[~known] != before[~known]).all()
    assert task.network.weights[known].min() == 1 > task.network.weights[~known].max()


def test_the_papers_network_has_its_features_and_its_reach():
    network = PaperRegressor().eval()
    torch.nn.init.constant_(network.head[-1].bias, 99)
    with torch.no_grad():
        features = network.features(torch.rand(1, 1, 256, 256))
        assert features.shape == (1, 64, 32, 32)
        assert network.displacements(features, torch.rand(1, 166, 2)).max() * 128 == pytest.approx(22)


def test_the_papers_loss_smooths_along_each_outline_and_not_between_them():
    start, weights = torch.zeros(1, 166, 2), torch.ones(1, 166)
    rigid = torch.tensor(OWNER).float()[None, :, None].repeat(1, 1, 2)
    assert Outlines().displacement_loss(start, rigid, start + rigid, weights) == 0
    spike = start.clone()
    spike[0, HEART.span.start, 0] = 1
    assert Outlines().displacement_loss(start, spike, start, weights) == pytest.approx((0.8 + 0.2 * 2) / 166)


def test_landmarks_stay_on_their_anatomy_when_a_film_is_bent_and_framed():
    torch.manual_seed(0)
    lungs = sum(fill(TRUTH[lung.span], FILM.pixels.shape) for lung in STRUCTURES[:2])
    landmarks = torch.tensor((TRUTH + 0.5) / 256 - 1).float().repeat(6, 1, 1)
    frames = framing.close_frames(Draws(6, torch.device("cpu")))
    views = framing.frame(torch.tensor(lungs).float().repeat(6, 1, 1, 1), landmarks, frames)
    drawn = Outlines().coverage(views.landmarks, 256)[:, :2].sum(dim=1)
    for picture, outline in zip(views.pictures[:, 0], drawn, strict=True):
        assert dice(picture.numpy() > 0.5, outline.numpy() > 0.5) > 0.99


def test_masks_of_scr_outlines_give_back_their_landmarks(data):
    misses_px = []
    for shape in read_shapes(data / "chest/scr_shapes.csv")[::50] / 2:
        for structure in STRUCTURES:
            truth = shape[structure.span]
            fitted = fit_to_mask(structure, fill(truth, (512, 512)))
            assert surface_distance(fitted, truth) < 0.4
            misses_px.extend(np.linalg.norm(fitted - truth, axis=1))
    assert np.mean(misses_px) < 4


def test_the_scores_reproduce_the_papers_row_for_the_mean_shape(data):
    shapes = read_shapes(data / "chest/scr_shapes.csv") / 4
    mean, found = shapes[:160].mean(axis=0), []
    for structure in STRUCTURES:
        pairs = [(mean[structure.span], shape[structure.span]) for shape in shapes[160:]]
        overlaps = [dice(fill(a, (256, 256)), fill(b, (256, 256))) for a, b in pairs]
        found.append([100 * np.mean(overlaps), 1.4 * np.mean([surface_distance(a, b) for a, b in pairs])])
    by_organ = [np.mean(found[:2], axis=0), found[2], np.mean(found[3:], axis=0)]
    assert np.array(by_organ) == pytest.approx(np.array([[82.1, 10.5], [77.2, 13.0], [37.8, 7.6]]), abs=0.3)


def test_a_turned_negative_is_exported_upright_and_only_once(tmp_path):
    stored, pose = Film(np.rot90(4095 - FILM.pixels[:, :500], -1)), Pose(1, negative=True)
    stored_px = np.column_stack([511 - TRUTH[:, 1], TRUTH[:, 0]])
    for shift in (3, 0):
        export_film(tmp_path, stored, stored_px + shift, pose)
    (case,) = read_cases(tmp_path, lambda case: case)
    assert case.given_px == pytest.approx(TRUTH, abs=1e-3)
    assert np.corrcoef(case.film.pixels.ravel(), FILM.pixels[:, :500].ravel())[0, 1] > 0.9999


def test_a_mask_overrules_landmarks_and_a_stored_negative_is_righted(tmp_path):
    for folder in ("images", "landmarks"):
        (tmp_path / folder).mkdir()
    for name in "ab":
        Image.fromarray(4095 - FILM.pixels).save(tmp_path / "images" / f"{name}.png")
        write_landmarks(tmp_path / "landmarks" / f"{name}.csv", TRUTH + 6)
        save_mask(tmp_path, "heart", name, masks(TRUTH, FILM.pixels.shape)["heart"])
    (example,), _ = labelled_examples(tmp_path, 0.1)
    working = working_image(FILM.pixels)
    found_px = working.to_film(example.landmarks)
    assert surface_distance(found_px[HEART.span], TRUTH[HEART.span]) < 0.3
    assert found_px[LUNGS] == pytest.approx(TRUTH[LUNGS] + 6, abs=0.01)
    assert np.abs(example.values - working.values).max() < 0.01


def test_a_table_from_a_spreadsheet_reads_the_same(tmp_path):
    path = tmp_path / "film.csv"
    write_landmarks(path, TRUTH)
    path.write_text(path.read_text().replace(",", ";").replace(".", ",").upper() + ";;\n", encoding="utf-8-sig")
    assert read_landmarks(path) == pytest.approx(TRUTH, abs=1e-3)


def test_swapped_sides_and_turned_films_are_not_trained_on(tmp_path):
    export_film(tmp_path, FILM, TRUTH, Pose(1))
    Image.fromarray(FILM.pixels).save(tmp_path / "images/swapped.png")
    lungs = masks(TRUTH, FILM.pixels.shape)
    save_mask(tmp_path, "left_lung", "swapped", lungs["right_lung"])
    save_mask(tmp_path, "right_lung", "swapped", lungs["left_lung"])
    with pytest.raises(ShapeSegError) as refusal:
        make_task(tmp_path)
    assert str(refusal.value).count("sides are the patient's") == 2


def test_every_faulty_file_is_named_at_once(tmp_path):
    for folder in ("images", "landmarks"):
        (tmp_path / folder).mkdir()
    for name in ("few", "empty", "small"):
        Image.fromarray(FILM.pixels).save(tmp_path / "images" / f"{name}.png")
    (tmp_path / "landmarks/few.csv").write_text("structure,x,y\nheart,1,2\n")
    write_landmarks(tmp_path / "landmarks/orphan.csv", TRUTH)
    save_mask(tmp_path, "heart", "empty", np.zeros((512, 512), bool))
    save_mask(tmp_path, "heart", "small", np.eye(256, dtype=bool))
    with pytest.raises(ShapeSegError) as refusal:
        read_cases(tmp_path, lambda case: case)
    for fault in ("1 landmarks for heart", "orphan.csv: there is no image", "blank", "another size"):
        assert fault in str(refusal.value)
