"""What torchrun starts for test_processes.py: train.py's own command, then three small runs in the same team.

Each process has a folder of its own, as on machines without a shared disk, and leaves its weights beside it.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from line_task import Line
from shapeseg.model_file import write_tensors
from shapeseg_training import cli, run_folder
from shapeseg_training.trainer import Schedule, train

RANK, FOLDER = int(os.environ["RANK"]), Path(sys.argv[1])


def report(name, task, schedule, folder):
    state = train(task, schedule, folder)
    first_batch = task.batches[0].tolist() if isinstance(task, Line) else None
    facts = {"step": state.step, "first_batch": first_batch}
    write_tensors(FOLDER / f"{name}{RANK}.safetensors", dict(task.network.named_parameters()), facts)
    return state


def train_all(task, schedule, folder, fine_tuning):
    state = report("real", task, schedule, folder)
    timed, counted = Schedule(10**6, 0.05, minutes=0.004, validations=4), Schedule(12, 0.05, validations=4)
    report("timed", Line(seed=RANK, step_s=0.01 * RANK), timed, folder.parent / "timed")
    report("unbroken", Line(seed=RANK), counted, folder.parent / "unbroken")
    with suppress(KeyboardInterrupt):
        train(Line(seed=RANK, dies_at=9), counted, folder.parent / "resumed")
    report("resumed", Line(seed=7), counted, folder.parent / "resumed")
    return state


if __name__ == "__main__":
    cli.train, run_folder.find_spec = train_all, lambda name: None
    sys.exit(cli.main([*sys.argv[2:], "-o", str(FOLDER / f"disk{RANK}" / "real")]))
