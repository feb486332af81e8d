"""The aorta model: a locator for the whole scan, an outliner, a network for the ostia, and how they see a CT."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from shapeseg.aorta.calibration import Calibration
from shapeseg.aorta.labels import OSTIA
from shapeseg.aorta.paper import Design, PaperNetwork
from shapeseg.aorta.unet import ConvNorm, UNet
from shapeseg.model_file import load_model, save_model

# The locator's and the outliner's output channels: is this vessel, which part (aorta, right, left), how far above the
# renals, is it an external iliac, and is it the ascending aorta.
VESSEL, PARTS, RENAL, EXTERNAL, ASCENDING = 0, slice(1, 4), 4, 5, 6
OUTPUTS = 7
# The third network has a heatmap for each of the OSTIA, and then one for the renal level.
LEVEL = len(OSTIA)
OSTIA_WINDOW = (48, 80, 80)
RENAL_REACH_MM = 60.0  # the RENAL channel is the height above the lowest renal ostium in this unit, clipped to ±1


@dataclass(frozen=True)
class Architecture:
    name: str = "unet3d"
    locator_widths: tuple[int, ...] = (16, 32, 64, 96)
    outliner_widths: tuple[int, ...] = (24, 48, 80, 112)
    paper: dict[str, Any] | None = None
    """The `Design` of one of Ma et al.'s networks, which then takes the outliner's place."""
    outputs: int = OUTPUTS
    ostia_widths: tuple[int, ...] = ()
    """Empty for a model that has no network for the ostia."""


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
        self.calibration = Calibration()
        self.locator = UNet(architecture.locator_widths, architecture.outputs)
        paper = architecture.paper
        self.outliner = (
            PaperNetwork(Design(**paper)) if paper else UNet(architecture.outliner_widths, architecture.outputs)
        )
        self.ostia = UNet(architecture.ostia_widths, LEVEL + 1) if architecture.ostia_widths else None

    @property
    def knows_anatomy(self) -> bool:
        return self.architecture.outputs > ASCENDING

    @property
    def device(self) -> torch.device:
        return self.locator.head.weight.device

    def save(self, path: Path, training: dict[str, Any]) -> None:
        settings = {name: asdict(getattr(self, name)) for name in ("architecture", "preprocessing", "calibration")}
        save_model(path, self, kind="aorta", training=training, **settings)

    @classmethod
    def load(cls, path: Path) -> "AortaModel":
        def build(header: dict[str, Any]) -> "AortaModel":
            # Files of format 1 don't count their outputs.
            architecture = Architecture(**{"outputs": EXTERNAL, **header["architecture"]})
            model = cls(architecture, Preprocessing(**header["preprocessing"]))
            model.calibration = Calibration(**header.get("calibration", {}))
            return model

        return load_model(path, kind="aorta", build=build)

    def folded(self) -> "AortaModel":
        """Folds the normalisation layers into the convolutions. That is faster, and the end of training."""
        for layer in [module for module in self.modules() if isinstance(module, ConvNorm)]:
            layer.fold()
        return self
