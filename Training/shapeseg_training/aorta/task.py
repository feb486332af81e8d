"""The aorta as a task for the trainer: its networks learn side by side, each from its own patches."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from shapeseg.aorta.model import EXTERNAL, LEVEL, OSTIA_WINDOW, OUTPUTS, VESSEL, AortaModel, Architecture, Preprocessing
from shapeseg.aorta.plausibility import AnatomyError
from shapeseg.aorta.segment import segment_with
from shapeseg.aorta.unet import UNet
from shapeseg.errors import ShapeSegError
from shapeseg_training.aorta import validation
from shapeseg_training.aorta.anatomy_losses import RENAL_WEIGHT, naming_loss, ostia_loss
from shapeseg_training.aorta.dataset import Case, labelled_part
from shapeseg_training.aorta.decoys import decoy
from shapeseg_training.aorta.losses import MorphologicalLoss
from shapeseg_training.aorta.mining import with_mistakes
from shapeseg_training.aorta.overlays import OVERLAID_SCANS, overlays
from shapeseg_training.aorta.patches import Patches, PatchRecipe, make_patches
from shapeseg_training.aorta.scenes import Scene, Scenes, iliac_scene, sac_scene
from shapeseg_training.aorta.source import Source, prepare
from shapeseg_training.metrics import dice

NETWORKS = ("locator", "outliner", "ostia")
DECOYS, DECOY_SHARE = 40, 0.04
OSTIA_WEIGHT = 0.1
UNTAUGHT_LOGIT, UNTAUGHT_HEAT = -3.0, -9.0
Batch = dict[str, tuple[list[Scene], Patches]]


@dataclass(frozen=True)
class Size:
    architecture: Architecture
    patches: dict[str, tuple[int, int, int, int]]
    """For each network, in each step, as (count, slices, rows, columns)."""
    validation_patches: int


SIZES = {
    "large": Size(
        Architecture(), {"outliner": (9, 48, 128, 128), "locator": (6, 48, 96, 96), "ostia": (4, *OSTIA_WINDOW)}, 36
    ),
    "small": Size(
        Architecture("unet3d", (16, 24, 48, 64), (16, 32, 48, 64)),
        {"outliner": (2, 32, 96, 96), "locator": (2, 32, 80, 80), "ostia": (1, *OSTIA_WINDOW)},
        6,
    ),
}


@dataclass(frozen=True)
class Recipe:
    size: str
    norm: str = "linf"
    before_sigmoid: bool = False
    sigma_factor: float = 1.0
    start: str | None = None
    """A model file to go on from. Its networks replace the size's."""
    only: tuple[str, ...] = NETWORKS
    """The networks that learn."""


