"""`train.py aorta` and `train.py evaluate aorta`."""

import argparse
from pathlib import Path

import numpy as np
import torch

from shapeseg.errors import ShapeSegError
from shapeseg_training.aorta.dataset import Case, read_cases, write_cache
from shapeseg_training.aorta.losses import NORMS
from shapeseg_training.aorta.task import SIZES, AortaTask, Recipe
from shapeseg_training.trainer import Schedule

SCHEDULE = Schedule(steps=20_000, learning_rate=4e-3)
VALIDATION_SHARE = 0.15


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--validation", nargs="+", metavar="PATIENT", help="patients to hold out (default: 15%%, seeded)"
    )
    parser.add_argument("--cache", type=Path, metavar="DIR", help="also write the scans here, to be read as --data")
    parser.add_argument("--from", dest="start", metavar="FILE", help="go on from this model's weights")
    parser.add_argument("--size", choices=SIZES, help="of networks and batches (default: large on CUDA, else small)")
    parser.add_argument(
        "--norm", choices=NORMS, default=Recipe.norm, help="of the attention loss (default: %(default)s)"
    )
    parser.add_argument("--before-sigmoid", action="store_true", help="compare attention logits with the pseudo label")
    parser.add_argument(
        "--sigma-factor", type=float, default=Recipe.sigma_factor, help="pseudo label's σ over the semi-axis"
    )


def default_schedule(arguments: argparse.Namespace) -> Schedule:
    return SCHEDULE


def make_task(arguments: argparse.Namespace, device: torch.device) -> AortaTask:
    cases = read_cases(arguments.data)
    if arguments.cache:
        write_cache(cases, arguments.cache)
    size = arguments.size or ("large" if device.type == "cuda" else "small")
    recipe = Recipe(size, arguments.norm, arguments.before_sigmoid, arguments.sigma_factor, arguments.start)
    return AortaTask(*split(cases, arguments.validation, arguments.seed), recipe, device)


def split(cases: list[Case], held_out: list[str] | None, seed: int) -> tuple[list[Case], list[Case]]:
    """Training and validation cases, with no patient in both."""
    patients = sorted({case.patient for case in cases})
    if held_out is None:
        count = max(1, round(VALIDATION_SHARE * len(patients)))
        held_out = np.random.default_rng(seed).choice(patients, count, replace=False).tolist()
    if unknown := sorted(set(held_out) - set(patients)):
        raise ShapeSegError(f"The data has no patient named {', '.join(unknown)}.")
    if set(held_out) == set(patients):
        raise ShapeSegError("Training needs at least one patient besides those held out for validation.")
    return [case for case in cases if case.patient not in held_out], [
        case for case in cases if case.patient in held_out
    ]


def add_evaluation_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--patients", nargs="+", metavar="PATIENT", help="score these patients of imagesTr, not imagesTs"
    )
    parser.add_argument(
        "--sacs",
        nargs="+",
        type=float,
        default=[],
        metavar="MM",
        help="also grow sacs of these widths in the scans without contrast",
    )


def evaluate(arguments: argparse.Namespace) -> None:
    # Late, because training alone must run without the libraries that read and measure scans.
    from shapeseg_training.aorta.evaluation import print_scores

    options = [f"--{name}={value}" for name in ("model", "device") if (value := getattr(arguments, name))]
    print_scores(arguments.data, arguments.patients, arguments.sacs, options)
