"""The aorta as a task for the trainer: both networks learn at once, each from its own patches."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.model import PARTS, RENAL, VESSEL, AortaModel, Architecture, Preprocessing
from shapeseg.aorta.plausibility import AnatomyError
from shapeseg.aorta.segment import segment_with
from shapeseg.aorta.unet import UNet
from shapeseg.errors import ShapeSegError
from shapeseg_training.aorta.dataset import Case
from shapeseg_training.aorta.decoys import decoy
from shapeseg_training.aorta.losses import MorphologicalLoss
from shapeseg_training.aorta.overlays import OVERLAID_SCANS, overlays
from shapeseg_training.aorta.patches import Patches, PatchRecipe, make_patches
from shapeseg_training.aorta.source import prepare
from shapeseg_training.metrics import dice

DECOYS, DECOY_SHARE = 40, 0.06
PARTS_WEIGHT, RENAL_WEIGHT = 0.2, 0.35
UNENHANCED_WEIGHT = 1.5
ILIAC_SHARE_OF_SCORE = 0.2


@dataclass(frozen=True)
class Size:
    architecture: Architecture
    outliner_patches: tuple[int, int, int, int]
    """In each step, as (count, slices, rows, columns)."""
    locator_patches: tuple[int, int, int, int]
    validation_sacs: int


SIZES = {
    "large": Size(Architecture(), (9, 48, 128, 128), (6, 48, 96, 96), 36),
    "small": Size(Architecture("unet3d", (16, 24, 48, 64), (16, 32, 48, 64)), (2, 32, 96, 96), (2, 32, 64, 64), 4),
}


@dataclass(frozen=True)
class Recipe:
    size: str
    norm: str = "linf"
    before_sigmoid: bool = False
    sigma_factor: float = 1.0
    start: str | None = None
    """A model file to go on from. Its networks replace the size's."""


