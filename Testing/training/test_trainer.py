import csv
import time
from dataclasses import replace

import pytest
import torch

from shapeseg.errors import ShapeSegError
from shapeseg.model_file import read_tensors, write_tensors
from shapeseg_training.trainer import Schedule, train

SCHEDULE = Schedule(steps=40, learning_rate=0.05, validations=4)


class Line:
    """The smallest real task: a straight line, from both of the trainer's sources of randomness."""

    def __init__(self, *, dies_at=None, scores=(1, 2, 3, 4), step_s=0.0):
        torch.manual_seed(0)
        self.network = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 1))
        self.dies_at, self.scores, self.step_s, self.batches = dies_at, iter(scores), step_s, 0

    def describe(self):
        return {"data": "line"}

    def batch(self, rng):
        self.batches += 1
        if self.batches == self.dies_at:
            raise KeyboardInterrupt
        time.sleep(self.step_s)
        return torch.randn(16, 2) * rng.uniform(0.9, 1.1)

    def loss(self, batch):
        return (self.network(batch)[:, 0] - batch.sum(dim=1)).square().mean()

    def validate(self):
        return {"score": next(self.scores)}

    def save(self, path, training):
        write_tensors(path, self.network.state_dict(), training)


def test_the_loss_falls_and_the_best_weights_are_kept_not_the_last(tmp_path):
    train(Line(scores=(1, 5, 2, 3)), SCHEDULE, tmp_path)
    log = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert [row["step"] for row in log] == ["10", "20", "30", "40"]
    assert float(log[-1]["loss"]) < float(log[0]["loss"]) / 3
    assert read_tensors(tmp_path / "model.safetensors")[1]["validation"]["step"] == 20


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    unbroken, resumed = Line(), Line(scores=(3, 4))
    train(unbroken, SCHEDULE, tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train(Line(dies_at=27), SCHEDULE, tmp_path / "broken")
    train(resumed, SCHEDULE, tmp_path / "broken")
    assert resumed.batches == 20
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)


def test_a_run_stops_at_its_minutes_with_a_model(tmp_path):
    state = train(Line(step_s=0.05), replace(SCHEDULE, steps=10**6, minutes=0.005), tmp_path)
    assert state.step <= 6
    assert (tmp_path / "model.safetensors").exists()


def test_a_run_never_overwrites_another_or_foreign_files(tmp_path):
    train(Line(), SCHEDULE, tmp_path / "run")
    with pytest.raises(ShapeSegError, match="other seed"):
        train(Line(), replace(SCHEDULE, seed=1), tmp_path / "run")
    with pytest.raises(ShapeSegError, match="not empty"):
        train(Line(), SCHEDULE, tmp_path)
