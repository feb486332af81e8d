"""Labelled scans on the grid that training uses, and a cache of them that needs no image library."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF, LABELS
from shapeseg.aorta.model import Preprocessing
from shapeseg.errors import ShapeSegError
from shapeseg.tensors import to_array
from shapeseg.volume import Volume
from shapeseg_training.aorta.contrast import ENHANCED_AORTA_HU
from shapeseg_training.aorta.folder import Entry, read_folder

MIN_SLICE_MM = 2.0
WINDOW_HU = Preprocessing().window_hu


@dataclass(frozen=True, eq=False)
class Case:
    """A labelled scan, windowed and upright, with 1 mm pixels."""

    name: str
    patient: str
    scan: Volume
    labels: np.ndarray
    renal_z_mm: float | None
    ostia_ras: dict[str, list[float]] = field(default_factory=dict)
    partial: bool = False
    """The external iliacs go on below their labels."""

    @cached_property
    def has_external_iliacs(self) -> bool:
        return all(external in self.labels for external in EXTERNAL_ILIAC_OF.values())

    @cached_property
    def enhanced(self) -> bool:
        return is_enhanced(self.scan.voxels, self.labels)


def is_enhanced(hu: np.ndarray, labels: np.ndarray) -> bool:
    return bool(np.median(hu[labels == AORTA]) >= ENHANCED_AORTA_HU)


def read_cases(folder: Path, *, keep_slices: bool = False) -> list[Case]:
    """The training scans of a labelled folder or of its cache. Every faulty scan is named at once."""
    if cached := sorted(folder.glob("*.npz")):
        return [_read_cached(path) for path in cached]
    return read_folder(folder, "Tr", partial(standardise, min_slice_mm=0.0 if keep_slices else MIN_SLICE_MM))


def standardise(entry: Entry, min_slice_mm: float = MIN_SLICE_MM) -> Case:
    scan, labels = (volume.upright() for volume in entry.read())
    grid = Grid.covering(scan, np.array([1.0, 1.0, max(min_slice_mm, scan.spacing_mm[2])]))
    hu = to_array(resample(scan, grid, window=WINDOW_HU).round()).astype(np.int16)
    standard = resample_labels(labels, grid)
    if AORTA not in standard:
        raise ShapeSegError("the label marks too little of the aorta to learn from.")
    scan = Volume(hu, grid.ijk_to_ras)
    return Case(entry.name, entry.patient, scan, standard, entry.renal_z_mm, entry.ostia_ras, entry.partial)


def resample_labels(labels: Volume, grid: Grid) -> np.ndarray:
    total, largest, which = torch.zeros(3, *grid.shape)
    for label in np.intersect1d(LABELS, labels.voxels[labels.voxels > 0]).tolist():
        share = resample(Volume(labels.voxels == label, labels.ijk_to_ras), grid)
        which[share > largest] = label
        total, largest = total + share, largest.maximum(share)
    return to_array(((total > 0.5) * which).byte())


def labelled_part(case: Case) -> Case:
    """An artery goes on below a label that stops short of the groin, and must not be taught as background there."""
    if case.has_external_iliacs and not case.partial:
        return case
    sides = [np.isin(case.labels, side).any(axis=(1, 2)) for side in EXTERNAL_ILIAC_OF.items()]
    lowest = max((side.argmax() for side in sides if side.any()), default=case.labels.any(axis=(1, 2)).argmax())
    return replace(case, scan=case.scan.crop(np.s_[int(lowest) :, :, :]), labels=case.labels[lowest:])


def write_cache(cases: list[Case], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for case in cases:
        np.savez_compressed(
            folder / f"{case.name}.npz",
            hu=case.scan.voxels,
            ijk_to_ras=case.scan.ijk_to_ras,
            labels=case.labels,
            notes=json.dumps({name: getattr(case, name) for name in ("patient", "renal_z_mm", "ostia_ras", "partial")}),
        )


def _read_cached(path: Path) -> Case:
    with np.load(path) as arrays:
        scan = Volume(arrays["hu"], arrays["ijk_to_ras"])
        return Case(name=path.stem, scan=scan, labels=arrays["labels"], **json.loads(str(arrays["notes"])))
