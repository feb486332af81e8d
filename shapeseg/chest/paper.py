"""Keuth and Heinrich's shape regression as published, with the Point Transformer and the displacement head."""

import torch
from torch import Tensor, nn

from shapeseg.chest.backbone import CutResNet
from shapeseg.chest.point_cloud import CLOUD_SIZE, PointTransformer, point_cloud, sample, shared_head
from shapeseg.chest.structures import LANDMARK_COUNT

FEATURES = 64
WIDTH = 128
INITIAL_SHAPES = 5
# The views are 256 pixels, and 2 units, wide.
MAX_DISPLACEMENT = 22 / 128
IMAGENET_MEAN, IMAGENET_DEVIATION = 0.449, 0.226


class PaperRegressor(nn.Module):
    initial_shapes: Tensor

    def __init__(self, jitter_px: float = 3.0, depth: int = 3, neighbours: int = 16) -> None:
        super().__init__()
        self.jitter = jitter_px / 128
        self.backbone = CutResNet(1, (2, 2, 2), dilated=True)
        self.project = nn.Conv2d(256, FEATURES, 1)
        self.embed = nn.Linear(FEATURES + 2, WIDTH)
        self.transformer = PointTransformer(WIDTH, depth, neighbours)
        self.head = shared_head(WIDTH, 2 * WIDTH, 2 * WIDTH, 2)
        self.register_buffer("initial_shapes", torch.zeros(INITIAL_SHAPES, LANDMARK_COUNT, 2))

    def features(self, views: Tensor) -> Tensor:
        """64 × 32 × 32 for each view."""
        return self.project(self.backbone((views - IMAGENET_MEAN) / IMAGENET_DEVIATION)[-1])

    def displacements(self, features: Tensor, initial: Tensor) -> Tensor:
        # Outside training the four neighbours are fixed, so that a film always gives the same curves.
        radius, jitter = (0.0, self.jitter) if self.training else (self.jitter, 0.0)
        cloud = point_cloud(initial, radius, jitter=jitter)
        embedded = self.embed(torch.cat([sample(features, cloud), cloud], dim=3))
        at_landmarks = self.transformer(embedded.flatten(1, 2), cloud.flatten(1, 2))[:, ::CLOUD_SIZE]
        return self.head(at_landmarks).float().tanh() * MAX_DISPLACEMENT

    def forward(self, views: Tensor, pins: Tensor, pinned: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the fits from five initial shapes, and their spread. A pin moves only its own landmark."""
        features = self.features(views)
        starts = [shape.expand(len(views), -1, -1) for shape in self.initial_shapes]
        shapes = torch.stack([start + self.displacements(features, start) for start in starts])
        mean = shapes.mean(dim=0)
        return torch.where(pinned[..., None], pins, mean), (shapes - mean).norm(dim=3).mean(dim=0)
