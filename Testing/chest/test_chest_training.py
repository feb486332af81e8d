import argparse
import re
from dataclasses import replace
from unittest.mock import DEFAULT, Mock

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
from shapeseg.chest.paper import HEADS
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.structures import HEART, LUNGS, STRUCTURES
from shapeseg.chest.working_image import working_image
from shapeseg.io.chest_training import export_film
from shapeseg.io.landmark_table import read_landmarks, write_landmarks
from shapeseg.model_file import read_tensors, shipped_model
from shapeseg_training.chest import commands, framing
from shapeseg_training.chest.dataset import read_cases
from shapeseg_training.chest.draws import Draws
from shapeseg_training.chest.examples import labelled_examples
from shapeseg_training.chest.losses import Outlines
from shapeseg_training.chest.mask_fitting import fit_to_mask
from shapeseg_training.chest.methods import load_method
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
    start = [] if "--from" in options else [f"--imagenet={folder / 'resnet.safetensors'}"]
    arguments = parser.parse_args(["--batch-size=1", *start, *options])
    arguments.data = folder
    torch.manual_seed(0)
    return commands.make_task(arguments, torch.device("cpu"))


PAPER = [f"--preset paper --scale small {more}" for more in ("--points pointnet", *(f"--head {h}" for h in HEADS))]


@pytest.mark.parametrize("options", ["", *PAPER, "--preset lr-aspp --scale small", "--preset nnunet --scale small"])
def test_the_loss_falls_and_the_model_outlines_a_film(folder, tmp_path, options):
    task = make_task(folder, "--validation-fraction=0", *options.split())
    libraries = {type(module).__module__.partition(".")[0] for module in task.network.modules()}
    assert ("torch_geometric" in libraries) == ("paper" in options)
    batch = task.batch(np.random.default_rng(0))
    task.batch, task.overlays = lambda rng: batch, list
    before = task.loss(batch).item()
    train(task, Schedule(steps=3, learning_rate=3e-4, validations=1), tmp_path)
    task.network.train()
    assert task.loss(batch).item() < before
    fits = load_method(tmp_path / "model.safetensors", torch.device("cpu"))(FILM.pixels[:, :500])
    assert len(fits) == (5 if "paper" in options else 1)
    assert {mask.shape for fit in fits for mask in fit.masks.values()} == {(512, 500)}


def test_fine_tuning_resumes_exactly_and_keeps_what_a_few_films_would_spoil(folder, tmp_path):
    schedule = replace(commands.FINE_TUNING, steps=2, validations=2)
    unbroken, broken, resumed = (make_task(folder, "--from", str(shipped_model("chest"))) for _ in range(3))
    resumed.overlays = list
    train(unbroken, schedule, tmp_path / "unbroken")
    broken.batch = Mock(wraps=broken.batch, side_effect=[DEFAULT, KeyboardInterrupt])
    with pytest.raises(KeyboardInterrupt):
        train(broken, schedule, tmp_path / "broken")
    train(resumed, schedule, tmp_path / "broken")
    start, end = load_network(shipped_model("chest")).state_dict(), unbroken.network.model.state_dict()
    assert all(torch.equal(tensor, end[name]) for name, tensor in resumed.network.model.state_dict().items())
    changed = [name for name in start if not torch.equal(start[name], end[name])]
    assert (tmp_path / "unbroken/overlays.png").exists()
    assert "regressor.backbone.conv1.weight" in changed
    assert not [name for name in changed if re.search("survey|running|error_head", name)]


def test_a_second_round_holds_out_no_film_that_the_first_has_learnt(folder, tmp_path):
    make_task(folder, "--from", str(shipped_model("chest"))).save(tmp_path / "first", {})
    learnt = read_tensors(tmp_path / "first")[1]["training"]["film_checksums"]
    training, (held_out,) = labelled_examples(folder, 0)
    assert sorted(learnt) == sorted(example.checksum for example in training if example.known.any())
    _, (other,) = labelled_examples(folder, 0, learnt=[held_out.checksum])
    assert other.checksum != held_out.checksum


def test_fine_tuning_teaches_the_survey_a_scanner_that_it_refuses(tmp_path):
    for seed in range(2):
        film, truth = chest_phantom(seed)
        export_film(tmp_path, Film(film.pixels + 4000 * np.sin(np.indices((512, 512))[0] / 2.5)), truth, Pose())
    task = make_task(tmp_path, "--from", str(shipped_model("chest")))
    assert task.describe()["train_survey"]
    with torch.no_grad():
        task.network.eval()
        assert task.validate()["refused"] == 1


