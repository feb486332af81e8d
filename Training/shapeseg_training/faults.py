"""Naming everything that is wrong with a data folder at once."""

from pathlib import Path

from shapeseg.errors import ShapeSegError


def refuse_faults(folder: Path, faults: list[str]) -> None:
    if faults:
        raise ShapeSegError("\n  ".join([f"'{folder}' has faulty files:", *faults]))
