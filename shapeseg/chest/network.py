"""A chest model: the survey, and a regressor that is shown the part of the film it was trained on."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.cascade import Cascade
from shapeseg.chest.paper import PaperRegressor
from shapeseg.chest.structures import LANDMARK_COUNT
from shapeseg.chest.survey import Survey
from shapeseg.model_file import load_model

VIEW_SIZE = 256
PRESETS = {"cascade": Cascade, "paper": PaperRegressor}
# The cascade's fits to two views, this many times the size of the lungs, are averaged.
VIEW_MARGINS = (1.19, 1.31)


class ChestNetwork(nn.Module):
    def __init__(self, preset: str, **settings: Any) -> None:
        super().__init__()
        self.architecture = {"preset": preset, **settings}
        self.survey = Survey()
        self.regressor = PRESETS[preset](**settings)

    def locate(
        self, films: Tensor, boxes: Tensor, pins: Tensor | None = None, pinned: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Landmarks on B upright working images with B × 4 lung boxes, and their expected errors along x and y."""
        if pins is None or pinned is None:
            pins = films.new_zeros(len(films), LANDMARK_COUNT, 2)
            pinned = pins[..., 0].bool()
        if isinstance(self.regressor, Cascade):
            centres = boxes[:, None, :2].repeat(len(VIEW_MARGINS), 1, 1)
            halves = torch.cat([boxes[:, None, 2:].clamp_min(0.1) * margin for margin in VIEW_MARGINS])
        else:
            centres, halves = torch.zeros_like(boxes[:, None, :2]), torch.ones_like(boxes[:, None, 2:])
        copies = len(centres) // len(films)
        grids = centres[:, None] + halves[:, None] * view_grid(films.device)
        views = functional.grid_sample(films[:, None].repeat(copies, 1, 1, 1), grids, align_corners=False)
        shapes, errors = self.regressor(views, (pins.repeat(copies, 1, 1) - centres) / halves, pinned.repeat(copies, 1))
        landmarks, errors = centres + halves * shapes, halves * errors[..., None]
        return landmarks.unflatten(0, (copies, -1)).mean(dim=0), errors.unflatten(0, (copies, -1)).mean(dim=0)


def view_grid(device: torch.device) -> Tensor:
    """The (x, y) of each pixel's centre in a view."""
    steps = torch.linspace(1 / VIEW_SIZE - 1, 1 - 1 / VIEW_SIZE, VIEW_SIZE, device=device)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2)


def load_network(path: Path) -> ChestNetwork:
    return load_model(path, kind="chest", build=lambda header: ChestNetwork(**header["architecture"]))
