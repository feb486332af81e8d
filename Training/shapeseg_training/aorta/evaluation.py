"""Scoring the whole product on a labelled folder: its outline, landmarks and sheet against those of the labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF
from shapeseg.aorta.sheet import Row, Sheet
from shapeseg.aorta.vessels import SIDES
from shapeseg.errors import ShapeSegError
from shapeseg.io.itk import to_image
from shapeseg.jobs.aorta import AortaResult, measure_aorta, segment_aorta
from shapeseg.volume import Volume
from shapeseg_training.aorta.dataset import is_enhanced
from shapeseg_training.aorta.folder import Entry, read_folder
from shapeseg_training.aorta.held_out_disease import grow_iliac, grow_sac, wind_iliac
from shapeseg_training.aorta.validation import iliac_dices
from shapeseg_training.metrics import mask_scores, surface_errors

WALL_OFF_MM = 6.0
WRONG_DIAMETER_MM, WRONG_LENGTH_MM = 3.0, 10.0
DIAMETER_WORDS = ("diameter", "major", "minor", "conicity")


@dataclass
class Score:
    name: str
    group: str
    real: bool
    drafted: bool
    figures: dict[str, list[float]] = field(default_factory=dict)
    """Differences are ours less the reference's. A figure has a value for each side, ostium or row that it covers."""
    faults: list[str] = field(default_factory=list)


def score_folder(
    folder: Path,
    patients: list[str] | None,
    model: Path | None,
    device: str | None,
    *,
    sacs_mm: Sequence[float] = (),
    iliacs_mm: Sequence[float] = (),
) -> Iterator[Score]:
    """Faulty files are refused at once, and the scans are then scored one by one."""

    def checked(entry: Entry) -> Entry:
        if not patients or entry.patient in patients:
            entry.read()
        return entry

    entries = read_folder(folder, "Tr" if patients else "Ts", checked)
    if patients:
        entries = [entry for entry in entries if entry.patient in patients]
        if unknown := sorted(set(patients) - {entry.patient for entry in entries}):
            raise ShapeSegError(f"imagesTr has no patient named {', '.join(unknown)}.")
    return (score for entry in entries for score in _score_entry(entry, model, device, sacs_mm, iliacs_mm))


def _score_entry(
    entry: Entry, model: Path | None, device: str | None, sacs_mm: Sequence[float], iliacs_mm: Sequence[float]
) -> Iterator[Score]:
    scan, labels = (volume.upright() for volume in entry.read())
    enhanced = is_enhanced(scan.voxels, labels.voxels)
    score = partial(score_scan, entry=entry, model=model, device=device)
    yield score(
        Score(entry.name, "with contrast" if enhanced else "without contrast", True, entry.drafted), scan, labels
    )
    if enhanced or (labels.voxels.max() > AORTA and not entry.true_iliacs):
        sacs_mm = ()
    for width_mm in sacs_mm:
        blank = Score(f"{entry.name} + {width_mm:g} mm sac", f"synthetic {width_mm:g} mm sacs", False, entry.drafted)
        yield score(blank, *grow_sac(scan, labels, width_mm))
    if not iliacs_mm or not all(external in labels.voxels for external in EXTERNAL_ILIAC_OF.values()):
        return
    blank = Score(f"{entry.name} + winding iliac", "synthetic winding iliacs", False, entry.drafted)
    yield score(blank, *wind_iliac(scan, labels))
    for width_mm in iliacs_mm:
        blank = Score(f"{entry.name} + {width_mm:g} mm iliac", "synthetic iliac aneurysms", False, entry.drafted)
        yield score(blank, *grow_iliac(scan, labels, width_mm))


def score_scan(
    score: Score, scan: Volume, labels: Volume, entry: Entry, model: Path | None, device: str | None
) -> Score:
    """Fills in `score`. Both volumes are upright."""
    # Slices on which the labels mean something else say nothing of the model.
    scored = np.ones(len(labels.voxels), bool) if entry.true_iliacs else labels.voxels.max(axis=(1, 2)) <= AORTA
    if entry.partial:
        scored[: labels.voxels.any(axis=(1, 2)).argmax()] = False
    true = Volume(labels.voxels * scored[:, None, None], labels.ijk_to_ras)
    reference = measure_aorta(AortaResult(true), renal_ras=_renal_ras(entry, true)).sheet
    try:
        result = segment_aorta(to_image(scan), model=model, device=device)
        sheet = measure_aorta(result).sheet
    except ShapeSegError as error:
        score.figures = {"dice": [0.0], "given": [0.0] * len(_in_view(reference))}
        score.figures |= iliac_dices(np.zeros_like(true.voxels), true.voxels)
        score.figures["renal_given"] = [] if entry.renal_z_mm is None else [0.0]
        score.figures["ostia_given"] = [0.0 for _ in entry.ostia_ras]
        score.faults.append(f"refused: {error}")
        return score
    found = result.labels.voxels * scored[:, None, None]
    _score_outline(score, found, true, result)
    _score_landmarks(score, entry, result)
    _score_sheet(score, sheet, reference)
    return score


