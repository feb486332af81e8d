"""Scoring a model in training on whole scans: by its worst errors and its diameters, as well as by overlap."""

import numpy as np

from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF, OSTIA
from shapeseg.aorta.model import AortaModel
from shapeseg.aorta.ostia import read_heatmaps
from shapeseg_training.aorta.dataset import Case
from shapeseg_training.metrics import dice, surface_errors

# What each figure adds to the score, per unit. A millimetre of diameter is worth two points of Dice.
WORTH = {
    "aorta_dice": 0.35,
    "sac_dice": 0.25,
    "iliac_dice": 0.2,
    "external_dice": 0.1,
    "winding_dice": 0.1,
    "diameter_error_mm": -0.007,
    "worst_wall_mm": -0.001,
    "renal_error_mm": -0.005,
    "ostia_error_mm": -0.003,
}
GROSS_MM = 20.0  # an error counts as no more than this
WINDOW_SHIFTS_MM = (-12.0, 0.0, 12.0)


def score(figures: dict[str, float]) -> float:
    return sum(WORTH[name] * value for name, value in figures.items())


def iliac_dices(found: np.ndarray, true: np.ndarray) -> dict[str, list[float]]:
    """Of the common and of the external iliacs, for each side that the reference has."""
    kinds = {"iliac_dice": [*EXTERNAL_ILIAC_OF], "external_dice": [*EXTERNAL_ILIAC_OF.values()]}
    return {name: [dice(found == p, true == p) for p in parts if p in true] for name, parts in kinds.items()}


def outline_figures(cases: list[Case], found: list[np.ndarray]) -> dict[str, float]:
    columns: dict[str, list[float]] = {name: [] for name in WORTH}
    for case, labels in zip(cases, found, strict=True):
        ours, true = labels == AORTA, case.labels == AORTA
        columns["aorta_dice"].append(dice(ours, true))
        for name, sides in iliac_dices(labels, case.labels).items():
            columns[name] += sides
        # Of the circle with each slice's area, as pixels are 1 mm.
        ours_mm, true_mm = (2 * np.sqrt(mask.sum(axis=(1, 2)) / np.pi) for mask in (ours, true))
        columns["diameter_error_mm"].append(float(np.median(np.abs(ours_mm - true_mm)[true_mm > 0])))
        apart_mm = surface_errors(ours, true, case.scan.spacing_mm[::-1])[1] if ours.any() else GROSS_MM
        columns["worst_wall_mm"].append(min(GROSS_MM, float(np.percentile(apart_mm, 99))))
    return {name: float(np.mean(values)) for name, values in columns.items() if values}


def ostia_figures(cases: list[Case], model: AortaModel) -> dict[str, float]:
    """From windows that are as far off as a locator's may be."""
    levels_mm, ostia_mm = [], []
    for case in cases:
        if case.renal_z_mm is None:
            continue
        points_ras = case.scan.to_ras(np.argwhere(case.labels == AORTA)[:, ::-1])
        for shift_mm in WINDOW_SHIFTS_MM:
            apart_mm = np.abs(points_ras[:, 2] - case.renal_z_mm - shift_mm)
            peaks = read_heatmaps(case.scan, points_ras[apart_mm < apart_mm.min() + 1].mean(axis=0), model)
            levels_mm.append(abs(peaks.level.point_ras[2] - case.renal_z_mm))
            marked = [name for name in OSTIA if name in case.ostia_ras]
            ostia_mm += [np.linalg.norm(peaks.ostia[name].point_ras - case.ostia_ras[name]) for name in marked]
    errors_mm = {"renal_error_mm": levels_mm, "ostia_error_mm": ostia_mm}
    return {name: float(np.minimum(values, GROSS_MM).mean()) for name, values in errors_mm.items() if values}
