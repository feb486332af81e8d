"""`train.py chest`, `train.py evaluate chest` and `train.py reproduce chest`."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from shapeseg.chest.network import load_network
from shapeseg.chest.paper import HEADS
from shapeseg.chest.point_cloud import POINT_LAYERS
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import read_tensors
from shapeseg_training.chest.building import Films, fine_tuning_task, new_task
from shapeseg_training.chest.dataset import pictures_in
from shapeseg_training.chest.examples import VALIDATION_FRACTION, labelled_examples, unlabelled_examples
from shapeseg_training.chest.pretrained import HUB_MODEL
from shapeseg_training.chest.recipes import PAPER_PRESETS, SCALES, Scale
from shapeseg_training.chest.task import Settings
from shapeseg_training.trainer import Schedule, Task

SCHEDULE = Schedule(steps=10_000, learning_rate=2e-3, weight_decay=0.05)
FINE_TUNING = Schedule(steps=150, learning_rate=2e-4, weight_decay=0.0, validations=5)
IMAGENET_HELP = f"ResNet18's weights (default: get {HUB_MODEL})"


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=["cascade", *PAPER_PRESETS], default="cascade", help="default: %(default)s")
    parser.add_argument("--batch-size", type=int, metavar="N", help="default: 48 on CUDA, 4 on the CPU, or the scale's")
    parser.add_argument(
        "--validation-fraction", type=float, default=VALIDATION_FRACTION, metavar="F", help="default: %(default)s"
    )
    parser.add_argument("--unlabelled", type=Path, metavar="DIR", help="more frontal films, without labels")
    parser.add_argument("--not-chests", type=Path, metavar="DIR", help="pictures that the model should refuse")
    parser.add_argument(
        "--relabel-every", type=int, default=0, metavar="STEPS", help="let the network label what lacks labels"
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--from", dest="start", type=Path, metavar="FILE", help="fine-tune this chest model")
    start.add_argument("--imagenet", type=Path, metavar="FILE", help=IMAGENET_HELP)
    paper = parser.add_argument_group("the paper's presets")
    paper.add_argument("--scale", choices=SCALES, help="small suits a CPU (default: paper)")
    paper.add_argument("--points", choices=POINT_LAYERS, help="for --preset paper (default: transformer)")
    paper.add_argument("--head", choices=HEADS, help="for --preset paper (default: displacement)")


def default_schedule(arguments: argparse.Namespace) -> Schedule:
    _check_options(arguments)
    if scale := _scale(arguments):
        films = len(pictures_in(arguments.data / "images")) * (1 - arguments.validation_fraction)
        return scale.schedule(arguments.preset, max(1, round(films)))
    if not arguments.start:
        return SCHEDULE
    return replace(FINE_TUNING, steps=SCHEDULE.steps) if arguments.minutes else FINE_TUNING


def make_task(arguments: argparse.Namespace, device: torch.device) -> Task:
    _check_options(arguments)
    scale, start = _scale(arguments), load_network(arguments.start) if arguments.start else None
    settings = Settings(
        scale.batch_size if scale else arguments.batch_size or (48 if device.type == "cuda" else 4),
        arguments.relabel_every,
        # Only a new cascade has no survey to start from.
        train_survey=bool(arguments.not_chests) or not (start or scale),
    )
    learnt = read_tensors(arguments.start)[1]["training"].get("film_checksums", []) if start else []
    training, validation = labelled_examples(arguments.data, arguments.validation_fraction, learnt=learnt)
    training += unlabelled_examples(arguments.unlabelled)
    films = Films(training, validation, unlabelled_examples(arguments.not_chests), learnt)
    if start:
        return fine_tuning_task(start, films, settings, device)
    chosen = {name: getattr(arguments, name) for name in ("preset", "points", "head") if getattr(arguments, name)}
    sizes = scale.architecture(arguments.preset) if scale else {}
    return new_task(chosen | sizes, films, settings, arguments.imagenet, device)


def _scale(arguments: argparse.Namespace) -> Scale | None:
    if arguments.start or arguments.preset not in PAPER_PRESETS:
        return None
    scale = SCALES[arguments.scale or "paper"]
    return replace(scale, batch_size=arguments.batch_size or scale.batch_size)


def _check_options(arguments: argparse.Namespace) -> None:
    if min(arguments.batch_size or 0, arguments.relabel_every) < 0 or not 0 <= arguments.validation_fraction < 1:
        raise ShapeSegError("--batch-size and --relabel-every can't be negative, and --validation-fraction is 0 to 1.")
    for_shapes = ["unlabelled", "not_chests", "relabel_every"]
    unused = {"cascade": ["scale", "points", "head"], "paper": []}.get(
        "cascade" if arguments.start else arguments.preset, ["points", "head", *for_shapes]
    )
    if given := [f"--{name.replace('_', '-')}" for name in unused if getattr(arguments, name)]:
        other = "--from" if arguments.start else f"--preset {arguments.preset}"
        raise ShapeSegError(f"{' and '.join(given)} can't be used with {other}.")


def add_evaluation_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--occlusion",
        type=float,
        nargs="+",
        default=[],
        metavar="F",
        help="also blank a square of F of the film's side",
    )
    parser.add_argument("--corrections", action="store_true", help="also correct each structure's worst landmark")
    parser.add_argument("--poses", action="store_true", help="also fit each film as a negative, turned and mirrored")
    parser.add_argument("--overlays", type=Path, metavar="DIR", help="draw the fits on sheets in this folder")
    parser.add_argument(
        "--network-only", action="store_true", help="as the paper scores: no refusals, and each initial shape by itself"
    )


def evaluate(arguments: argparse.Namespace) -> None:
    # Evaluation runs the whole product, and so needs libraries that training does without.
    from shapeseg_training.chest.evaluation import Evaluator, evaluate_folder

    studies = {name: getattr(arguments, name) for name in ("network_only", "corrections", "poses", "overlays")}
    evaluator = Evaluator(arguments.model, arguments.device, occlusion=tuple(arguments.occlusion), **studies)
    evaluate_folder(arguments.data, evaluator)


def add_reproduction_options(parser: argparse.ArgumentParser) -> None:
    parser.description = "--data holds the labelled folders train/ and test/, or else JSRT's and SCR's own files."
    parser.add_argument("--scale", choices=SCALES, default="paper", help="small suits a CPU (default: %(default)s)")
    parser.add_argument("--steps", type=int, metavar="N", help="for every method, in place of the scale's")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="runs of each method (default: %(default)s)")
    parser.add_argument("--imagenet", type=Path, metavar="FILE", help=IMAGENET_HELP)


def reproduce(arguments: argparse.Namespace) -> None:
    from shapeseg_training.chest.reproduction import reproduce_table

    if arguments.seeds < 1 or (arguments.steps is not None and arguments.steps < 1):
        raise ShapeSegError("--seeds and --steps must be above zero.")
    scale = SCALES[arguments.scale]
    scale = replace(scale, steps=arguments.steps or scale.steps)
    reproduce_table(arguments.data, arguments.output, scale, arguments.seeds, arguments.imagenet, arguments.device)
