"""Any film, whatever its size, aspect and grey scale, as one square of values from 0 to 1."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

WORKING_SIZE = 512
QUANTILES = np.linspace(0.002, 0.998, 25)
# Sparse ranges of grey, such as the gap up to burnt-in text, shrink to this share of an even step. Crowded ranges
# are not stretched, since that would raise the noise in a flat background.
MAX_STEP = 0.8


@dataclass(frozen=True, eq=False)
class WorkingImage:
    """Points on it run from -1 to 1 between its edges, as torch's `grid_sample` takes them."""

    values: np.ndarray
    centre_px: np.ndarray
    half_px: np.ndarray

    def to_film(self, points: np.ndarray) -> np.ndarray:
        return self.centre_px + points * self.half_px

    def from_film(self, points_px: np.ndarray) -> np.ndarray:
        return (points_px - self.centre_px) / self.half_px


def working_image(pixels: np.ndarray) -> WorkingImage:
    """Each step treats a negative or a turned film like the clean one, so their working images match too."""
    rows, columns = _inside_padding(pixels)
    inner = Image.fromarray(np.ascontiguousarray(pixels[rows, columns], np.float32))
    values = np.asarray(inner.resize((WORKING_SIZE, WORKING_SIZE), Image.Resampling.BILINEAR))
    low, high = np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])
    return WorkingImage(_equalise(values), (low + high - 1) / 2, (high - low) / 2)


def _inside_padding(pixels: np.ndarray) -> tuple[slice, slice]:
    """Leaves out the outer rows and columns that hold one value, as in a screenshot or a padded export."""
    box = [slice(0, size) for size in pixels.shape]
    # Once the bars above and below are gone, bars of another grey at the sides are uniform too.
    for axis in (0, 1, 0):
        inner = pixels[box[0], box[1]]
        varied = box[axis].start + np.flatnonzero(inner.min(axis=1 - axis) != inner.max(axis=1 - axis))
        if len(varied):
            box[axis] = slice(varied[0], varied[-1] + 1)
    return box[0], box[1]


def _equalise(values: np.ndarray) -> np.ndarray:
    levels = np.quantile(np.sort(values, axis=None), QUANTILES)
    steps = np.minimum(np.diff(levels), MAX_STEP * (levels[-3] - levels[2]) / len(levels))
    if steps.sum() == 0:
        return np.zeros(values.shape, np.float32)
    return np.interp(values, levels, np.append(0, steps.cumsum() / steps.sum())).astype(np.float32)
