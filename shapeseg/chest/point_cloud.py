"""The geometric half of the pipeline: features sampled at points, a Point Transformer, and the shared head."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import PointTransformerConv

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
    """The edges of one graph over all B × N points, to each point from the `count` nearest in its own cloud."""
    batch, size, _ = points.shape
    nodes = torch.arange(batch * size, device=points.device).view(batch, size, 1)
    sources = torch.cdist(points, points).topk(count, largest=False).indices + nodes[:, :1]
    return torch.stack([sources.flatten(), nodes.expand_as(sources).flatten()])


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


class PointTransformer(nn.Module):
    """Residual blocks of vector attention among each point's nearest neighbours."""

    def __init__(self, width: int, depth: int, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.blocks = nn.ModuleList(_Block(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor, points: Tensor) -> Tensor:
        edges = nearest_neighbours(points, self.neighbours)
        # Neighbours lie about a tenth apart.
        flat, positions = features.flatten(0, 1), points.flatten(0, 1) * 10
        for block in self.blocks:
            flat = block(flat, positions, edges)
        return self.norm(flat).view(features.shape)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = PointTransformerConv(
            width, width, perceptron(2, width // 4, width), perceptron(width, width // 4, width), add_self_loops=False
        )
        self.mix = nn.Sequential(nn.LayerNorm(width), perceptron(width, width, width))

    def forward(self, features: Tensor, positions: Tensor, edges: Tensor) -> Tensor:
        features = features + self.attention(self.norm(features), positions, edges)
        return features + self.mix(features)
