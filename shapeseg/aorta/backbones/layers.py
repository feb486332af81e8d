"""Layers that more than one backbone uses."""

from collections.abc import Sequence
from math import prod

import torch
from torch import nn


def convolve(inputs: int, outputs: int, size: int = 3, *, dimensions: int = 2) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU."""
    convolution, norm = {2: (nn.Conv2d, nn.BatchNorm2d), 3: (nn.Conv3d, nn.BatchNorm3d)}[dimensions]
    return nn.Sequential(
        convolution(inputs, outputs, size, padding=size // 2, bias=False), norm(outputs), nn.ReLU(inplace=True)
    )


def convolve_twice(inputs: int, outputs: int, *, dimensions: int = 2) -> nn.Sequential:
    return nn.Sequential(
        convolve(inputs, outputs, dimensions=dimensions), convolve(outputs, outputs, dimensions=dimensions)
    )


def group_norm(channels: int, most_groups: int) -> nn.GroupNorm:
    return nn.GroupNorm(max(1, min(most_groups, channels // 2)), channels)


def halvings(window: Sequence[int], count: int) -> list[tuple[int, int, int]]:
    """The strides from each 3D level to the next. Slices are halved only while there are two or more."""
    return [(2 if window[0] >> level > 1 else 1, 2, 2) for level in range(count)]


class Encoder(nn.ModuleList):
    """Runs its stages in turn, and keeps what each gives."""

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        return [features := stage(features) for stage in self]


class Transformer(nn.Module):
    """Self-attention over the pixels or voxels of a feature map of a fixed shape, with learnt positions."""

    def __init__(self, shape: Sequence[int], width: int, depth: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.02 * torch.randn(prod(shape), width))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, heads, hidden, 0.1, "gelu", batch_first=True, norm_first=True)
                for _ in range(depth)
            ),
            nn.LayerNorm(width),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        tokens = self.layers(features.flatten(2).transpose(1, 2) + self.positions)
        return tokens.transpose(1, 2).unflatten(2, features.shape[2:])
