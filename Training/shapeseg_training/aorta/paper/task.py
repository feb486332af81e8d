"""One of Ma et al.'s networks as a task for the trainer."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from shapeseg.aorta.model import AortaModel
from shapeseg.aorta.paper import PaperNetwork, resize
from shapeseg.model_file import shipped_model
from shapeseg.tensors import to_array
from shapeseg_training.aorta.dataset import Case
from shapeseg_training.aorta.losses import DeepSupervisionLoss, MorphologicalLoss, dice_and_cross_entropy
from shapeseg_training.aorta.overlays import OVERLAID_SCANS, overlays
from shapeseg_training.aorta.paper.regions import Region, cut_region, draw_batch, ellipses_only
from shapeseg_training.aorta.paper.scales import SCALES
from shapeseg_training.metrics import dice


@dataclass(frozen=True)
class Variant:
    network: str
    supervision: str = "ma"
    norm: str = "linf"
    before_sigmoid: bool = False
    sigma_factor: float = 1.0
    ellipses: int | None = None
    """Learn from the ellipses on this many slices of each scan, and from no mask."""


class PaperTask:
    def __init__(
        self, training: list[Case], validation: list[Case], variant: Variant, scale: str, device: torch.device
    ) -> None:
        self._variant, self._scale, self._device = variant, scale, device
        self.network = PaperNetwork(SCALES[scale].design(variant.network, variant.supervision)).to(device)
        self._training, self._validation = (
            [self.region(ellipses_only(case, variant.ellipses) if variant.ellipses else case) for case in cases]
            for cases in (training, validation)
        )
        images = torch.cat([region.centre()[:, 0] for region in self._training])
        self.network.deviation, self.network.mean = torch.std_mean(images)
        attention_loss = MorphologicalLoss(variant.norm, variant.before_sigmoid)
        self._loss = DeepSupervisionLoss() if variant.supervision == "ds" else attention_loss

    def region(self, case: Case) -> Region:
        return cut_region(case, SCALES[self._scale], self._variant.sigma_factor, self._device)

    def describe(self) -> dict[str, Any]:
        return {
            **asdict(self._variant),
            "scale": self._scale,
            "training_scans": [region.case.name for region in self._training],
            "validation_scans": [region.case.name for region in self._validation],
        }

    def batch(self, rng: np.random.Generator) -> torch.Tensor:
        return draw_batch(self._training, self.network.design.window, SCALES[self._scale].any_way_up, rng)

    def loss(self, batch: torch.Tensor) -> torch.Tensor:
        image, vessel, pseudo_label = batch
        logits, sides = self.network(image)
        return self._loss(logits, sides, vessel, pseudo_label)

    def validate(self) -> dict[str, float]:
        """The validation loss is the output's term alone, so that it means the same under every supervision."""
        losses, scores = [], []
        for region in self._validation:
            image, vessel, _ = region.centre().unbind(1)
            logits = self.network.sweep(image)
            losses.append(dice_and_cross_entropy(logits[None], vessel[None]).item())
            scores.append(dice(logits > 0, vessel > 0.5))
        return {"validation_loss": float(np.mean(losses)), "score": float(np.mean(scores))}

    def overlays(self) -> list[Image.Image]:
        tiles = []
        for region in self._validation[:OVERLAID_SCANS]:
            image = to_array(resize(region.centre()[:, 0], *region.truth.shape[1:]))
            tiles += overlays(region.case.name, image, region.truth, segment_region(self.network, region))
        return tiles

    def save(self, path: Path, training: dict[str, Any]) -> None:
        """With the shipped locator, which stands in for the paper's hand-cut region, so that the file runs alone."""
        shipped = AortaModel.load(shipped_model("aorta"))
        shipped.architecture = replace(
            shipped.architecture, name="paper", outliner_widths=(), paper=asdict(self.network.design)
        )
        shipped.outliner = self.network
        shipped.save(path, training)


@torch.no_grad()
def segment_region(network: PaperNetwork, region: Region) -> np.ndarray:
    """The network's own answer at 1 mm, with no piece dropped or filled."""
    return to_array(resize(network.sweep(region.centre()[:, 0]), *region.truth.shape[1:])) > 0
