"""The commands of train.py. Each task's `commands` module adds its own options and does its own work."""

import argparse
import math
import sys
from dataclasses import fields, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from shapeseg.cli import print_any_name
from shapeseg.devices import with_cpu_fallback
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import shipped_model
from shapeseg_training.aorta import commands as aorta
from shapeseg_training.chest import commands as chest
from shapeseg_training.optimisers import OPTIMISERS
from shapeseg_training.run_folder import MODEL, RunFolder
from shapeseg_training.team import Team, joined, started_with_others
from shapeseg_training.trainer import Schedule, train

TASKS = {"aorta": aorta, "chest": chest}
FROM_SHIPPED = "--from shipped fine-tunes the model that comes with ShapeSeg."
OUT_OF_MEMORY = (
    "The graphics card ran out of memory. Close other programs that use it and run the same command again, "
    "or start a new run with a smaller batch or model, or with --device cpu."
)


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    print_any_name()
    try:
        if started_with_others() and arguments.run is not _train:
            raise ShapeSegError("Only training is shared between processes; run this command without torchrun.")
        arguments.device = _usable_device(arguments.device)
        arguments.run(arguments)
    except (ShapeSegError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except torch.cuda.OutOfMemoryError:
        print(OUT_OF_MEMORY, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 1
    return 0


def _usable_device(name: str | None) -> str | None:
    """Tried before the run starts, since its batch and its model are sized for the device."""
    if started_with_others():
        return name
    _, notices = with_cpu_fallback(name, _convolve_once)
    for notice in notices:
        print(notice, file=sys.stderr)
    return "cpu" if notices else name


def _convolve_once(device: torch.device) -> float:
    ones = torch.ones(1, 1, 3, 3).to(device)
    return torch.conv2d(ones, ones).relu().item()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="train.py", description="Train and evaluate ShapeSeg's models.")
    commands = parser.add_subparsers(required=True)
    for name, task in TASKS.items():
        training = commands.add_parser(
            name, help=f"train a model for the {name}, or resume its run", epilog=FROM_SHIPPED
        )
        _add_training_options(training, task)
        training.set_defaults(run=_train, task=task, shipped=shipped_model(name))
    evaluations = commands.add_parser("evaluate", help="score a model on a labelled folder").add_subparsers(
        required=True
    )
    for name, task in TASKS.items():
        evaluation = evaluations.add_parser(name, help=f"score a model for the {name}, a row for each case")
        _add_data_options(evaluation)
        evaluation.add_argument("--model", type=Path, metavar="FILE", help="default: the shipped model")
        task.add_evaluation_options(evaluation)
        evaluation.set_defaults(run=task.evaluate)
    tables = commands.add_parser("reproduce", help="run a paper's whole table, or resume it").add_subparsers(
        required=True
    )
    for name, task in TASKS.items():
        table = tables.add_parser(name, help=f"train and score every row of the {name} paper's table")
        _add_data_options(table)
        table.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="for the runs and tables")
        task.add_reproduction_options(table)
        table.set_defaults(run=task.reproduce)
    return parser


def _add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="the labelled folder")
    parser.add_argument("--device", metavar="D", help="cpu, cuda or cuda:N (default: CUDA if there is one)")


def _add_training_options(parser: argparse.ArgumentParser, task: ModuleType) -> None:
    _add_data_options(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="RUN", help="the run's folder")
    schedule = parser.add_argument_group("schedule", "What is left out comes from the model's own recipe.")
    schedule.add_argument("--minutes", type=_positive, help="fit the whole schedule into this much time")
    schedule.add_argument("--steps", type=_count, metavar="N")
    schedule.add_argument("--learning-rate", type=_positive, metavar="RATE", help="at its peak")
    schedule.add_argument("--optimiser", choices=OPTIMISERS, help="with its rate curve and gradient clipping")
    schedule.add_argument("--validations", type=_count, metavar="N", help="spread evenly over the run")
    schedule.add_argument("--seed", type=_seed, default=Schedule.seed, help="default: %(default)s")
    task.add_training_options(parser)


def _train(arguments: argparse.Namespace) -> None:
    if str(arguments.start) == "shipped":
        arguments.start = arguments.shipped
    with joined(arguments.device) as device:
        team = Team.current()
        schedule = _schedule(arguments, team.leaders(RunFolder(arguments.output).first_release_settings()))
        if not team.leads:
            # Only the leader writes.
            arguments.cache = None
        torch.manual_seed(schedule.seed)
        task = arguments.task.make_task(arguments, device)
        best = train(task, schedule, arguments.output, fine_tuning=bool(arguments.start)).best
    if team.leads:
        if best["step"] == 0:
            print("Training never beat the starting model on the validation cases, so its weights were kept.")
        print(f"Best validation score {best['score']:.4f}: {arguments.output / MODEL}")


def _schedule(arguments: argparse.Namespace, earlier: dict[str, Any]) -> Schedule:
    """The options that were given, then the settings of an earlier run, then the task's defaults."""
    chosen = earlier | {name: value for name, value in vars(arguments).items() if value is not None}
    names = {field.name for field in fields(Schedule)} & chosen.keys()
    return replace(arguments.task.default_schedule(arguments), **{name: chosen[name] for name in names})


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be above zero")
    return float(text)


def _count(text: str) -> int:
    _positive(text)
    return int(text)


def _seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError("must be from 0 to 4294967295")
    return int(text)