class AortaTask:
    def __init__(self, training: list[Case], validation: list[Case], recipe: Recipe, device: torch.device) -> None:
        size = self._size = SIZES[recipe.size]
        start = AortaModel.load(Path(recipe.start)) if recipe.start else AortaModel(size.architecture, Preprocessing())
        if not isinstance(start.outliner, UNet):
            raise ShapeSegError("--from takes one of ShapeSeg's own models, not one trained with --network.")
        # Without marked ostia, that network would only forget them.
        marked = any(case.ostia_ras for case in training)
        self._learners = [name for name in NETWORKS if name in recipe.only and (marked or name != "ostia")]
        if not self._learners:
            raise ShapeSegError("The ostia can't be learnt, as ostia.csv marks none in the training scans.")
        if self._learners == ["ostia"] and all(case.renal_z_mm is None for case in validation):
            raise ShapeSegError(
                "--only ostia needs a validation patient with a renal_z_mm; name one with --validation."
            )
        # A model that is never shown an external iliac must learn to stop at the common one's end.
        taught = "outliner" in self._learners and any(case.has_external_iliacs for case in training)
        anatomy = taught or bool(recipe.start and start.knows_anatomy)
        self.network = _fitted(start, OUTPUTS if anatomy else EXTERNAL, "ostia" in self._learners).to(device).eval()
        if anatomy:
            training, validation = ([labelled_part(case) for case in cases] for cases in (training, validation))
        for name, network in self.network.named_children():
            network.requires_grad_(name in self._learners)
        self._training, self._validation, self._recipe = training, validation, recipe
        self._loss = MorphologicalLoss(recipe.norm, recipe.before_sigmoid)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            sources = list(
                pool.map(partial(prepare, device=device, sigma_factor=recipe.sigma_factor), training + validation)
            )
        sources, self._held_out = sources[: len(training)], sources[len(training) :]
        if recipe.start and self._learners != ["ostia"]:
            sources = [with_mistakes(source, self.network) for source in sources]
        self._scenes = Scenes(training, sources)

    def describe(self) -> dict[str, Any]:
        scans = {"training_scans": self._training, "validation_scans": self._validation}
        # The file's name alone, as these settings travel with the model.
        start = self._recipe.start and Path(self._recipe.start).name
        return {
            **asdict(self._recipe),
            "start": start,
            **{key: [case.name for case in cases] for key, cases in scans.items()},
        }

    def batch(self, rng: np.random.Generator) -> Batch:
        batch = {}
        for name in self._learners:
            count, *shape = self._size.patches[name]
            scenes = [self._scene(name, rng) for _ in range(count)]
            batch[name] = scenes, make_patches(scenes, self._patch_recipe(name, tuple(shape)), rng)
        return batch

    def _scene(self, name: str, rng: np.random.Generator) -> Scene:
        if name == "ostia":
            return self._scenes.renal(rng)
        if name == "locator" and rng.random() < DECOY_SHARE:
            source = decoy(int(rng.integers(DECOYS)), self.network.device)
            return Scene(source, source.vessel_mm[0])
        return self._scenes.any(rng)

    def _patch_recipe(self, name: str, shape: tuple[int, ...]) -> PatchRecipe:
        pixels, whole_body = self.network.preprocessing, name == "locator"
        pixel_mm = pixels.locator_pixel_mm if whole_body else pixels.outliner_pixel_mm
        return PatchRecipe(shape, pixel_mm, whole_body, self._recipe.sigma_factor)

    def loss(self, batch: Batch) -> torch.Tensor:
        if self._recipe.start and self._recipe.size == "small":
            # Two patches give normalisation statistics far worse than those that the model came with.
            self.network.eval()
        terms = []
        for name, (scenes, patches) in batch.items():
            outputs, attention = self._predict(name, patches)
            if name == "ostia":
                terms.append(OSTIA_WEIGHT * ostia_loss(outputs, patches, scenes))
            else:
                terms.append(self._loss(_vessel_logits(outputs), attention, patches.vessel, patches.pseudo_label))
                # Only the locator's heights are ever read.
                terms.append(naming_loss(outputs, patches, RENAL_WEIGHT if name == "locator" else 0.0))
        return torch.stack(terms).sum()

    def _predict(self, name: str, patches: Patches) -> tuple[torch.Tensor, list[torch.Tensor]]:
        return getattr(self.network, name).quickly(self.network.preprocessing.normalise(patches.hu))

    def validate(self) -> dict[str, float]:
        """Whole scans as users would run them, and the same synthetic sacs and iliacs each time."""
        figures: dict[str, float] = {}
        if self._learners != ["ostia"]:
            figures |= validation.outline_figures(self._validation, [self._segment(c) for c in self._validation])
            figures["sac_dice"] = self._patch_dice(sac_scene, self._held_out)
            if with_iliacs := [source for source in self._held_out if source.has_iliacs]:
                figures["winding_dice"] = self._patch_dice(partial(iliac_scene, diseased=True), with_iliacs)
        if "ostia" in self._learners:
            figures |= validation.ostia_figures(self._validation, self.network)
        return {**figures, "score": validation.score(figures)}

    def overlays(self) -> list[Image.Image]:
        return [
            tile
            for case in self._validation[:OVERLAID_SCANS]
            for tile in overlays(case.name, case.scan.voxels, case.labels > 0, self._segment(case) > 0)
        ]

    def _segment(self, case: Case) -> np.ndarray:
        try:
            return segment_with(self.network, case.scan, trust_header=True).labels.voxels
        except AnatomyError:
            return np.zeros_like(case.labels)

    def _patch_dice(self, make_scene: Callable[[Source, np.random.Generator], Scene], sources: list[Source]) -> float:
        rng, scores = np.random.default_rng(0), []
        torch.manual_seed(0)
        # A large sac overfills a small patch, so a score on those would rise while real scans got no better.
        recipe = self._patch_recipe("outliner", SIZES["large"].patches["outliner"][1:])
        for index in range(self._size.validation_patches):
            patches = make_patches([make_scene(sources[index % len(sources)], rng)], recipe, rng)
            scores.append(dice(_vessel_logits(self._predict("outliner", patches)[0]) > 0, patches.vessel > 0.5))
        return float(np.mean(scores))

    def save(self, path: Path, training: dict[str, Any]) -> None:
        self.network.save(path, training)


def _vessel_logits(outputs: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(outputs[:, VESSEL].contiguous(), scale_factor=2, mode="bilinear")[:, None]


def _fitted(model: AortaModel, outputs: int, with_ostia: bool) -> AortaModel:
    """With so many outputs, and perhaps a network for the ostia, which starts out knowing what the outliner knows."""
    model.architecture = replace(model.architecture, outputs=outputs)
    for network in (model.locator, model.outliner):
        assert isinstance(network, UNet)
        network.head = _head(network.head, outputs, kept=min(outputs, network.head.out_channels), bias=UNTAUGHT_LOGIT)
    if with_ostia and model.ostia is None:
        assert isinstance(model.outliner, UNet)
        model.architecture = replace(model.architecture, ostia_widths=model.architecture.outliner_widths)
        model.ostia = deepcopy(model.outliner)
        model.ostia.head = _head(model.outliner.head, LEVEL + 1, kept=0, bias=UNTAUGHT_HEAT)
    return model


def _head(old: torch.nn.Conv3d, outputs: int, *, kept: int, bias: float) -> torch.nn.Conv3d:
    head = torch.nn.Conv3d(old.in_channels, outputs, kernel_size=1)
    weights = {"weight": torch.zeros_like(head.weight), "bias": torch.full((outputs,), bias)}
    for name, values in old.state_dict().items():
        weights[name][:kept] = values[:kept]
    head.load_state_dict(weights)
    return head
