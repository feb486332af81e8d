"""`train.py aorta`, `train.py evaluate aorta` and `train.py reproduce aorta`."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from shapeseg.aorta.backbones.decoder import SUPERVISIONS
from shapeseg.aorta.model import AortaModel
from shapeseg.aorta.paper import BACKBONES
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import read_tensors, shipped_model
from shapeseg.tensors import pick_device
from shapeseg_training.aorta.dataset import Case, read_cases, write_cache
from shapeseg_training.aorta.losses import NORMS
from shapeseg_training.aorta.paper.reproduction import ROWS, run_rows
from shapeseg_training.aorta.paper.scales import SCALES, VOLUMETRIC
from shapeseg_training.aorta.paper.task import PaperTask, Variant
from shapeseg_training.aorta.task import NETWORKS, SIZES, AortaTask, Recipe
from shapeseg_training.trainer import Schedule

SCHEDULE = Schedule(steps=20_000, learning_rate=4e-3)
FINE_TUNING = Schedule(steps=200, learning_rate=2e-4, validations=4)
VALIDATION_SHARE = 0.15


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--validation", nargs="+", metavar="PATIENT", help="patients to hold out (default: 15%%, seeded)"
    )
    parser.add_argument("--cache", type=Path, metavar="DIR", help="also write the scans here, to be read as --data")
    parser.add_argument("--from", dest="start", metavar="FILE", help="fine-tune this model")
    parser.add_argument("--size", choices=SIZES, help="of networks and batches (default: large on CUDA, else small)")
    parser.add_argument("--only", nargs="+", choices=NETWORKS, help="with --from, leave the other networks as they are")
    attention = parser.add_argument_group("morphological attention")
    attention.add_argument("--norm", choices=NORMS, default=Recipe.norm, help="of its loss (default: %(default)s)")
    attention.add_argument("--before-sigmoid", action="store_true", help="compare its logits with the pseudo label")
    attention.add_argument(
        "--sigma-factor", type=float, default=Recipe.sigma_factor, help="pseudo label's σ over the semi-axis"
    )
    paper = parser.add_argument_group("Ma et al.'s networks", "In place of ShapeSeg's own.")
    paper.add_argument("--network", choices=BACKBONES)
    paper.add_argument("--supervision", choices=SUPERVISIONS, help="none, deep supervision or MA (default: ma)")
    paper.add_argument("--ellipses", type=int, metavar="N", help="learn from ellipses on N slices a scan, not masks")
    _add_scale_option(paper)


def _add_scale_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--scale", choices=SCALES, help="sizes and schedule (default: paper on CUDA, else small)")


def _scale(arguments: argparse.Namespace) -> str:
    return arguments.scale or ("paper" if pick_device(arguments.device).type == "cuda" else "small")


def default_schedule(arguments: argparse.Namespace) -> Schedule:
    if arguments.network:
        return SCALES[_scale(arguments)].schedule
    if not arguments.start:
        return SCHEDULE
    return replace(FINE_TUNING, steps=SCHEDULE.steps) if arguments.minutes else FINE_TUNING


def make_task(arguments: argparse.Namespace, device: torch.device) -> AortaTask | PaperTask:
    _check_options(arguments)
    # A mark on one thin slice would be averaged away.
    cases = read_cases(arguments.data, keep_slices=bool(arguments.ellipses))
    if arguments.cache:
        write_cache(cases, arguments.cache)
    training, validation = split(cases, arguments.validation, arguments.seed, _learnt_scans(arguments.start))
    attention = arguments.norm, arguments.before_sigmoid, arguments.sigma_factor
    if arguments.network:
        variant = Variant(
            arguments.network, arguments.supervision or Variant.supervision, *attention, arguments.ellipses
        )
        return PaperTask(training, validation, variant, _scale(arguments), device)
    size = arguments.size or ("large" if device.type == "cuda" else "small")
    return AortaTask(
        training, validation, Recipe(size, *attention, arguments.start, tuple(arguments.only or NETWORKS)), device
    )


def _learnt_scans(model: str | None) -> list[str]:
    if not model:
        return []
    # Loading first gives a bad file its plain refusal.
    AortaModel.load(Path(model))
    return read_tensors(Path(model))[1]["training"].get("training_scans", [])


def _check_options(arguments: argparse.Namespace) -> None:
    if arguments.network and (arguments.start or arguments.size):
        raise ShapeSegError("--from and --size are for ShapeSeg's own networks, and don't go with --network.")
    if arguments.only and not arguments.start:
        raise ShapeSegError("--only needs --from, which gives the other networks.")
    if not arguments.network and (arguments.supervision or arguments.scale or arguments.ellipses is not None):
        raise ShapeSegError("--supervision, --scale and --ellipses need --network.")
    if arguments.ellipses is not None and (arguments.ellipses < 1 or arguments.network in VOLUMETRIC):
        raise ShapeSegError("--ellipses needs at least one slice, and a 2D network.")
    if not arguments.sigma_factor > 0:
        raise ShapeSegError("--sigma-factor must be above zero.")


def split(
    cases: list[Case], held_out: list[str] | None, seed: int, learnt: Collection[str] = ()
) -> tuple[list[Case], list[Case]]:
    """Training and validation cases, with no patient in both.

    The starting model would score too well on the scans that it has `learnt`, so others are held out if there are any.
    """
    patients = sorted({case.patient for case in cases})
    if held_out is None:
        unseen = sorted(set(patients) - {case.patient for case in cases if case.name in learnt}) or patients
        count = min(len(unseen), max(1, round(VALIDATION_SHARE * len(patients))))
        held_out = np.random.default_rng(seed).choice(unseen, count, replace=False).tolist()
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
    parser.add_argument(
        "--iliacs",
        nargs="+",
        type=float,
        default=[],
        metavar="MM",
        help="also wind the iliacs, and grow aneurysms of these widths in them",
    )


def evaluate(arguments: argparse.Namespace) -> None:
    # Late, because training alone must run without the libraries that read and measure scans.
    from shapeseg_training.aorta.evaluation import score_folder
    from shapeseg_training.aorta.score_table import print_scores

    # A bad model or device is refused as such, and not scored as a failure on every scan.
    AortaModel.load(arguments.model or shipped_model("aorta")).to(pick_device(arguments.device))
    disease = {"sacs_mm": arguments.sacs, "iliacs_mm": arguments.iliacs}
    print_scores(score_folder(arguments.data, arguments.patients, arguments.model, arguments.device, **disease))


def add_reproduction_options(parser: argparse.ArgumentParser) -> None:
    _add_scale_option(parser)
    parser.add_argument("--steps", type=int, metavar="N", help="for every run (default: the scale's)")
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help="default: all of %(choices)s"
    )
    parser.add_argument("--seed", type=int, default=Schedule.seed, help="of folds and runs (default: %(default)s)")


def reproduce(arguments: argparse.Namespace) -> None:
    from shapeseg_training.aorta.paper.report import write_report

    scale = _scale(arguments)
    schedule = replace(SCALES[scale].schedule, seed=arguments.seed)
    if arguments.steps is not None:
        if arguments.steps < 1:
            raise ShapeSegError("--steps must be above zero.")
        schedule = replace(schedule, steps=arguments.steps)
    cases, rows = read_cases(arguments.data), list(dict.fromkeys(arguments.rows))
    results = run_rows(cases, rows, scale, schedule, arguments.output, pick_device(arguments.device))
    print(write_report(results, arguments.output))
