"""TransBTS (Wang et al. 2021): a 3D residual encoder, a transformer on its last level, and a 3D decoder."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from shapeseg.aorta.backbones.decoder import Decoder
from shapeseg.aorta.backbones.layers import Encoder, Transformer, convolve, convolve_twice, group_norm, halvings

GROUPS = 8


def transbts(
    window: Sequence[int],
    supervision: str,
    *,
    widths: Sequence[int],
    blocks: Sequence[int],
    transformer: Sequence[int],
) -> nn.Sequential:
    """`blocks` counts each level's residual blocks. `transformer` is width, depth, heads, hidden."""
    strides = halvings(window, len(widths) - 1)
    stages = [
        nn.Sequential(
            nn.Conv3d(fine, coarse, 3, stride, padding=1),
            *(_Residual(_preactivated(coarse), _preactivated(coarse)) for _ in range(count)),
        )
        for (fine, coarse), stride, count in zip(pairwise([1, *widths]), [(1, 1, 1), *strides], blocks, strict=True)
    ]
    bottom = widths[-1]
    stages[-1] += nn.Sequential(
        nn.BatchNorm3d(bottom),
        nn.ReLU(inplace=True),
        nn.Conv3d(bottom, transformer[0], 3, padding=1),
        Transformer([max(1, side >> len(strides)) for side in window], *transformer),
        convolve_twice(transformer[0], bottom, dimensions=3),
        _Residual(convolve_twice(bottom, bottom, dimensions=3)),
    )
    up = [_Up(coarse, fine, stride) for (fine, coarse), stride in zip(pairwise(widths), strides, strict=True)]
    return nn.Sequential(Encoder(stages), Decoder(up, widths, 3, supervision))


def _preactivated(width: int) -> nn.Sequential:
    return nn.Sequential(group_norm(width, GROUPS), nn.ReLU(inplace=True), nn.Conv3d(width, width, 3, padding=1))


class _Residual(nn.Sequential):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return super().forward(features) + features


class _Up(nn.Module):
    def __init__(self, coarse: int, fine: int, stride: tuple[int, int, int]) -> None:
        super().__init__()
        self.enlarge = nn.Sequential(nn.Conv3d(coarse, fine, 1), nn.ConvTranspose3d(fine, fine, stride, stride))
        self.merge = nn.Sequential(
            nn.Conv3d(2 * fine, fine, 1), _Residual(*(convolve(fine, fine, dimensions=3) for _ in range(2)))
        )

    def forward(self, features: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return self.merge(torch.cat([self.enlarge(features), skip], dim=1))
