"""U-Net (Ronneberger et al. 2015) and Attention U-Net (Oktay et al. 2018), in 2D."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from shapeseg.aorta.backbones.decoder import Decoder
from shapeseg.aorta.backbones.layers import Encoder, convolve_twice


def unet(window: Sequence[int], supervision: str, *, widths: Sequence[int], gates: bool = False) -> nn.Sequential:
    down = [nn.Sequential(nn.MaxPool2d(2), convolve_twice(fine, coarse)) for fine, coarse in pairwise(widths)]
    up = [_Up(coarse, fine, gates) for fine, coarse in pairwise(widths)]
    return nn.Sequential(Encoder([convolve_twice(1, widths[0]), *down]), Decoder(up, widths, 2, supervision))


class _Up(nn.Module):
    def __init__(self, coarse: int, fine: int, gated: bool) -> None:
        super().__init__()
        self.gate = _Gate(coarse, fine) if gated else None
        self.enlarge = nn.ConvTranspose2d(coarse, fine, 2, stride=2)
        self.merge = convolve_twice(2 * fine, fine)

    def forward(self, features: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        skip = self.gate(features, skip) if self.gate else skip
        return self.merge(torch.cat([self.enlarge(features), skip], dim=1))


class _Gate(nn.Module):
    """Additive attention on the coarser grid, which says what of the skip gets through."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(coarse, fine, 1)
        self.key = nn.Conv2d(fine, fine, 2, stride=2, bias=False)
        self.score = nn.Conv2d(fine, 1, 1)

    def forward(self, features: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        weights = self.score((self.query(features) + self.key(skip)).relu()).sigmoid()
        return skip * functional.interpolate(weights, scale_factor=2, mode="bilinear")