def test_a_paper_model_takes_the_shipped_survey_unless_it_is_given_pictures_to_refuse(folder):
    shipped = load_network(shipped_model("chest")).survey.head[-1].weight
    kept, taught = (
        make_task(folder, "--preset=paper", *more) for more in ([], ["--not-chests", str(folder / "images")])
    )
    assert torch.equal(kept.network.model.survey.head[-1].weight, shipped)
    shapes, survey = taught.batch(np.random.default_rng(0))
    assert shapes.views.shape == (1, 1, 256, 256)
    assert survey.truth.chest.tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("options", ["--head heatmap", "--preset nnunet --relabel-every 5", "--from x --scale small"])
def test_an_option_that_would_do_nothing_is_refused(folder, options):
    with pytest.raises(ShapeSegError, match="can't be used with"):
        make_task(folder, *options.split())


def test_relabelling_changes_only_what_had_no_label(folder):
    task = make_task(folder, "--relabel-every=1")
    known, before = task.network.weights > 0, task.network.landmarks.clone()
    with torch.no_grad():
        for _ in range(2):
            task.batch(np.random.default_rng(0))
    assert torch.equal(task.network.landmarks[known], before[known])
    assert (task.network.landmarks[~known] != before[~known]).all()
    assert task.network.weights[known].min() == 1 > task.network.weights[~known].max()


def test_landmarks_stay_on_their_anatomy_when_a_film_is_bent_and_framed():
    torch.manual_seed(0)
    lungs = sum(fill(TRUTH[lung.span], FILM.pixels.shape) for lung in STRUCTURES[:2])
    landmarks = torch.tensor(((TRUTH + 0.5) / 256 - 1).tolist()).float().repeat(6, 1, 1)
    frames = framing.close_frames(Draws(6, torch.device("cpu")))
    views = framing.frame(torch.tensor(lungs.tolist()).float().repeat(6, 1, 1, 1), landmarks, frames)
    drawn = Outlines().coverage(views.landmarks, 256)[:, :2].sum(dim=1)
    for picture, outline in zip(views.pictures[:, 0], drawn, strict=True):
        assert dice(picture > 0.5, outline > 0.5) > 0.99


def test_masks_of_scr_outlines_give_back_their_landmarks(data):
    misses_px = []
    for shape in read_shapes(data / "chest/scr_shapes.csv")[::50] / 2:
        for structure in STRUCTURES:
            truth = shape[structure.span]
            fitted = fit_to_mask(structure, fill(truth, (512, 512)))
            assert surface_distance(fitted, truth) < 0.4
            misses_px.extend(np.linalg.norm(fitted - truth, axis=1))
    assert np.mean(misses_px) < 4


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


def test_ids_still_match_after_a_spreadsheet(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("0012", "CaseA"):
        Image.fromarray(FILM.pixels).save(tmp_path / "images" / f"{name}.png")
    (tmp_path / "films.csv").write_text("ID;Patient;Pixel_mm_estimate\n12;p;0,5\ncasea;q;0,7\n", encoding="utf-8-sig")
    assert read_cases(tmp_path, lambda case: (case.patient, case.number("pixel_mm_estimate"))) == [
        ("p", 0.5),
        ("q", 0.7),
    ]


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
    for name in ("few", "empty", "small", "none"):
        Image.fromarray(FILM.pixels).save(tmp_path / "images" / f"{name}.png")
    (tmp_path / "landmarks/few.csv").write_text("structure,x,y\nheart,1,2\n")
    (tmp_path / "landmarks/none.csv").write_text("structure,x,y\n")
    write_landmarks(tmp_path / "landmarks/orphan.csv", TRUTH)
    save_mask(tmp_path, "heart", "empty", np.zeros((512, 512), bool))
    save_mask(tmp_path, "heart", "small", np.eye(256, dtype=bool))
    with pytest.raises(ShapeSegError) as refusal:
        read_cases(tmp_path, lambda case: case)
    for fault in ("1 landmarks for heart", "orphan.csv: there is no image", "blank", "another size", "is empty"):
        assert fault in str(refusal.value)
