"""The aorta model: a locator for the whole scan, an outliner for the vessel, and how a CT is shown to them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from shapeseg.aorta.paper import Design, PaperNetwork
from shapeseg.aorta.unet import ConvNorm, UNet
from shapeseg.model_file import load_model, save_model

# Both networks' output channels: is this vessel, which part (aorta, right, left), and how far above the renals.
VESSEL, PARTS, RENAL = 0, slice(1, 4), 4
OUTPUTS = 5
RENAL_REACH_MM = 60.0  # the RENAL channel is the height above the lowest renal ostium in this unit, clipped to ±1


@dataclass(frozen=True)
class Architecture:
    name: str = "unet3d"
    locator_widths: tuple[int, ...] = (16, 32, 64, 96)
    outliner_widths: tuple[int, ...] = (24, 48, 80, 112)
    paper: dict[str, Any] | None = None
    """The `Design` of one of Ma et al.'s networks, which then takes the outliner's place."""


@dataclass(frozen=True)
class Preprocessing:
    """Each network reads pixels of the given size on slices twice as far apart."""

    window_hu: tuple[float, float] = (-125.0, 275.0)
    centre_hu: float = 30.0
    scale_hu: float = 120.0
    locator_pixel_mm: float = 3.0
    outliner_pixel_mm: float = 1.0

    def normalise(self, hu: torch.Tensor) -> torch.Tensor:
        return (hu.clamp(*self.window_hu) - self.centre_hu) / self.scale_hu


class AortaModel(nn.Module):
    def __init__(self, architecture: Architecture, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.architecture, self.preprocessing = architecture, preprocessing
        self.locator = UNet(architecture.locator_widths, OUTPUTS)
        paper = architecture.paper
        self.outliner = PaperNetwork(Design(**paper)) if paper else UNet(architecture.outliner_widths, OUTPUTS)

    @property
    def device(self) -> torch.device:
        return self.locator.head.weight.device

    def save(self, path: Path, training: dict[str, Any]) -> None:
        architecture, preprocessing = asdict(self.architecture), asdict(self.preprocessing)
        save_model(path, self, kind="aorta", architecture=architecture, preprocessing=preprocessing, training=training)

    @classmethod
    def load(cls, path: Path) -> "AortaModel":
        return load_model(
            path,
            kind="aorta",
            build=lambda header: cls(Architecture(**header["architecture"]), Preprocessing(**header["preprocessing"])),
        )

    def folded(self) -> "AortaModel":
        """Folds the normalisation layers into the convolutions. That is faster, and the end of training."""
        for layer in [module for module in self.modules() if isinstance(module, ConvNorm)]:
            layer.fold()
        return self
