"""Labelled scans: read from nnU-Net's folder layout, or from a cache of them that needs no image library."""

import csv
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.model import Preprocessing
from shapeseg.errors import ShapeSegError
from shapeseg.tensors import to_array
from shapeseg.volume import Volume
from shapeseg_training.aorta.contrast import ENHANCED_AORTA_HU

ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")
GRID_TOLERANCE_MM = 0.01
MIN_SLICE_MM = 2.0
WINDOW_HU = Preprocessing().window_hu


@dataclass(frozen=True)
class Entry:
    """One scan of a folder, with what the optional scans.csv says of it."""

    name: str
    image_path: Path
    label_path: Path
    patient: str
    renal_z_mm: float | None

    def read(self) -> tuple[Volume, Volume]:
        from shapeseg.io.scan import read_scan, read_volume

        try:
            scan, labels = read_scan(self.image_path).volume, read_volume(self.label_path)
        except ShapeSegError as error:
            raise ShapeSegError(f"{self.name}: {error}") from error
        if scan.voxels.shape != labels.voxels.shape or not np.allclose(
            scan.ijk_to_ras, labels.ijk_to_ras, atol=GRID_TOLERANCE_MM
        ):
            raise ShapeSegError(f"{self.name}: the label is not on its scan's grid.")
        values = np.unique(labels.voxels[labels.voxels != 0])
        if AORTA not in values or not set(values) <= {AORTA, RIGHT_ILIAC, LEFT_ILIAC}:
            raise ShapeSegError(f"{self.name}: the label must mark the aorta as 1, and may mark the iliacs as 2 and 3.")
        return scan, Volume(labels.voxels.astype(np.uint8), labels.ijk_to_ras)


@dataclass(frozen=True, eq=False)
class Case:
    """A labelled scan, windowed and upright, with 1 mm pixels."""

    name: str
    patient: str
    scan: Volume
    labels: np.ndarray
    renal_z_mm: float | None

    @cached_property
    def enhanced(self) -> bool:
        return is_enhanced(self.scan.voxels, self.labels)


def is_enhanced(hu: np.ndarray, labels: np.ndarray) -> bool:
    return bool(np.median(hu[labels == AORTA]) >= ENHANCED_AORTA_HU)


def find_entries(folder: Path, split: str) -> list[Entry]:
    """`split` is Tr or Ts. Every scan without a label is named at once."""
    images = sorted(
        (path.name.removesuffix(ending).removesuffix("_0000"), path, ending)
        for ending in ENDINGS
        for path in (folder / f"images{split}").glob(f"[!.]*{ending}")
    )
    if not images:
        raise ShapeSegError(f"'{folder}' has no scans in images{split}; it must be in nnU-Net's folder layout.")
    notes = _read_notes(folder / "scans.csv")
    entries = [
        Entry(name, path, folder / f"labels{split}" / f"{name}{ending}", *notes.get(name, (name, None)))
        for name, path, ending in images
    ]
    if missing := [entry.label_path.name for entry in entries if not entry.label_path.is_file()]:
        raise ShapeSegError(f"labels{split} lacks {', '.join(missing)}.")
    return entries


def _read_notes(path: Path) -> dict[str, tuple[str, float | None]]:
    if not path.exists():
        return {}
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() or [""]
    # Spreadsheets in much of Europe save semicolons and decimal commas.
    rows = csv.DictReader(lines, delimiter=max(",;\t", key=lines[0].count), restval="")
    rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or []]
    notes = {}
    for row in rows:
        try:
            renal_z = row.get("renal_z_mm", "").strip().replace(",", ".")
            notes[row["scan"].strip()] = (row["patient"].strip(), float(renal_z) if renal_z else None)
        except (KeyError, ValueError) as error:
            raise ShapeSegError(
                f"Line {rows.line_num} of {path.name} needs a scan, a patient and, if any, a number as renal_z_mm."
            ) from error
    return notes


def read_cases(folder: Path, *, keep_slices: bool = False) -> list[Case]:
    """The training scans of a labelled folder or of its cache. Every faulty scan is named at once."""
    if cached := sorted(folder.glob("*.npz")):
        return [_read_cached(path) for path in cached]
    cases, faults = [], []
    for entry in find_entries(folder, "Tr"):
        try:
            cases.append(standardise(entry, 0.0 if keep_slices else MIN_SLICE_MM))
        except ShapeSegError as error:
            faults.append(str(error))
    if faults:
        raise ShapeSegError("\n".join(faults))
    return cases


def standardise(entry: Entry, min_slice_mm: float = MIN_SLICE_MM) -> Case:
    scan, labels = (volume.upright() for volume in entry.read())
    grid = Grid.covering(scan, np.array([1.0, 1.0, max(min_slice_mm, scan.spacing_mm[2])]))
    hu = to_array(resample(scan, grid, window=WINDOW_HU).round()).astype(np.int16)
    parts = [resample(Volume(labels.voxels == part, labels.ijk_to_ras), grid) for part in (1, 2, 3)]
    marked = (parts[0] + parts[1] + parts[2]) > 0.5
    which = 1 + (parts[0] < 0.5) * (1 + (parts[2] > parts[1]).byte())
    standard = to_array((marked * which).byte())
    if AORTA not in standard:
        raise ShapeSegError(f"{entry.name}: the label marks too little of the aorta to learn from.")
    return Case(entry.name, entry.patient, Volume(hu, grid.ijk_to_ras), standard, entry.renal_z_mm)


def write_cache(cases: list[Case], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for case in cases:
        np.savez_compressed(
            folder / f"{case.name}.npz",
            hu=case.scan.voxels,
            ijk_to_ras=case.scan.ijk_to_ras,
            labels=case.labels,
            notes=json.dumps({"patient": case.patient, "renal_z_mm": case.renal_z_mm}),
        )


def _read_cached(path: Path) -> Case:
    with np.load(path) as arrays:
        scan = Volume(arrays["hu"], arrays["ijk_to_ras"])
        return Case(name=path.stem, scan=scan, labels=arrays["labels"], **json.loads(str(arrays["notes"])))
