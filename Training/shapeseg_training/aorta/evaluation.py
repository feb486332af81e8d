"""Scoring `shapeseg aorta` on a labelled folder: what it writes is compared with the labels, a row for each scan."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapeseg import cli, measure_aorta
from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.errors import ShapeSegError
from shapeseg.io.aorta_results import SEGMENTATION
from shapeseg.io.folder import MEASUREMENTS
from shapeseg.io.itk import to_image
from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume
from shapeseg_training.aorta.dataset import is_enhanced
from shapeseg_training.aorta.folder import Entry, read_folder
from shapeseg_training.aorta.held_out_sacs import grow_sac
from shapeseg_training.metrics import dice, mask_scores

# Each column's heading and decimals. Differences are ours less the reference's, and their means are of absolute values.
COLUMNS = {
    "dice": ("Dice", 3),
    "sac_dice": ("sac Dice", 3),
    "hd95_mm": ("HD95 mm", 1),
    "hd_mm": ("HD mm", 1),
    "iliac_dice": ("iliac Dice", 3),
    "diameter_mm": ("ref. Ø mm", 1),
    "diameter_error_mm": ("ΔØ mm", 1),
    "renal_error_mm": ("Δrenal mm", 1),
    "sensitivity": ("sens.", 3),
}


@dataclass(frozen=True)
class Score:
    name: str
    group: str
    figures: dict[str, float]


def print_scores(folder: Path, patients: list[str] | None, sacs_mm: list[float], options: list[str]) -> None:
    """`options` go to `shapeseg aorta`."""

    def checked(entry: Entry) -> Entry:
        if not patients or entry.patient in patients:
            entry.read()
        return entry

    entries = read_folder(folder, "Tr" if patients else "Ts", checked)
    if patients:
        entries = [entry for entry in entries if entry.patient in patients]
        if unknown := sorted(set(patients) - {entry.patient for entry in entries}):
            raise ShapeSegError(f"imagesTr has no patient named {', '.join(unknown)}.")
    print(f"{'scan':<34}" + "".join(f"{heading:>11}" for heading, _ in COLUMNS.values()))
    scores = []
    for entry in entries:
        for score in score_entry(entry, sacs_mm, options):
            scores.append(score)
            _print_row(score.name, score.figures)
    groups = {group: [s for s in scores if s.group == group] for group in sorted({s.group for s in scores})}
    groups["real scans"] = [score for score in scores if score.group.endswith("contrast")]
    for group, members in groups.items():
        columns = {key: [abs(s.figures[key]) for s in members if key in s.figures] for key in COLUMNS}
        _print_row(f"mean, {group} ({len(members)})", {key: np.mean(v).item() for key, v in columns.items() if v})


def score_entry(entry: Entry, sacs_mm: list[float], options: list[str]) -> Iterator[Score]:
    scan, labels = entry.read()
    enhanced = is_enhanced(scan.voxels, labels.voxels)
    yield Score(entry.name, "with contrast" if enhanced else "without contrast", _score(entry, labels, options))
    for diameter_mm in [] if enhanced else sacs_mm:
        grown, grown_labels = grow_sac(scan, labels, diameter_mm)
        changed = (grown_labels.voxels != labels.upright().voxels).any(axis=(1, 2))
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "sac.nrrd"
            sitk.WriteImage(to_image(grown), path)
            figures = _score(replace(entry, image_path=path), grown_labels, options, sac_slices=changed)
        yield Score(f"{entry.name} + {diameter_mm:g} mm sac", f"synthetic {diameter_mm:g} mm sacs", figures)


def _score(entry: Entry, labels: Volume, options: list[str], sac_slices: np.ndarray | None = None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        with redirect_stdout(StringIO()):
            if cli.main(["aorta", str(entry.image_path), "-o", scratch, *options]):
                return {"dice": 0.0, "sensitivity": 0.0}
        found = read_volume(Path(scratch) / SEGMENTATION).voxels
        measured = json.loads((Path(scratch) / MEASUREMENTS).read_text(encoding="utf-8"))
    true = labels.voxels
    figures = mask_scores(found == AORTA, true == AORTA, labels.spacing_mm[::-1])
    if sac_slices is not None:
        figures["sac_dice"] = dice(found[sac_slices] == AORTA, true[sac_slices] == AORTA)
    if iliacs := [dice(found == side, true == side) for side in (RIGHT_ILIAC, LEFT_ILIAC) if side in true]:
        figures["iliac_dice"] = float(np.mean(iliacs))

    # The reference is measured from the reference renal level, which also sets where its abdomen starts.
    reference_mm = measure_aorta(labels, renal_ras=_renal_ras(entry, labels))["max_diameter_mm"]
    if reference_mm is not None and measured["max_diameter_mm"] is not None:
        figures |= {"diameter_mm": reference_mm, "diameter_error_mm": measured["max_diameter_mm"] - reference_mm}
    if entry.renal_z_mm is not None and measured["renal_s_mm"] is not None:
        figures["renal_error_mm"] = measured["renal_s_mm"] - entry.renal_z_mm
    return figures


def _renal_ras(entry: Entry, labels: Volume) -> np.ndarray | None:
    if entry.renal_z_mm is None:
        return None
    points_ras = labels.to_ras(np.argwhere(labels.voxels == AORTA)[:, ::-1])
    apart_mm = np.abs(points_ras[:, 2] - entry.renal_z_mm)
    return points_ras[apart_mm < apart_mm.min() + 1].mean(axis=0)


def _print_row(name: str, figures: dict[str, float]) -> None:
    cells = (f"{figures[key]:.{places}f}" if key in figures else "–" for key, (_, places) in COLUMNS.items())
    print(f"{name:<34}" + "".join(f"{cell:>11}" for cell in cells), flush=True)