class AortaTask:
    def __init__(self, training: list[Case], validation: list[Case], recipe: Recipe, device: torch.device) -> None:
        size = self._size = SIZES[recipe.size]
        start = AortaModel.load(Path(recipe.start)) if recipe.start else AortaModel(size.architecture, Preprocessing())
        if not isinstance(start.outliner, UNet):
            raise ShapeSegError("--from takes one of ShapeSeg's own models, not one trained with --network.")
        self.network, self._outliner = start.to(device), start.outliner
        self._training, self._validation, self._recipe = training, validation, recipe
        self._loss = MorphologicalLoss(recipe.norm, recipe.before_sigmoid)
        pixels = self.network.preprocessing
        self._narrow = PatchRecipe(size.outliner_patches[1:], pixels.outliner_pixel_mm, False, recipe.sigma_factor)
        self._wide = PatchRecipe(size.locator_patches[1:], pixels.locator_pixel_mm, True, recipe.sigma_factor)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            sources = list(
                pool.map(partial(prepare, device=device, sigma_factor=recipe.sigma_factor), training + validation)
            )
        self._sources, self._held_out = sources[: len(training)], sources[len(training) :]
        # More of the longer scans and of those truly without contrast, and less of each scan of a repeated patient.
        scans = [sum(other.patient == case.patient for other in training) for case in training]
        shares = np.array([len(s.vessel_mm) * s.near.spacing_mm[2] for s in self._sources]) / np.sqrt(scans)
        shares *= [1 if case.enhanced else UNENHANCED_WEIGHT for case in training]
        self._shares = shares / shares.sum()

    def describe(self) -> dict[str, Any]:
        scans = {"training_scans": self._training, "validation_scans": self._validation}
        # The file's name alone, as these settings travel with the model.
        start = self._recipe.start and Path(self._recipe.start).name
        return {
            **asdict(self._recipe),
            "start": start,
            **{key: [case.name for case in cases] for key, cases in scans.items()},
        }

    def batch(self, rng: np.random.Generator) -> tuple[Patches, Patches]:
        count = self._size.outliner_patches[0]
        narrow = [self._sources[index] for index in rng.choice(len(self._sources), count, p=self._shares)]
        wide = [
            decoy(int(rng.integers(DECOYS)), self.network.device) if rng.random() < DECOY_SHARE else source
            for source in narrow[: self._size.locator_patches[0]]
        ]
        return make_patches(narrow, self._narrow, rng), make_patches(wide, self._wide, rng)

    def loss(self, batch: tuple[Patches, Patches]) -> torch.Tensor:
        if self._recipe.start and self._recipe.size == "small":
            # Two patches give normalisation statistics far worse than those that the model came with.
            self.network.eval()
        return self._network_loss(self._outliner, batch[0]) + self._network_loss(self.network.locator, batch[1])

    def _predict(self, network: UNet, patches: Patches) -> tuple[torch.Tensor, torch.Tensor, list[torch.Tensor]]:
        outputs, attention = network(self.network.preprocessing.normalise(patches.hu))
        outputs = outputs.float()
        logits = functional.interpolate(outputs[:, VESSEL].contiguous(), scale_factor=2, mode="bilinear")[:, None]
        return logits, outputs, attention

    def _network_loss(self, network: UNet, patches: Patches) -> torch.Tensor:
        logits, outputs, attention = self._predict(network, patches)
        vessel, side = (functional.avg_pool2d(values[:, 0], 2) for values in (patches.vessel, patches.side))
        # Every slice counts alike, however wide the vessel is on it.
        weights = vessel / (vessel.sum(dim=(2, 3), keepdim=True) + 1)
        part = (side > 0.5) * (RIGHT_ILIAC - AORTA) + (side < -0.5) * (LEFT_ILIAC - AORTA)
        parts_error = functional.cross_entropy(outputs[:, PARTS], part, reduction="none")
        renal = patches.renal[:, 0]
        renal_error = (outputs[:, RENAL] - renal.nan_to_num()).abs() * renal.isfinite()
        errors = PARTS_WEIGHT * parts_error + RENAL_WEIGHT * renal_error
        extras = (weights * errors).sum() / (weights.sum() + 1)
        return self._loss(logits, attention, patches.vessel, patches.pseudo_label) + extras

    def validate(self) -> dict[str, float]:
        """Whole scans as users would run them, and the same synthetic sacs each time."""
        aorta, iliacs = [], []
        for case in self._validation:
            labels = self._segment(case)
            aorta.append(dice(labels == AORTA, case.labels == AORTA))
            iliacs += [
                dice(labels == side, case.labels == side) for side in (RIGHT_ILIAC, LEFT_ILIAC) if side in case.labels
            ]
        figures = {"aorta_dice": float(np.mean(aorta)), "sac_dice": self._sac_dice()}
        score = (figures["aorta_dice"] + figures["sac_dice"]) / 2
        if iliacs:
            figures["iliac_dice"] = float(np.mean(iliacs))
            score += ILIAC_SHARE_OF_SCORE * (figures["iliac_dice"] - score)
        return {**figures, "score": score}

    def overlays(self) -> list[Image.Image]:
        return [
            tile
            for case in self._validation[:OVERLAID_SCANS]
            for tile in overlays(case.name, case.scan.voxels, case.labels > 0, self._segment(case) > 0)
        ]

    def _segment(self, case: Case) -> np.ndarray:
        try:
            return segment_with(self.network, case.scan).labels.voxels
        except AnatomyError:
            return np.zeros_like(case.labels)

    def _sac_dice(self) -> float:
        rng, scores = np.random.default_rng(0), []
        torch.manual_seed(0)
        # A large sac overfills a small patch, so a score on those would rise while real scans got no better.
        recipe = PatchRecipe(SIZES["large"].outliner_patches[1:], self._narrow.pixel_mm, False, sac_share=1.0)
        for index in rng.integers(len(self._held_out), size=self._size.validation_sacs):
            patches = make_patches([self._held_out[index]], recipe, rng)
            logits, _, _ = self._predict(self._outliner, patches)
            scores.append(dice(logits > 0, patches.vessel > 0.5))
        return float(np.mean(scores))

    def save(self, path: Path, training: dict[str, Any]) -> None:
        self.network.save(path, training)
