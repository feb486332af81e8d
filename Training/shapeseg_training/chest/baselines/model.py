"""A baseline as a model file. It has a kind of its own, so `shapeseg chest` refuses it by name."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shapeseg.chest.structures import LANDMARK_COUNT
from shapeseg.chest.working_image import WORKING_SIZE
from shapeseg.model_file import load_model, save_model
from shapeseg.tensors import to_tensor
from shapeseg_training.chest.baselines.lr_aspp import LrAspp
from shapeseg_training.chest.baselines.nnunet import NnUNet

KIND = "comparison with baselines"


class MeanShape(nn.Module):
    """The same landmarks on every working image."""

    landmarks: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("landmarks", torch.zeros(LANDMARK_COUNT, 2))


BASELINES = {"lr-aspp": LrAspp, "nnunet": NnUNet, "mean-shape": MeanShape}


class Baseline(nn.Module):
    def __init__(self, preset: str, **settings: Any) -> None:
        super().__init__()
        self.architecture = {"preset": preset, **settings}
        self.method = BASELINES[preset](**settings)

    def save(self, path: Path, training: dict[str, Any]) -> None:
        sizes = {"working": WORKING_SIZE}
        save_model(path, self, kind=KIND, architecture=self.architecture, preprocessing=sizes, training=training)


def load_baseline(path: Path) -> Baseline:
    return load_model(path, kind=KIND, build=lambda header: Baseline(**header["architecture"]))


def save_mean_shape(path: Path, shapes: np.ndarray) -> None:
    baseline = Baseline("mean-shape")
    baseline.method.landmarks.copy_(to_tensor(shapes.mean(axis=0)))
    path.parent.mkdir(parents=True, exist_ok=True)
    baseline.save(path, {"labelled_films": len(shapes)})