def _score_outline(score: Score, found: np.ndarray, true: Volume, result: AortaResult) -> None:
    masks = found == AORTA, true.voxels == AORTA
    score.figures |= {key: [value] for key, value in mask_scores(*masks, true.spacing_mm[::-1]).items()}
    score.figures |= iliac_dices(found, true.voxels)
    if not masks[0].any():
        return
    voxels_kji, apart_mm = surface_errors(*masks, true.spacing_mm[::-1])
    wall_mm = float(np.percentile(apart_mm, 99))
    score.figures["wall_mm"] = [wall_mm]
    if wall_mm > WALL_OFF_MM:
        off_ras = true.to_ras(voxels_kji[apart_mm > WALL_OFF_MM, ::-1])
        balls = np.array(result.anatomy.unsure_places_ras if result.anatomy else []).reshape(-1, 4)
        named = (np.linalg.norm(off_ras[:, None] - balls[:, :3], axis=2) < balls[:, 3]).any(axis=1).mean() > 0.5
        low_mm, high_mm = np.percentile(off_ras[:, 2], (5, 95))
        place = f"wall {wall_mm:.1f} mm off, at S = {low_mm:.0f} to {high_mm:.0f} mm"
        score.faults.append(f"{place}, {'with a' if named else 'with no'} warning that names the place")


def _score_landmarks(score: Score, entry: Entry, result: AortaResult) -> None:
    if entry.renal_z_mm is not None:
        score.figures["renal_given"] = [float(result.renal_ras is not None)]
        if result.renal_ras is not None:
            score.figures["renal_error_mm"] = [result.renal_ras[2] - entry.renal_z_mm]
    if score.real:
        ours = result.anatomy.ostia_ras if result.anatomy else {}
        score.figures["ostia_given"] = [float(name in ours) for name in entry.ostia_ras]
        score.figures["ostia_error_mm"] = [
            float(np.linalg.norm(np.subtract(ours[name], true_ras)))
            for name, true_ras in entry.ostia_ras.items()
            if name in ours
        ]


def _score_sheet(score: Score, sheet: Sheet, reference: Sheet) -> None:
    rows = _in_view(reference)
    errors_mm = {row.key: ours - (row.value or 0) for row in rows if (ours := sheet[row.key].value) is not None}
    score.figures["given"] = [float(row.key in errors_mm) for row in rows]
    for key, error_mm in errors_mm.items():
        if abs(error_mm) > (WRONG_DIAMETER_MM if any(word in key for word in DIAMETER_WORDS) else WRONG_LENGTH_MM):
            score.faults.append(f"{key} is {sheet[key].value} for {reference[key].value}")
    if sheet.vessels.bifurcates and not reference.vessels.bifurcates:
        score.faults.append("a bifurcation that the labels don't have")
    for name, keys in (
        ("diameter_error_mm", ["max_diameter_mm"]),
        ("iliac_error_mm", [f"{side}_iliac_max_diameter_mm" for side in SIDES.values()]),
        ("landing_error_mm", [f"{side}_iliac_landing_diameter_mm" for side in SIDES.values()]),
    ):
        score.figures[name] = [errors_mm[key] for key in keys if key in errors_mm]
    score.figures["diameter_mm"] = [row.value or 0 for row in rows if row.key == "max_diameter_mm"]
    ends = (
        (sheet[key].section, reference[key].section) for key in (f"{side}_iliac_length_mm" for side in SIDES.values())
    )
    score.figures["end_error_mm"] = [float(np.linalg.norm(a.center_ras - b.center_ras)) for a, b in ends if a and b]


def _in_view(reference: Sheet) -> list[Row]:
    """The diameters and lengths that the labels give."""
    return [row for row in reference.rows if row.unit == "mm" and row.value is not None]


def _renal_ras(entry: Entry, labels: Volume) -> np.ndarray | None:
    if entry.renal_z_mm is None:
        return None
    points_ras = labels.to_ras(np.argwhere(labels.voxels == AORTA)[:, ::-1])
    apart_mm = np.abs(points_ras[:, 2] - entry.renal_z_mm)
    return np.append(points_ras[apart_mm < apart_mm.min() + 1, :2].mean(axis=0), entry.renal_z_mm)
