"""The geometric half of the pipeline: features sampled at points, a network on their graph, and the shared head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.point_layers import PointNetConv, PointTransformerConv

CLOUD_SIZE = 5


def sample(features: Tensor, points: Tensor) -> Tensor:
    """Bilinear samples of B × C × H × W at B × N × M × 2 points in -1..1, as B × N × M × C."""
    return functional.grid_sample(features, points, align_corners=False).permute(0, 2, 3, 1)


def point_cloud(landmarks: Tensor, radius: float, *, jitter: float) -> Tensor:
    """B × L × 5 × 2: each landmark, then four neighbours on a cross of that `radius`, moved at random by `jitter`."""
    axes = torch.eye(2, device=landmarks.device) * radius
    neighbours = landmarks[:, :, None] + torch.cat([axes, -axes])
    if jitter:
        neighbours = neighbours + jitter * torch.randn_like(neighbours)
    return torch.cat([landmarks[:, :, None], neighbours], dim=2)


def nearest_neighbours(points: Tensor, count: int) -> Tensor:
    """B × N × count: the points nearest to each in its own cloud, numbered through all B × N."""
    batch, size, _ = points.shape
    firsts = torch.arange(batch, device=points.device)[:, None, None] * size
    return torch.cdist(points, points).topk(count, largest=False).indices + firsts


def perceptron(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index in range(len(widths) - 1):
        layers += [nn.Linear(widths[index], widths[index + 1]), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def shared_head(*widths: int) -> nn.Sequential:
    """A perceptron whose output starts at zero, so that an untrained network leaves the shape where it is."""
    head = perceptron(*widths)
    for parameter in head[-1].parameters():
        nn.init.zeros_(parameter)
    return head


def _point_transformer(width: int) -> nn.Module:
    return PointTransformerConv(width, perceptron(2, width // 4, width), perceptron(width, width // 4, width))


def _pointnet(width: int) -> nn.Module:
    return PointNetConv(perceptron(width + 2, width // 2, width))


POINT_LAYERS = {"transformer": _point_transformer, "pointnet": _pointnet}


class PointNetwork(nn.Module):
    """Residual blocks that each gather from a point's nearest neighbours."""

    def __init__(self, width: int, depth: int, neighbours: int, layer: str = "transformer") -> None:
        super().__init__()
        self.neighbours = neighbours
        self.blocks = nn.ModuleList(_Block(width, layer) for _ in range(depth))
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor, points: Tensor, every: int = 1) -> Tensor:
        """New features for one point in `every`; the last block skips the others."""
        neighbours = nearest_neighbours(points, self.neighbours).flatten(0, 1)
        # Neighbours lie about a tenth apart.
        flat, positions = features.flatten(0, 1), points.flatten(0, 1) * 10
        for block in self.blocks:
            flat = block(flat, positions, neighbours, every if block is self.blocks[-1] else 1)
        return self.norm(flat).unflatten(0, (len(features), -1))


class _Block(nn.Module):
    def __init__(self, width: int, layer: str) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = POINT_LAYERS[layer](width)
        self.mix = nn.Sequential(nn.LayerNorm(width), perceptron(width, width, width))

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor, every: int) -> Tensor:
        normed = self.norm(features)
        gathered = self.attention((normed, normed[::every]), (positions, positions[::every]), neighbours[::every])
        features = features[::every] + gathered
        return features + self.mix(features)
