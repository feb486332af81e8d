"""`train.py chest` and `train.py evaluate chest`."""

import argparse
from pathlib import Path

import torch

from shapeseg.chest.network import PRESETS, ChestNetwork, load_network
from shapeseg.errors import ShapeSegError
from shapeseg_training.chest.examples import labelled_examples, unlabelled_examples
from shapeseg_training.chest.pretrained import HUB_MODEL, load_imagenet
from shapeseg_training.chest.task import ChestTask, Settings
from shapeseg_training.trainer import Schedule

SCHEDULE = Schedule(steps=10_000, learning_rate=2e-3, weight_decay=0.05)


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=PRESETS, default="cascade", help="default: %(default)s")
    parser.add_argument("--batch-size", type=int, metavar="N", help="default: 48 on CUDA, 4 on the CPU")
    parser.add_argument("--validation-fraction", type=float, default=0.08, metavar="F", help="default: %(default)s")
    parser.add_argument("--unlabelled", type=Path, metavar="DIR", help="more frontal films, without labels")
    parser.add_argument("--not-chests", type=Path, metavar="DIR", help="pictures that the model should refuse")
    parser.add_argument(
        "--relabel-every", type=int, default=0, metavar="STEPS", help="let the network label what lacks labels"
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--from", dest="start", type=Path, metavar="FILE", help="fine-tune this chest model")
    start.add_argument("--imagenet", type=Path, metavar="FILE", help=f"ResNet18's weights (default: get {HUB_MODEL})")


def default_schedule(arguments: argparse.Namespace) -> Schedule:
    return SCHEDULE


def make_task(arguments: argparse.Namespace, device: torch.device) -> ChestTask:
    settings = Settings(arguments.batch_size or (48 if device.type == "cuda" else 4), arguments.relabel_every)
    if settings.batch_size < 1 or settings.relabel_every < 0 or not 0 <= arguments.validation_fraction < 1:
        raise ShapeSegError("--batch-size and --relabel-every can't be negative, and --validation-fraction is 0 to 1.")
    training, validation = labelled_examples(arguments.data, arguments.validation_fraction)
    chests = training + unlabelled_examples(arguments.unlabelled)
    if arguments.start:
        model = load_network(arguments.start)
    else:
        model = ChestNetwork(arguments.preset)
        load_imagenet(model, arguments.imagenet)
    return ChestTask(model, chests, unlabelled_examples(arguments.not_chests), validation, settings, device)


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


def evaluate(arguments: argparse.Namespace) -> None:
    # Evaluation runs the whole product, and so needs libraries that training does without.
    from shapeseg_training.chest.evaluation import evaluate_folder

    evaluate_folder(arguments)
