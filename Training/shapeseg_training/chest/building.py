"""A task for a new network of any preset, or for fine-tuning a model."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shapeseg.chest.doubts import MAYBE_MIRRORED_PROBABILITY, SURE_CHEST_PROBABILITY
from shapeseg.chest.film import Pose
from shapeseg.chest.network import PRESETS, ChestNetwork, load_network
from shapeseg.chest.paper import PaperRegressor
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import shipped_model
from shapeseg.tensors import to_tensor
from shapeseg_training.chest.baselines.model import Baseline
from shapeseg_training.chest.baselines.task import PixelTask
from shapeseg_training.chest.examples import Example
from shapeseg_training.chest.graph_layers import use_graph_layers
from shapeseg_training.chest.pretrained import load_imagenet
from shapeseg_training.chest.task import ChestTask, Settings

# Every hospital has a few odd films. More than this share means that the survey doesn't know the scanner.
MAX_DOUBTED_SHARE, SURVEYED_FILMS = 0.15, 40


@dataclass(frozen=True)
class Films:
    training: list[Example]
    validation: list[Example]
    not_chests: list[Example] = field(default_factory=list)
    learnt: list[int] = field(default_factory=list)
    """Checksums of those that the starting model was trained on."""


def new_task(
    architecture: dict[str, Any], films: Films, settings: Settings, imagenet: Path | None, device: torch.device
) -> ChestTask | PixelTask:
    if architecture["preset"] not in PRESETS:
        baseline = Baseline(**architecture)
        load_imagenet(baseline, imagenet)
        return PixelTask(baseline, films.training, films.validation, settings.batch_size, device)
    if architecture.get("head") == "shape":
        architecture = {**architecture, "shapes": sum(bool(example.known.all()) for example in films.training)}
        if architecture["shapes"] < 2:
            raise ShapeSegError("The shape head needs at least two training films with all five structures.")
    model = _trainable(ChestNetwork(**architecture))
    load_imagenet(model, imagenet)
    if not settings.train_survey:
        model.survey = load_network(shipped_model("chest")).survey
    return ChestTask(model, films.training, films.not_chests, films.validation, settings, device)


def fine_tuning_task(model: ChestNetwork, films: Films, settings: Settings, device: torch.device) -> ChestTask:
    """A survey that reads these films well is left alone, since training could only make it forget what to refuse."""
    labelled = [example for example in films.training + films.validation if example.known.any()]
    with torch.no_grad():
        findings = [
            model.survey.examine(to_tensor(example.values).float())
            for example in labelled[:: 1 + len(labelled) // SURVEYED_FILMS]
        ]
    doubted = [
        one.chest_probability < SURE_CHEST_PROBABILITY
        or one.mirrored_probability > MAYBE_MIRRORED_PROBABILITY
        or one.pose != Pose()
        for one in findings
    ]
    train_survey = settings.train_survey or bool(np.mean(doubted) > MAX_DOUBTED_SHARE)
    settings = replace(settings, train_survey=train_survey, fine_tuning=True)
    model = _trainable(model)
    return ChestTask(model, films.training, films.not_chests, films.validation, settings, device, films.learnt)


def _trainable(model: ChestNetwork) -> ChestNetwork:
    if isinstance(model.regressor, PaperRegressor):
        use_graph_layers(model.regressor.transformer)
    return model
