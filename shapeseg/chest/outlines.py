"""Closed outlines as polygons: their area, their pixels, and keeping them from crossing themselves."""

import numpy as np

from shapeseg.chest.structures import STRUCTURES
from shapeseg.errors import ShapeSegError

MAX_UNTANGLING_STEPS = 300


def area(outline: np.ndarray) -> float:
    return abs(float(_cross(outline, np.roll(outline, -1, axis=0)).sum())) / 2


def fill(outline_px: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels, [y, x], whose centres lie inside the outline."""
    height, width = shape[:2]
    rows, columns = level_crossings(outline_px, np.arange(height))
    toggles = np.zeros((height, width + 1), np.uint8)
    np.bitwise_xor.at(toggles, (rows, np.ceil(columns).clip(0, width).astype(int)), 1)
    return np.bitwise_xor.accumulate(toggles[:, :width], axis=1).view(bool)


def masks(landmarks_px: np.ndarray, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """A mask for each structure, by name. The clavicles overlap the lungs."""
    return {structure.name: fill(landmarks_px[structure.span], shape) for structure in STRUCTURES}


def level_crossings(outline: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wherever the outline crosses a line y = level: that level's index, and x."""
    start, end = outline, np.roll(outline, -1, axis=0)
    level, edge = np.nonzero((start[:, 1] <= levels[:, None]) != (end[:, 1] <= levels[:, None]))
    along = (levels[level] - start[edge, 1]) / (end[edge, 1] - start[edge, 1])
    return level, start[edge, 0] + along * (end[edge, 0] - start[edge, 0])


def nearest_on_outline(points: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point: the nearest edge, the fraction along that edge, and the distance."""
    edges = np.roll(outline, -1, axis=0) - outline
    dx, dy = points[:, :1] - outline[:, 0], points[:, 1:] - outline[:, 1]
    along = ((dx * edges[:, 0] + dy * edges[:, 1]) / np.maximum((edges**2).sum(axis=1), 1e-12)).clip(0, 1)
    squared = (dx - along * edges[:, 0]) ** 2 + (dy - along * edges[:, 1]) ** 2
    nearest = np.arange(len(points)), squared.argmin(axis=1)
    return nearest[1], along[nearest], np.sqrt(squared[nearest])


def crossing_edges(outline: np.ndarray) -> np.ndarray:
    """The pairs of edges that cross, each named by its first point."""
    end = np.roll(outline, -1, axis=0)
    edges = (end - outline)[:, None]
    straddles = _cross(edges, outline - outline[:, None]) * _cross(edges, end - outline[:, None]) < 0
    return np.argwhere(np.triu(straddles & straddles.T))


def untangle(landmarks: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """The landmarks with every loop undone. Pinned ones stay put, and so do outlines without a loop."""
    landmarks = landmarks.copy()
    for structure in STRUCTURES:
        outline = landmarks[structure.span]
        for _ in range(MAX_UNTANGLING_STEPS):
            crossings = crossing_edges(outline)
            if not len(crossings):
                break
            _undo_loop(outline, crossings[0, 0], crossings[0, 1], pinned[structure.span])
        else:
            raise ShapeSegError(f"The pinned points make the {structure.title.lower()} cross itself; move one back.")
    return landmarks


def _undo_loop(outline: np.ndarray, first_edge: int, second_edge: int, pinned: np.ndarray) -> None:
    """Walk the smaller loop the other way. That shortens the outline, so without pins it can't go on for ever."""
    count = len(outline)
    loops = np.arange(first_edge + 1, second_edge + 1), np.arange(second_edge + 1, first_edge + count + 1) % count
    loop = min(loops, key=len)
    path = outline[[loop[0] - 1, *loop[::-1], (loop[-1] + 1) % count]]
    # A pin keeps its number, so the loop's other points are dealt out again on either side of it.
    last = len(path) - 1
    pins = np.flatnonzero(pinned[loop]) + 1
    places = np.interp(np.arange(1, last), [0, *pins, last], [0, *(last - pins), last])
    outline[loop] = np.column_stack([np.interp(places, np.arange(len(path)), values) for values in path.T])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
