"""A folder of labelled scans in nnU-Net's layout: which files pair up, and what is wrong with them."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.errors import ShapeSegError
from shapeseg.io.spreadsheet import row_finder, to_number
from shapeseg.volume import Volume
from shapeseg_training.faults import refuse_faults

ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")
GRID_TOLERANCE_MM = 0.01
Item = TypeVar("Item")


@dataclass(frozen=True)
class Entry:
    """One scan of a folder, with what the optional scans.csv says of it."""

    name: str
    image_path: Path
    label_path: Path
    patient: str
    renal_z_mm: float | None

    def read(self) -> tuple[Volume, Volume]:
        # Late, because training from a cache must run without the libraries that read scans.
        from shapeseg.io.scan import read_scan, read_volume

        scan, labels = read_scan(self.image_path).volume, read_volume(self.label_path)
        if scan.voxels.shape != labels.voxels.shape or not np.allclose(
            scan.ijk_to_ras, labels.ijk_to_ras, atol=GRID_TOLERANCE_MM
        ):
            raise ShapeSegError("the label is not on its scan's grid.")
        values = np.unique(labels.voxels[labels.voxels != 0])
        if AORTA not in values or not set(values) <= {AORTA, RIGHT_ILIAC, LEFT_ILIAC}:
            raise ShapeSegError("the label must mark the aorta as 1, and may mark the iliacs as 2 and 3.")
        return scan, Volume(labels.voxels.astype(np.uint8), labels.ijk_to_ras)


def read_folder(folder: Path, split: str, use: Callable[[Entry], Item]) -> list[Item]:
    """What `use` makes of each scan of the split, Tr or Ts. All faulty files are named at once."""
    images, labels = (_by_name(folder / f"{kind}{split}") for kind in ("images", "labels"))
    if not images:
        raise ShapeSegError(f"'{folder}' has no scans in images{split}; it must be in nnU-Net's folder layout.")
    row_of = row_finder(folder / "scans.csv", "scan", "patient")
    items, faults = [], []
    for name in sorted(images | labels):
        try:
            if len(images[name]) != 1 or len(labels[name]) != 1:
                counts = f"{len(images[name])} in images{split} and {len(labels[name])} in labels{split}"
                raise ShapeSegError(f"it needs one scan and one label, but has {counts}.")
            row = row_of(name)
            items.append(use(Entry(name, images[name][0], labels[name][0], row.get("patient") or name, _renal(row))))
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


def _renal(row: dict[str, str]) -> float | None:
    if not (text := row.get("renal_z_mm")):
        return None
    try:
        if math.isfinite(renal_z_mm := to_number(text)):
            return renal_z_mm
    except ValueError:
        pass
    raise ShapeSegError(f"its renal_z_mm in scans.csv is '{text}', not a number.")
