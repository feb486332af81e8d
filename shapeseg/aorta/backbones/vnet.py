"""V-Net (Milletari et al. 2016): residual stages of 3D convolutions, joined by strided ones."""

from collections.abc import Sequence

import torch
from torch import nn

from shapeseg.aorta.backbones.decoder import Decoder
from shapeseg.aorta.backbones.layers import Encoder, halvings


def vnet(
    window: Sequence[int], supervision: str, *, widths: Sequence[int], depths: Sequence[int], kernel: int
) -> nn.Sequential:
    """`depths` counts each level's convolutions."""
    stages: list[nn.Module] = [_Residual(1, widths[0], depths[0], kernel)]
    up = []
    for level, stride in enumerate(halvings(window, len(widths) - 1)):
        fine, coarse = widths[level : level + 2]
        halve = _activated(nn.Conv3d(fine, coarse, stride, stride, bias=False))
        stages.append(nn.Sequential(halve, _Residual(coarse, coarse, depths[level + 1], kernel)))
        up.append(_Up(coarse, fine, stride, depths[level], kernel))
    return nn.Sequential(Encoder(stages), Decoder(up, widths, 3, supervision))


def _activated(convolution: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm3d(convolution.out_channels), nn.PReLU())


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int, kernel: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(
                _activated(nn.Conv3d(width, outputs, kernel, padding=kernel // 2, bias=False))
                for width in [inputs] + [outputs] * (depth - 1)
            )
        )

    def forward(self, features: torch.Tensor, *skips: torch.Tensor) -> torch.Tensor:
        return self.layers(torch.cat([features, *skips], dim=1) if skips else features) + features


class _Up(nn.Module):
    def __init__(self, coarse: int, fine: int, stride: tuple[int, int, int], depth: int, kernel: int) -> None:
        super().__init__()
        self.enlarge = _activated(nn.ConvTranspose3d(coarse, fine, stride, stride, bias=False))
        self.merge = _Residual(2 * fine, fine, depth, kernel)

    def forward(self, features: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return self.merge(self.enlarge(features), skip)
