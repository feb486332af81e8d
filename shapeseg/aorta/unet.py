"""A small 3D U-Net with morphological attention in its decoder."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from shapeseg.aorta.attention import MorphologicalAttention

# Such a CPU convolves about twice as fast in bfloat16, and any other slower. torch before 2.5 can't tell.
CPU_HAS_BFLOAT16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


class ConvNorm(nn.Sequential):
    def __init__(self, convolution: nn.Conv3d) -> None:
        super().__init__(convolution, nn.BatchNorm3d(convolution.out_channels))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if len(self) == 1 or self.training:
            return super().forward(features)
        # With fixed statistics, scaling the kernel gives the same values and gradients for far less work.
        convolution, norm = cast(tuple[nn.Conv3d, Any], self)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        kernel, bias = convolution.weight * scale[:, None, None, None, None], norm.bias - scale * norm.running_mean
        return functional.conv3d(features, kernel, bias, convolution.stride, convolution.padding)

    def fold(self) -> None:
        self[0] = fuse_conv_bn_eval(self[0], self[1])  # type: ignore[type-var, arg-type]
        del self[1]


def _convolve(inputs: int, outputs: int, *, size: int = 3, stride: int = 1) -> ConvNorm:
    return ConvNorm(nn.Conv3d(inputs, outputs, size, stride, padding=size // 2, bias=False))


class Residual(nn.Module):
    def __init__(self, channels: int, convolutions: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_convolve(channels, channels) for _ in range(convolutions))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            features = layer(features).add_(features).relu_()
        return features


class UNet(nn.Module):
    """Takes (N, 1, Z, Y, X) with slices twice as far apart as pixels, and answers on cubic voxels, (Z, Y/2, X/2).

    A vessel's outline is smooth, so interpolating these logits places it as well as a full-size level would.
    """

    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.size_multiple = 2 ** (len(widths) - 1)
        self.stem = _convolve(8, widths[0])
        self.down = nn.ModuleList(_convolve(fine, coarse, stride=2) for fine, coarse in pairwise(widths))
        self.encode = nn.ModuleList(Residual(width, 2 if width == widths[-1] else 1) for width in widths)
        self.attend = nn.ModuleList(MorphologicalAttention(width, dimensions=3) for width in widths[1:])
        self.up = nn.ModuleList(_convolve(coarse, fine, size=1) for fine, coarse in pairwise(widths))
        self.decode = nn.ModuleList(Residual(width, 2) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], outputs, kernel_size=1)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The output, and the attention logits of the levels below it, finest first."""
        features = self.encode[0](self.stem(_stack_pixels(image)).relu_())
        skips = []
        for level, down in enumerate(self.down, start=1):
            skips.append(features)
            features = self.encode[level](down(features).relu_())
        attention: list[torch.Tensor] = []
        for level, skip in reversed(list(enumerate(skips))):
            features, logits = self.attend[level](features)
            attention.insert(0, logits)
            features = self.decode[level](_add_doubled(skip, self.up[level](features)))
        return self.head(features), attention

    def quickly(self, image: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The same, but in bfloat16 on a CPU that has it. The output is float32."""
        with torch.autocast("cpu", torch.bfloat16, enabled=CPU_HAS_BFLOAT16):
            outputs, attention = self(image)
        return outputs.float(), attention


def _stack_pixels(image: torch.Tensor) -> torch.Tensor:
    """Each 2 × 2 block of pixels becomes channels, once as it is and once in a narrow soft-tissue window."""
    pixels = functional.pixel_unshuffle(image.transpose(1, 2), 2).transpose(1, 2)
    return torch.cat([pixels, (3 * pixels).tanh()], dim=1).contiguous(memory_format=torch.channels_last_3d)


def _add_doubled(skip: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
    """Nearest-neighbour upsampling as a broadcast, which keeps the layout and precision and needs no copy."""
    n, c, z, y, x = coarse.shape
    blocks = skip.movedim(1, -1).reshape(n, z, 2, y, 2, x, 2, c)
    total = blocks + coarse.movedim(1, -1).reshape(n, z, 1, y, 1, x, 1, c)
    return total.view(n, 2 * z, 2 * y, 2 * x, c).movedim(-1, 1)
