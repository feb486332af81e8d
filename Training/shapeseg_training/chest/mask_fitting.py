"""From a mask to landmarks: the SCR shape is bent until its polygon lies on the mask's outline."""

from functools import cache

import numpy as np
from scipy import ndimage
from skimage.measure import find_contours

from shapeseg.chest.outlines import area, nearest_on_outline
from shapeseg.chest.shape_model import shape_model
from shapeseg.chest.structures import STRUCTURES, Structure

OUTLINE_POINTS = 240
# The outline's assumed noise, in half widths of the structure. It falls, so that the stiff modes are fitted first.
NOISE = np.geomspace(0.6, 0.012, 24)
# Pairs of points also pull along the outline, a little, or landmarks could slide anywhere.
SLIDING_WEIGHT = 0.03


def mask_outline(mask: np.ndarray, count: int = OUTLINE_POINTS) -> np.ndarray:
    """Evenly spaced (x, y) round the mask's largest piece."""
    rows, columns = ndimage.find_objects(mask.astype(np.uint8))[0]
    contours = find_contours(np.pad(mask[rows, columns], 1).astype(float), 0.5)
    return resample(max(contours, key=area)[:, ::-1] + [columns.start - 1, rows.start - 1], count)


def resample(outline: np.ndarray, count: int) -> np.ndarray:
    closed = np.vstack([outline, outline[:1]])
    length = np.append(0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum())
    places = np.linspace(0, length[-1], count, endpoint=False)
    return np.column_stack([np.interp(places, length, values) for values in closed.T])


def fit_to_mask(structure: Structure, mask: np.ndarray, guess_px: np.ndarray | None = None) -> np.ndarray:
    """The structure's landmarks on the mask's outline. A guess says where along the outline each belongs."""
    outline_px = mask_outline(mask)
    centre, half = _box(outline_px)
    outline = (outline_px - centre) / half.mean()
    mean, precision = _prior(STRUCTURES.index(structure))
    start = (mean * half if guess_px is None else guess_px - centre) / half.mean()
    landmarks = start
    for noise in NOISE if guess_px is None else NOISE[len(NOISE) // 2 :]:
        equations, targets = _pairings(landmarks, outline)
        normal = equations.T @ equations + noise**2 * precision
        shift = np.linalg.solve(normal, equations.T @ (targets - equations @ start.ravel()))
        landmarks = start + shift.reshape(-1, 2)
    return centre + landmarks * half.mean()


def _pairings(landmarks: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear equations that put each outline point on its nearest edge, and each landmark on the outline."""
    count = len(landmarks)
    edge, along, _ = nearest_on_outline(outline, landmarks)
    identity = np.eye(count)
    blends = np.vstack(
        [identity[edge] * (1 - along[:, None]) + identity[(edge + 1) % count] * along[:, None], identity]
    )
    partners = np.append(np.arange(len(outline)), nearest_on_outline(landmarks, outline)[0])
    tangents = (np.roll(outline, -2, axis=0) - np.roll(outline, 2, axis=0))[partners]
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-12
    directions = np.stack([tangents[:, ::-1] * [1, -1], tangents * np.sqrt(SLIDING_WEIGHT)])
    equations = (blends[None, :, :, None] * directions[:, :, None]).reshape(-1, 2 * count)
    return equations, (directions * outline[partners]).sum(axis=2).ravel()


@cache
def _prior(index: int) -> tuple[np.ndarray, np.ndarray]:
    """The structure's mean in its own box, and the inverse covariance of the SCR modes plus small local bends."""
    model, span = shape_model(), STRUCTURES[index].span
    centre, half = _box(model.mean[span])
    mean, modes = (model.mean[span] - centre) / half, model.modes[:, span].reshape(len(model.modes), -1) / half.mean()
    bends = 0.05**2 * model.nearness(half.mean() / 2)[span, span] + 0.01**2 * np.eye(len(mean))
    return mean, np.linalg.inv(modes.T @ modes + np.kron(bends, np.eye(2)))


def _box(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (points.max(axis=0) + points.min(axis=0)) / 2, np.ptp(points, axis=0) / 2
