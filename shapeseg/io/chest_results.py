"""The chest's result files. The curves and masks lie where Slicer puts the input."""

from pathlib import Path
from typing import Any

import numpy as np

from shapeseg.chest.outlines import fill
from shapeseg.chest.result import ChestResult
from shapeseg.chest.structures import STRUCTURES
from shapeseg.io.results import Markup, write_markups, write_segmentation
from shapeseg.io.segments import CHEST_SEGMENTS
from shapeseg.volume import Volume


def write_curves(path: Path, result: ChestResult) -> None:
    picture = Volume(result.film.pixels[None], result.film.ijk_to_ras)
    points_ras = picture.to_ras(np.pad(result.landmarks, ((0, 0), (0, 1))))
    curves = [
        Markup("ClosedCurve", part.title, points_ras[part.span], CHEST_SEGMENTS[part.name].colour)
        for part in STRUCTURES
    ]
    write_markups(path, curves)


def write_masks(path: Path, result: ChestResult) -> None:
    """A layer for each structure, since any two may overlap. Its label is its number, from 1."""
    shape = result.film.pixels.shape
    labels = np.empty((1, *shape, len(STRUCTURES)), np.uint8)
    for layer, part in enumerate(STRUCTURES):
        labels[0, ..., layer] = fill(result.landmarks[part.span], shape) * np.uint8(layer + 1)
    layers = [{layer + 1: CHEST_SEGMENTS[part.name]} for layer, part in enumerate(STRUCTURES)]
    write_segmentation(path, Volume(labels, result.film.ijk_to_ras), layers)


def chest_record(result: ChestResult) -> dict[str, Any]:
    """What measurements.json holds."""
    measurements, film = result.measurements, result.film
    return {
        **{key: None if value is None else round(value, 4) for key, value in measurements.values.items()},
        **{f"{key}_note": doubt for key, doubt in measurements.doubts.items()},
        "view": film.view,
        "pixel_size_source": film.pixel_mm_source,
        "upright_after_turn_deg": 90 * result.pose.quarter_turns,
        "mirrored": result.pose.mirrored,
        "negative": result.pose.negative,
        "landmark_uncertainty_px": result.uncertainty_px.round(2).tolist(),
        "warnings": list(result.warnings),
        "not_measured": measurements.not_measured,
    }
