"""Random numbers drawn on the device, one set for each picture of a batch."""

import math

import torch
from torch import Tensor
from torch.nn import functional


class Draws:
    """Each method returns pictures × `shape`, by default pictures × 1 × 1 × 1."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(self.count, *(shape or (1, 1, 1)), device=self.device).uniform_(low, high)

    def factor(self, low: float, high: float, *shape: int) -> Tensor:
        """Uniform in the logarithm."""
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, deviation: float, *shape: int) -> Tensor:
        return torch.empty(self.count, *(shape or (1, 1, 1)), device=self.device).normal_(0, deviation)

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def field(self, cells: int, size: int, channels: int = 1) -> Tensor:
        """Smooth noise of about unit deviation, `size` pixels a side."""
        knots = self.normal(1, channels, cells, cells)
        # Bicubic interpolation is slow at full size.
        smooth = functional.interpolate(knots, size=min(size, 4 * cells), mode="bicubic", align_corners=True)
        return functional.interpolate(smooth, size=size, mode="bilinear", align_corners=True)
