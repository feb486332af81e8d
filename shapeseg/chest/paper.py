"""Keuth and Heinrich's shape regression as published: either point network, with any of the three heads."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.backbone import CutResNet
from shapeseg.chest.point_cloud import CLOUD_SIZE, PointNetwork, point_cloud, sample, shared_head
from shapeseg.chest.structures import LANDMARK_COUNT

FEATURES = 64
WIDTH = 128
INITIAL_SHAPES = 5
HEADS = ("displacement", "heatmap", "shape")
# The paper's views are 256 pixels, and 2 units, wide.
MAX_DISPLACEMENT = 22 / 128
HEATMAP_SIDE = 11
# Makes two offsets weigh about as much as 64 features.
OFFSET_GAIN = 20
IMAGENET_MEAN, IMAGENET_DEVIATION = 0.449, 0.226


class PaperEncoder(nn.Module):
    def __init__(self, view_px: int) -> None:
        super().__init__()
        self.view_px = view_px
        self.backbone = CutResNet(1, (2, 2, 2), dilated=True)
        self.project = nn.Conv2d(256, FEATURES, 1)

    def features(self, views: Tensor) -> Tensor:
        """64 channels at an eighth of `view_px`."""
        views = functional.avg_pool2d(views, views.shape[3] // self.view_px)
        return self.project(self.backbone((views - IMAGENET_MEAN) / IMAGENET_DEVIATION)[-1])


class PaperRegressor(PaperEncoder):
    """The "shape" head blends the training shapes, of which there are `shapes`.

    With `identities`, a point is told which landmark it is and how far it lies from that landmark's usual place. The
    paper's network has to work both out from its coordinates, which takes longer than a short run lasts.
    """

    initial_shapes: Tensor
    training_shapes: Tensor
    usual_shape: Tensor
    grid: Tensor

    def __init__(
        self,
        jitter_px: float = 3.0,
        depth: int = 3,
        neighbours: int = 16,
        points: str = "transformer",
        head: str = "displacement",
        shapes: int = 0,
        view_px: int = 256,
        identities: bool = False,
    ) -> None:
        super().__init__(view_px)
        self.jitter, self.head_name = jitter_px / 128, head
        self.embed = nn.Linear(FEATURES + 2, WIDTH)
        self.identities = nn.Parameter(torch.randn(LANDMARK_COUNT, 1, WIDTH) / 2) if identities else None
        self.transformer = PointNetwork(WIDTH, depth, neighbours, points)
        outputs = {"displacement": 2, "heatmap": HEATMAP_SIDE**2, "shape": shapes}[head]
        self.head = shared_head(WIDTH, 2 * WIDTH, 2 * WIDTH, outputs)
        self.register_buffer("initial_shapes", torch.zeros(INITIAL_SHAPES, LANDMARK_COUNT, 2))
        self.register_buffer("training_shapes", torch.zeros(shapes, LANDMARK_COUNT, 2), persistent=head == "shape")
        self.register_buffer("usual_shape", torch.zeros(LANDMARK_COUNT, 2), persistent=identities)
        steps = torch.linspace(-MAX_DISPLACEMENT, MAX_DISPLACEMENT, HEATMAP_SIDE)
        self.register_buffer("grid", torch.cartesian_prod(steps, steps), persistent=False)

    def displacements(self, features: Tensor, initial: Tensor) -> Tensor:
        # Outside training the four neighbours are fixed, so that a film always gives the same curves.
        radius, jitter = (0.0, self.jitter) if self.training else (self.jitter, 0.0)
        cloud = point_cloud(initial, radius, jitter=jitter)
        places = cloud if self.identities is None else OFFSET_GAIN * (cloud - self.usual_shape[:, None])
        embedded = self.embed(torch.cat([sample(features, cloud), places], dim=3))
        if self.identities is not None:
            embedded = embedded + self.identities
        outputs = self.head(self.transformer(embedded.flatten(1, 2), cloud.flatten(1, 2), CLOUD_SIZE)).float()
        # Sums, since mixed precision would round the coordinates in a matrix product.
        if self.head_name == "heatmap":
            return (outputs.softmax(dim=2)[..., None] * self.grid).sum(dim=2)
        if self.head_name == "shape":
            return (outputs.mean(dim=1).softmax(dim=1)[..., None, None] * self.training_shapes).sum(dim=1) - initial
        return outputs.tanh() * MAX_DISPLACEMENT

    def fits(self, views: Tensor) -> Tensor:
        """5 × B × 166 × 2: one from each initial shape."""
        features = self.features(views)
        starts = [shape.expand(len(views), -1, -1) for shape in self.initial_shapes]
        return torch.stack([start + self.displacements(features, start) for start in starts])

    def forward(self, views: Tensor, pins: Tensor, pinned: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the fits, and their spread. A pin moves only its own landmark."""
        shapes = self.fits(views)
        mean = shapes.mean(dim=0)
        return torch.where(pinned[..., None], pins, mean), (shapes - mean).norm(dim=3).mean(dim=0)
