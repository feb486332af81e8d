"""Training a pixel baseline, as the trainer sees it. Its masks are the filled landmarks that shapes learn from."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from shapeseg.chest.structures import STRUCTURES
from shapeseg.chest.working_image import WORKING_SIZE
from shapeseg.tensors import to_array, to_tensor
from shapeseg_training.chest.baselines.model import Baseline
from shapeseg_training.chest.examples import Example, stacked
from shapeseg_training.chest.losses import Outlines
from shapeseg_training.chest.overlays import SHOWN, overlay
from shapeseg_training.chest.scores import Segmentation
from shapeseg_training.metrics import dice


class PixelTask:
    def __init__(
        self, model: Baseline, training: list[Example], validation: list[Example], batch_size: int, device: torch.device
    ) -> None:
        self.network, self._method = model.to(device), model.method
        self._batch_size, self._device, self._outlines = batch_size, device, Outlines().to(device)
        self._training = self._on_device([example for example in training if example.known.any()])
        self._validation, self._shown = self._on_device(validation), validation[:SHOWN]

    def describe(self) -> dict[str, Any]:
        return {
            "architecture": self.network.architecture,
            "labelled_films": len(self._training[0]),
            "validation_films": len(self._validation[0]),
            "batch_size": self._batch_size,
        }

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        chosen = to_tensor(rng.integers(len(self._training[0]), size=self._batch_size), self._device)
        views, landmarks, labelled = (tensor[chosen] for tensor in self._training)
        views, landmarks = self._method.augment(views, landmarks)
        return views, self._outlines.coverage(landmarks, self._method.view_px), labelled

    def loss(self, batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        return self._method.loss(*batch)

    def validate(self) -> dict[str, float]:
        views, landmarks, labelled = self._validation
        found = torch.cat([self._method.masks(part, views.shape[2:]) for part in views.split(8)])
        true = self._outlines.coverage(landmarks, self._method.view_px) > 0.5
        figures = {
            f"{structure.name}_dice": dice(found[known, index], true[known, index])
            for index, (structure, known) in enumerate(zip(STRUCTURES, labelled.T > 0, strict=True))
            if known.any()
        }
        return {"score": float(np.mean(list(figures.values()))), **figures}

    def overlays(self) -> list[Image.Image]:
        found = to_array(self._method.masks(self._validation[0][:SHOWN], (WORKING_SIZE,) * 2).byte()).view(bool)
        return [
            overlay(example.values, Segmentation.from_masks(masks).outlines_px)
            for example, masks in zip(self._shown, found, strict=True)
        ]

    def save(self, path: Path, training: dict[str, Any]) -> None:
        self.network.save(path, training)

    def _on_device(self, examples: list[Example]) -> tuple[Tensor, Tensor, Tensor]:
        """Views, landmarks, and which of the five structures are labelled."""
        films, landmarks, known = (stacked(examples, name, self._device) for name in ("values", "landmarks", "known"))
        views = functional.avg_pool2d(films[:, None].float(), WORKING_SIZE // self._method.view_px)
        return views, landmarks, known[:, [structure.span.start for structure in STRUCTURES]].float()
