"""A folder of labelled scans in nnU-Net's layout: which files pair up, and what is wrong with them."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from shapeseg.aorta.labels import AORTA, LABELS, OSTIA
from shapeseg.errors import ShapeSegError
from shapeseg.io.spreadsheet import read_table, row_finder, to_number
from shapeseg.volume import Volume
from shapeseg_training.faults import refuse_faults

ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")
GRID_TOLERANCE_MM = 0.01
OSTIUM_COLUMNS = ("r_mm", "a_mm", "s_mm")
Item = TypeVar("Item")


@dataclass(frozen=True)
class Entry:
    """One scan of a folder, with what the optional scans.csv and ostia.csv say of it."""

    name: str
    image_path: Path
    label_path: Path
    patient: str
    renal_z_mm: float | None
    ostia_ras: dict[str, list[float]] = field(default_factory=dict)
    partial: bool = False
    """The external iliacs go on below their labels."""
    true_iliacs: bool = True
    """False where labels 2 and 3 mark other vessels, such as a bypass, and aren't to be scored."""
    drafted: bool = False
    """A ShapeSeg network drew the first version of the label, so Dice on it flatters that network."""

    def read(self) -> tuple[Volume, Volume]:
        # Late, because training from a cache must run without the libraries that read scans.
        from shapeseg.io.scan import read_scan, read_volume

        scan, labels = read_scan(self.image_path).volume, read_volume(self.label_path)
        if scan.voxels.shape != labels.voxels.shape or not np.allclose(
            scan.ijk_to_ras, labels.ijk_to_ras, atol=GRID_TOLERANCE_MM
        ):
            raise ShapeSegError("the label is not on its scan's grid.")
        values = np.unique(labels.voxels[labels.voxels != 0])
        if AORTA not in values or not set(values) <= set(LABELS):
            raise ShapeSegError("the label must mark the aorta as 1, and may mark the iliacs as 2 to 5.")
        return scan, Volume(labels.voxels.astype(np.uint8), labels.ijk_to_ras)


def read_folder(folder: Path, split: str, use: Callable[[Entry], Item]) -> list[Item]:
    """What `use` makes of each scan of the split, Tr or Ts. All faulty files are named at once."""
    images, labels = (_by_name(folder / f"{kind}{split}") for kind in ("images", "labels"))
    if not images:
        raise ShapeSegError(f"'{folder}' has no scans in images{split}; it must be in nnU-Net's folder layout.")
    row_of = row_finder(folder / "scans.csv", "scan", "patient")
    ostia = _read_ostia(folder / "ostia.csv")
    items, faults = [], []
    for name in sorted(images | labels):
        try:
            if len(images[name]) != 1 or len(labels[name]) != 1:
                counts = f"{len(images[name])} in images{split} and {len(labels[name])} in labels{split}"
                raise ShapeSegError(f"it needs one scan and one label, but has {counts}.")
            row = row_of(name)
            entry = Entry(
                name,
                images[name][0],
                labels[name][0],
                patient=row.get("patient") or name,
                renal_z_mm=_number(row, "renal_z_mm", "scans.csv") if row.get("renal_z_mm") else None,
                ostia_ras=_ostia_ras(ostia[name.casefold()]),
                partial=row.get("external_iliacs", "").casefold() == "partial",
                true_iliacs=row.get("iliacs") != "0",
                drafted="network" in row.get("aorta_labelled_by", "").casefold(),
            )
            items.append(use(entry))
        except ShapeSegError as error:
            faults.append(f"{name}: {error}")
    refuse_faults(folder, faults)
    return items


def _by_name(folder: Path) -> defaultdict[str, list[Path]]:
    paths = defaultdict(list)
    for ending in ENDINGS:
        for path in folder.glob(f"[!.]*{ending}"):
            name = path.name.removesuffix(ending)
            paths[name.removesuffix("_0000") if folder.name.startswith("images") else name].append(path)
    return paths


def _read_ostia(path: Path) -> defaultdict[str, list[dict[str, str]]]:
    rows = defaultdict(list)
    for row in read_table(path) if path.exists() else []:
        if not {"scan", "ostium", *OSTIUM_COLUMNS} <= row.keys():
            raise ShapeSegError(f"{path.name} needs the columns scan, ostium, {', '.join(OSTIUM_COLUMNS)}.")
        rows[row["scan"].casefold()].append(row)
    return rows


def _ostia_ras(rows: list[dict[str, str]]) -> dict[str, list[float]]:
    """Accessory arteries are passed over."""
    named = {row["ostium"].casefold(): row for row in rows if "accessory" not in row["ostium"].casefold()}
    if unknown := sorted(named.keys() - set(OSTIA)):
        raise ShapeSegError(f"ostia.csv names its ostium '{unknown[0]}', which is none of {', '.join(OSTIA)}.")
    return {name: [_number(row, column, "ostia.csv") for column in OSTIUM_COLUMNS] for name, row in named.items()}


def _number(row: dict[str, str], column: str, table: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := to_number(row[column])):
            return number
    raise ShapeSegError(f"its {column} in {table} is '{row[column]}', not a number.")
