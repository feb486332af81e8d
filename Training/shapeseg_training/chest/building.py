"""A new network and its task, for any preset."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from shapeseg.chest.network import PRESETS, ChestNetwork, load_network
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import shipped_model
from shapeseg_training.chest.baselines.model import Baseline
from shapeseg_training.chest.baselines.task import PixelTask
from shapeseg_training.chest.examples import Example
from shapeseg_training.chest.pretrained import load_imagenet
from shapeseg_training.chest.task import ChestTask, Settings


@dataclass(frozen=True)
class Films:
    training: list[Example]
    validation: list[Example]
    not_chests: list[Example] = field(default_factory=list)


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
    model = ChestNetwork(**architecture)
    load_imagenet(model, imagenet)
    if not settings.train_survey:
        model.survey = load_network(shipped_model("chest")).survey
    return ChestTask(model, films.training, films.not_chests, films.validation, settings, device)
