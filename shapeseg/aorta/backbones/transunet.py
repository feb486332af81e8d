"""TransUNet (Chen et al. 2021): a ResNet, a vision transformer on its last level, and a cascaded upsampler."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from shapeseg.aorta.backbones.decoder import Decoder
from shapeseg.aorta.backbones.layers import Encoder, Transformer, convolve, convolve_twice, group_norm

GROUPS = 32


def transunet(
    window: Sequence[int],
    supervision: str,
    *,
    widths: Sequence[int],
    blocks: Sequence[int],
    decoder_widths: Sequence[int],
    transformer: Sequence[int],
) -> nn.Sequential:
    """`widths` are the stem's and each stage's, from half size down. `transformer` is width, depth, heads, hidden."""
    stages = [nn.Sequential(_convolve(1, widths[0], 7, stride=2), nn.ReLU(inplace=True))]
    for index, ((fine, coarse), count) in enumerate(zip(pairwise(widths), blocks, strict=True)):
        # The first stage halves by pooling, as in every ResNet.
        first = [_Bottleneck(fine, coarse, 2)] if index else [nn.MaxPool2d(3, 2, 1), _Bottleneck(fine, coarse, 1)]
        stages.append(nn.Sequential(*first, *(_Bottleneck(coarse, coarse, 1) for _ in range(count - 1))))
    stages[-1].append(nn.Conv2d(widths[-1], transformer[0], 1))
    stages[-1].append(Transformer([side >> len(widths) for side in window], *transformer))
    stages[-1].append(convolve(transformer[0], decoder_widths[-1]))
    skips = [0, *widths[:-1]]
    up = [_Up(coarse, skip, fine) for (fine, coarse), skip in zip(pairwise(decoder_widths), skips, strict=True)]
    return nn.Sequential(Encoder([nn.Identity(), *stages]), Decoder(up, decoder_widths, 2, supervision))


def _convolve(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), group_norm(outputs, GROUPS))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        narrow = outputs // 4
        self.shortcut = _convolve(inputs, outputs, 1, stride) if inputs != outputs or stride > 1 else nn.Identity()
        self.layers = nn.Sequential(
            _convolve(inputs, narrow, 1),
            nn.ReLU(inplace=True),
            _convolve(narrow, narrow, 3, stride),
            nn.ReLU(inplace=True),
            _convolve(narrow, outputs, 1),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (self.layers(features) + self.shortcut(features)).relu()


class _Up(nn.Module):
    def __init__(self, coarse: int, skip: int, fine: int) -> None:
        super().__init__()
        # The full-size level has no skip.
        self.skip_width = skip
        self.merge = convolve_twice(coarse + skip, fine)

    def forward(self, features: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        features = functional.interpolate(features, scale_factor=2, mode="bilinear")
        return self.merge(torch.cat([features, skip], dim=1) if self.skip_width else features)
