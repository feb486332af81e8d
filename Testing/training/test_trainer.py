import csv
import json
from dataclasses import replace

import pytest
import torch
from PIL import Image

from line_task import Line
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import read_tensors
from shapeseg_training import run_folder
from shapeseg_training.optimisers import OPTIMISERS, Position
from shapeseg_training.tables import Column, remembered, write_table
from shapeseg_training.trainer import Schedule, train

SCHEDULE = Schedule(steps=40, learning_rate=0.05, validations=4)


@pytest.fixture
def no_curves(monkeypatch):
    monkeypatch.setattr(run_folder, "find_spec", lambda name: None)


def assert_same_weights(first, second):
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


def test_a_run_leaves_its_log_its_pictures_and_the_best_weights_not_the_last(tmp_path):
    train(Line(scores=(1, 5, 2, 3)), SCHEDULE, tmp_path)
    log = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert [row["step"] for row in log] == ["10", "20", "30", "40"]
    assert float(log[-1]["loss"]) < float(log[0]["loss"]) / 3
    assert 0 < float(log[0]["data_share"]) < 1
    assert read_tensors(tmp_path / "model.safetensors")[1]["validation"]["step"] == 20
    with Image.open(tmp_path / "overlays.png") as sheet, Image.open(tmp_path / "curves.png") as curves:
        assert [sheet.getpixel((x, 200)) for x in (192, 576)] == [(255, 0, 0), (255, 255, 255)]
        assert curves.convert("L").getextrema() == (0, 255)


@pytest.mark.usefixtures("no_curves")
@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, optimiser, capsys):
    # The scores stall, so that a plateau's lower rate must be resumed too.
    unbroken, resumed = Line(scores=(4, 3, 2, 1)), Line(scores=(2, 1))
    schedule = replace(SCHEDULE, optimiser=optimiser, learning_rate=0.01)
    log = train(unbroken, schedule, tmp_path / "unbroken").log
    assert log[-1]["loss"] < log[0]["loss"]
    with pytest.raises(KeyboardInterrupt):
        train(Line(scores=(4, 3), dies_at=27), schedule, tmp_path / "broken")
    train(resumed, schedule, tmp_path / "broken")
    assert len(resumed.batches) == 20
    assert_same_weights(resumed, unbroken)
    assert train(Line(dies_at=1), schedule, tmp_path / "broken").step == 40
    assert capsys.readouterr().err.count("had already finished") == 1


@pytest.mark.usefixtures("no_curves")
@pytest.mark.parametrize("name", ["settings.json", "model.safetensors", "log.csv", "checkpoint.safetensors"])
def test_a_kill_in_the_middle_of_writing_any_file_loses_nothing(tmp_path, monkeypatch, name):
    unbroken, resumed, write = Line(), Line(), type(tmp_path).write_bytes

    def write_half(path, content):
        if not path.name.startswith(name):
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise KeyboardInterrupt

    train(unbroken, SCHEDULE, tmp_path / "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "write_bytes", write_half)
        with pytest.raises(KeyboardInterrupt):
            train(Line(), SCHEDULE, tmp_path / "broken")
    train(resumed, SCHEDULE, tmp_path / "broken")
    assert_same_weights(resumed, unbroken)
    assert not list(tmp_path.glob("broken/*.partial"))


@pytest.mark.usefixtures("no_curves")
def test_a_run_of_the_first_release_resumes_with_its_one_optimiser(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(Line(dies_at=27), SCHEDULE, tmp_path)
    released = {"steps": 40, "learning_rate": 0.05, "minutes": None, "weight_decay": 0.02, "validations": 4, "seed": 0}
    (tmp_path / "settings.json").write_text(json.dumps(released))
    with pytest.raises(ShapeSegError, match="other optimiser"):
        train(Line(), replace(SCHEDULE, optimiser="ma"), tmp_path)
    train(resumed := Line(), SCHEDULE, tmp_path)
    assert len(resumed.batches) == 20


@pytest.mark.usefixtures("no_curves")
@pytest.mark.parametrize(("scores", "best_step"), [((5, 1, 2, 3, 4), 0), ((3, 1, 2, 4, 3), 30)])
def test_fine_tuning_keeps_the_starting_weights_unless_it_beats_them(tmp_path, scores, best_step):
    assert train(Line(scores=scores), SCHEDULE, tmp_path, fine_tuning=True).best["step"] == best_step
    kept = read_tensors(tmp_path / "model.safetensors")[0]["1.weight"]
    assert torch.equal(kept, Line().network[1].weight) == (best_step == 0)


@pytest.mark.usefixtures("no_curves")
def test_a_run_stops_at_its_minutes_with_a_model(tmp_path):
    state = train(Line(step_s=0.05), replace(SCHEDULE, steps=10**6, minutes=0.005), tmp_path)
    assert state.step <= 6
    assert (tmp_path / "model.safetensors").exists()


@pytest.mark.usefixtures("no_curves")
def test_a_run_never_overwrites_another_or_foreign_files(tmp_path):
    train(Line(), SCHEDULE, tmp_path / "run")
    with pytest.raises(ShapeSegError, match="other seed"):
        train(Line(), replace(SCHEDULE, seed=1), tmp_path / "run")
    with pytest.raises(ShapeSegError, match="not empty"):
        train(Line(), SCHEDULE, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    (tmp_path / "run" / "checkpoint.safetensors").write_bytes(b"cut")
    with pytest.raises(ShapeSegError, match="damaged"):
        train(Line(), SCHEDULE, tmp_path / "run")


def test_the_rates_are_those_of_the_papers():
    def factor(name, fraction, scores=()):
        return OPTIMISERS[name].rate_factor(Position(0, 1, fraction, list(scores), validations=500))

    assert factor("ma", 100 / 300) == pytest.approx(1 - 0.001 * 100)
    assert factor("nnunet", 0.5) == pytest.approx(0.5**0.9)
    assert [factor("keuth", 0, [1] + [0] * stale) for stale in (29, 30, 59, 60)] == pytest.approx([1, 0.1, 0.1, 0.01])
    assert factor("keuth", 0, [1, *[0] * 29, 2, *[0] * 29]) == 1


def test_a_table_gives_the_mean_and_spread_of_results_that_are_computed_once(tmp_path):
    folds = [remembered(tmp_path / f"{dice}.json", lambda dice=dice: {"dice": dice}) for dice in (80, 90)]
    assert remembered(tmp_path / "80.json", pytest.fail) == folds[0]
    rows = {"U-Net": folds, "V-Net": [{"dice": 70, "paper": "84.3"}]}
    text = write_table(tmp_path / "table", rows, [Column("dice", "Dice"), Column("paper", "Paper")])
    assert text.splitlines()[2:] == ["| U-Net | 85.0 ± 7.1 |  |", "| V-Net | 70.0 | 84.3 |"]
    assert (tmp_path / "table.csv").read_text().splitlines()[1] == "U-Net,2,85,7.07107,"
