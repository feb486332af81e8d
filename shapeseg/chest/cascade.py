"""The shipped regressor: it places the shape on the film, then moves it on ever finer features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.backbone import CutResNet, convolution, standardise
from shapeseg.chest.point_cloud import CLOUD_SIZE, PointNetwork, point_cloud, sample, shared_head
from shapeseg.chest.shape_model import shape_model
from shapeseg.chest.structures import LANDMARK_COUNT, OWNER
from shapeseg.tensors import to_tensor

CONTEXT = 112
# At strides 16, 8, 4 and 2. The stages sample the last three.
PYRAMID = (96, 64, 48, 16)
# Lengths are in half views.
RADII = (0.06, 0.03, 0.015)
PIN_REACH = 0.12
USUAL_MARGIN, USUAL_SPREAD = 1.25, 0.2
TYPICAL_ERROR = 0.01
# The network learns its errors on films that it knows. On validation films they are this much larger.
UNSEEN_ERROR_FACTOR = 1.5


class Cascade(nn.Module):
    same_structure: Tensor
    usual_shape: Tensor

    def __init__(self, width: int = 80, depth: int = 2, neighbours: int = 9) -> None:
        super().__init__()
        self.backbone = CutResNet(2, (2, 2, 1))
        self.context = _Context(256)
        self.pyramid = nn.ModuleList(
            _Merge(*channels) for channels in zip((CONTEXT, *PYRAMID[:-1]), (256, 128, 64, 64), PYRAMID, strict=True)
        )
        self.heatmaps = nn.Conv2d(PYRAMID[1], LANDMARK_COUNT, 1)
        self.identities = nn.Parameter(torch.randn(LANDMARK_COUNT, width) / 2)
        self.stages = nn.ModuleList(
            _Stage(channels, radius, width, depth, neighbours)
            for channels, radius in zip(PYRAMID[1:], RADII, strict=True)
        )
        self.error_head = shared_head(width, width, 1)
        self.register_buffer("usual_shape", to_tensor(shape_model().mean.astype("f4")) / USUAL_MARGIN)
        self.register_buffer("same_structure", to_tensor((OWNER[:, None] == OWNER).astype("f4")), persistent=False)

    def features(self, views: Tensor) -> list[Tensor]:
        """At strides 8, 4 and 2."""
        levels = self.backbone(standardise(views))
        merged = [self.context(levels[-1])]
        for merge, level in zip(self.pyramid, reversed(levels), strict=True):
            merged.append(merge(merged[-1], level))
        return merged[2:]

    def place(self, features: Tensor) -> Tensor:
        """Each landmark at the centre of mass of its own heatmap, which leans towards where it usually lies."""
        steps = torch.linspace(-1, 1, features.shape[3], device=features.device)
        along_x, along_y = ((steps - self.usual_shape[..., None]) / USUAL_SPREAD).square().unbind(dim=1)
        logits = self.heatmaps(features).float() - (along_x[:, None] + along_y[..., None]) / 2
        heatmaps = logits.flatten(2).softmax(dim=2).unflatten(2, features.shape[2:])
        return torch.stack([(heatmaps.sum(dim=axis) * steps).sum(dim=2) for axis in (2, 3)], dim=2)

    def refine(
        self, features: list[Tensor], shape: Tensor, pins: Tensor, pinned: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """The shape after each stage, and each landmark's expected distance from the true outline."""
        pull, influence = self._pull(shape, pins, pinned)
        hints = torch.cat([pull * 20, influence, pinned[..., None].float()], dim=2)
        shapes = [torch.where(pinned[..., None], pins, shape + pull)]
        state = self.identities.expand(len(shape), -1, -1)
        for stage, level in zip(self.stages, features, strict=True):
            moved, state = stage(level, shapes[-1].detach(), state, hints)
            shapes.append(torch.where(pinned[..., None], pins, moved))
        return shapes[1:], TYPICAL_ERROR * self.error_head(state)[..., 0].float().clamp(-3, 4).exp()

    def forward(self, views: Tensor, pins: Tensor, pinned: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(views)
        shapes, errors = self.refine(features, self.place(features[0]), pins, pinned)
        return shapes[-1], errors * UNSEEN_ERROR_FACTOR

    def _pull(self, shape: Tensor, pins: Tensor, pinned: Tensor) -> tuple[Tensor, Tensor]:
        """A first guess at how each landmark follows the pins near it, and how near they are, from 0 to 1."""
        nearness = (-torch.cdist(shape, shape) / PIN_REACH).exp() * self.same_structure * pinned[:, None]
        shares = nearness**4 / (nearness**4).sum(dim=2, keepdim=True).clamp_min(1e-12)
        influence = nearness.amax(dim=2, keepdim=True)
        return influence * (shares[..., None] * (pins - shape)[:, None]).sum(dim=2), influence


class _Context(nn.Module):
    """Self-attention over the whole view at stride 32, so that a hidden part is inferred from the rest."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.reduce = convolution(inputs, CONTEXT, 1)
        self.positions = nn.Parameter(torch.randn(64, CONTEXT) / 2)
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(CONTEXT, 7, 2 * CONTEXT, 0, batch_first=True, norm_first=True) for _ in "12")
        )

    def forward(self, features: Tensor) -> Tensor:
        cells = functional.avg_pool2d(self.reduce(features), 2)
        return self.layers(cells.flatten(2).mT + self.positions).mT.reshape(cells.shape)


class _Merge(nn.Module):
    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse, outputs, 1)
        self.fine = convolution(fine, outputs, 1)
        self.blend = convolution(outputs, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.blend(self.fine(fine) + functional.interpolate(self.coarse(coarse), scale_factor=2))


class _Stage(nn.Module):
    """The paper's pipeline, with a landmark's five samples joined in one node: a fifth of the graph."""

    def __init__(self, channels: int, radius: float, width: int, depth: int, neighbours: int) -> None:
        super().__init__()
        self.radius = radius
        self.embed = nn.Linear(CLOUD_SIZE * channels + 6, width)
        self.transformer = PointNetwork(width, depth, neighbours)
        self.head = shared_head(width, width, width, 2)

    def forward(self, features: Tensor, shape: Tensor, state: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        cloud = point_cloud(shape, self.radius, jitter=self.radius / 10 if self.training else 0.0)
        inputs = torch.cat([sample(features, cloud).flatten(2), shape, hints], dim=2)
        state = self.transformer(state + self.embed(inputs), shape)
        return shape + self.radius * self.head(state).float(), state
