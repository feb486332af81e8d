"""One of Ma et al.'s networks, and how it takes the outliner's place."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from shapeseg.aorta.backbones.transbts import transbts
from shapeseg.aorta.backbones.transunet import transunet
from shapeseg.aorta.backbones.unet import unet
from shapeseg.aorta.backbones.vnet import vnet

BACKBONES: dict[str, Callable[..., nn.Module]] = {
    "unet": unet,
    "attention-unet": partial(unet, gates=True),
    "transunet": transunet,
    "vnet": vnet,
    "transbts": transbts,
}
VOXELS_AT_ONCE = 2**19


@dataclass(frozen=True)
class Design:
    backbone: str
    supervision: str
    window: tuple[int, ...]
    """What the network sees at once: (rows, columns), or (slices, rows, columns) for a 3D one."""
    pixel_mm: float
    layers: dict[str, Any]
    """The backbone's own settings."""


class PaperNetwork(nn.Module):
    """Marks the vessel and no more. Which part of it a voxel belongs to is left to the locator."""

    size_multiple = 1
    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.backbone = BACKBONES[design.backbone](design.window, design.supervision, **design.layers)
        # Of the training regions.
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.ones(()))
        layout = torch.channels_last if len(design.window) == 2 else torch.channels_last_3d
        self.to(memory_format=layout)  # type: ignore[call-overload]

    def forward(self, windows: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """From (N, 1, *window) to logits of that shape, and those of the supervised levels, finest first."""
        return self.backbone((windows - self.mean) / self.deviation)

    def sweep(self, image: torch.Tensor) -> torch.Tensor:
        """Logits for a (Z, Y, X) image of any size with the network's pixels, from windows that overlap by half."""
        window = np.array([1, *self.design.window][-3:])
        missing = np.maximum(window - image.shape, 0)
        before = missing // 2
        padded = functional.pad(image[None], np.c_[before, missing - before][::-1].ravel().tolist(), mode="replicate")[
            0
        ]
        starts = [
            np.unique(np.r_[: size - side : max(1, side // 2), size - side])
            for size, side in zip(padded.shape, window, strict=True)
        ]
        boxes = [tuple(map(slice, start, start + window)) for start in product(*starts)]
        slices, rows, columns = (
            torch.hann_window(side + 2, False, device=image.device)[1:-1] for side in window.tolist()
        )
        fade = slices[:, None, None] * rows[:, None] * columns
        logits, total = torch.zeros_like(padded), torch.zeros_like(padded)
        count = max(1, VOXELS_AT_ONCE // prod(self.design.window))
        for first in range(0, len(boxes), count):
            chosen = boxes[first : first + count]
            answers, _ = self(torch.stack([padded[box] for box in chosen]).view(-1, 1, *self.design.window))
            for box, answer in zip(chosen, answers, strict=True):
                logits[box] += fade * answer.reshape(fade.shape)
                total[box] += fade
        return (logits / total)[tuple(map(slice, before, before + image.shape))]

    def outline(self, image: torch.Tensor, pixel_mm: float) -> torch.Tensor:
        """As the outliner answers: one channel of logits on pixels twice as wide as the (Z, Y, X) image's."""
        rows, columns = image.shape[1:]
        scale = pixel_mm / self.design.pixel_mm
        logits = self.sweep(resize(image, round(rows * scale), round(columns * scale)))
        return resize(logits, rows // 2, columns // 2)[None]


def resize(slices: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    return functional.interpolate(slices[None], (rows, columns), mode="bilinear", antialias=True)[0]
