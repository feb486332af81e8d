"""The smallest real task for the trainer."""

import time

import torch
from PIL import Image

from shapeseg.model_file import write_tensors


class Line:
    """A straight line, from both of the trainer's sources of randomness. No step uses `spare`."""

    def __init__(self, *, dies_at=None, scores=(1, 2, 3, 4), step_s=0.0, seed=0):
        torch.manual_seed(seed)
        self.network = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 1))
        self.network.spare = torch.nn.Parameter(torch.randn(3))
        self.dies_at, self.scores, self.step_s, self.batches = dies_at, iter(scores), step_s, []

    def describe(self):
        return {"data": "line"}

    def batch(self, rng):
        if len(self.batches) + 1 == self.dies_at:
            raise KeyboardInterrupt
        time.sleep(self.step_s)
        self.batches.append(torch.randn(16, 2) * rng.uniform(0.9, 1.1))
        return self.batches[-1]

    def loss(self, batch):
        return (self.network(batch)[:, 0] - batch.sum(dim=1)).square().mean()

    def validate(self):
        return {"score": next(self.scores)}

    def overlays(self):
        return [Image.new("RGB", (40, 20), "red"), Image.new("L", (20, 40), 255)]

    def save(self, path, training):
        write_tensors(path, self.network.state_dict(), training)
