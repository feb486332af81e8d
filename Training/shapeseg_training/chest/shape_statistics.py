"""Make the shipped shape model: `python -m shapeseg_training.chest.shape_statistics scr_shapes.csv`."""

import sys
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from shapeseg.chest.shape_model import SHAPE_MODEL_PATH, ShapeModel, lung_box
from shapeseg.io.landmark_table import landmarks_from_rows
from shapeseg.io.spreadsheet import read_table

MODES = 48


def read_shapes(path: Path) -> np.ndarray:
    """Films × 166 × 2, from one table with the columns id, structure, x and y."""
    return np.stack(
        [landmarks_from_rows(list(rows), name) for name, rows in groupby(read_table(path), itemgetter("id"))]
    )


def learn_shape_model(shapes: np.ndarray) -> ShapeModel:
    centres, halves = lung_box(shapes)
    framed = (shapes - centres[:, None]) / halves[:, None]
    mean = framed.mean(axis=0)
    _, sizes, directions = np.linalg.svd((framed - mean).reshape(len(shapes), -1), full_matrices=False)
    modes = directions[:MODES] * sizes[:MODES, None] / np.sqrt(len(shapes) - 1)
    return ShapeModel(mean, modes.reshape(len(modes), -1, 2))


if __name__ == "__main__":
    model = learn_shape_model(read_shapes(Path(sys.argv[1])))
    np.savez(SHAPE_MODEL_PATH, mean=model.mean.astype(np.float32), modes=model.modes.astype(np.float32))
