"""Landmarks as a CSV table: `structure,x,y`, a row for each landmark."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from shapeseg.chest.structures import LANDMARK_COUNT, OWNER, STRUCTURES
from shapeseg.errors import ShapeSegError
from shapeseg.io.spreadsheet import read_table, to_number


def write_landmarks(path: Path, landmarks_px: np.ndarray) -> None:
    """Structures whose landmarks are NaN are left out."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["structure", "x", "y"])
        for owner, (x, y) in zip(OWNER, landmarks_px, strict=True):
            if not np.isnan(x):
                writer.writerow([STRUCTURES[owner].name, f"{x:.3f}", f"{y:.3f}"])


def read_landmarks(path: Path) -> np.ndarray:
    """166 × 2, with NaN for the structures that the table leaves out."""
    return landmarks_from_rows(read_table(path), path.name)


def landmarks_from_rows(rows: list[dict[str, str]], name: str) -> np.ndarray:
    points = defaultdict(list)
    try:
        for row in rows:
            points[row["structure"].lower()].append([to_number(row["x"]), to_number(row["y"])])
    except (KeyError, ValueError) as error:
        raise ShapeSegError(f"'{name}' needs the columns structure, x and y, with numbers for x and y.") from error
    landmarks_px = np.full((LANDMARK_COUNT, 2), np.nan)
    spans = {structure.name: structure.span for structure in STRUCTURES}
    for structure, found in points.items():
        if structure not in spans:
            raise ShapeSegError(f"'{name}' names '{structure}', which is not one of {', '.join(spans)}.")
        outline = landmarks_px[spans[structure]]
        if len(found) != len(outline) or not np.isfinite(found).all():
            usable = np.isfinite(found).all(axis=1).sum()
            raise ShapeSegError(f"'{name}' has {usable} landmarks for {structure}, which needs {len(outline)}.")
        outline[:] = found
    return landmarks_px
