"""Parallel slices, at the positions that their headers give, on one even grid."""

from dataclasses import dataclass

import numpy as np

from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_series import SAME_PLACE_MM
from shapeseg.io.hounsfield import to_int16
from shapeseg.volume import Volume

MAX_GAP_MM = 10.5
# Headers round positions, some to a tenth of a millimetre.
_POSITION_TOLERANCE_MM = 0.15
ASTRAY_MM = 3 * _POSITION_TOLERANCE_MM
"""A slice that lies further than this from its place on a grid is not on that grid."""


@dataclass(frozen=True, eq=False)
class EvenGrid:
    """It runs from the first slice to the last. A tilted gantry gives a sheared grid, so no voxel is moved."""

    places_k: np.ndarray
    """Each slice's k, which is whole wherever it can be."""
    step_mm: np.ndarray
    """From one k to the next, in the frame of the positions."""
    gaps_mm: np.ndarray
    """Between each slice and the next."""

    @property
    def size_k(self) -> int:
        return round(self.places_k[-1]) + 1

    @property
    def complete(self) -> bool:
        """The slices are the grid's as they are."""
        return np.array_equal(self.places_k, np.arange(len(self.places_k)))

    def filled(self, slices: np.ndarray, ijk_to_ras: np.ndarray) -> tuple[Volume, tuple[str, ...]]:
        """The volume on this grid, which lies at `ijk_to_ras`, and a warning if that took interpolation."""
        if self.complete:
            return Volume(slices, ijk_to_ras), ()
        volume, (rows, columns) = Volume(self._interpolate(slices), ijk_to_ras), slices.shape[1:3]
        widest_at_ras = volume.to_ras([columns / 2, rows / 2, self.places_k[self.gaps_mm.argmax() :][:2].mean()])
        return volume, (
            f"The scan's slices are unevenly spaced or some are missing: gaps of up to {self.gaps_mm.max():.3g} mm, "
            f"as near S = {widest_at_ras[2]:.0f} mm, were filled by interpolation.",
        )

    def _interpolate(self, slices: np.ndarray) -> np.ndarray:
        between = np.interp(np.arange(self.size_k), self.places_k, np.arange(len(slices)))
        voxels = np.empty((len(between), *slices.shape[1:]), np.int16)
        for plane, index in zip(voxels, between, strict=True):
            below = min(int(index), len(slices) - 2)
            weight = np.float32(index - below)
            plane[:] = to_int16(slices[below] * (1 - weight) + slices[below + 1] * weight)
        return voxels


def even_grid(points_mm: np.ndarray, axes: np.ndarray, subject: str) -> EvenGrid:
    """For two or more slices in their order, along either side of the normal to their two `axes`.

    `points_mm` is [slice, point, 3]: the same one or more points of each slice, such as its corners.
    """
    normal, offsets_mm = np.cross(*axes), points_mm[:, 0] - points_mm[0, 0]
    depths_mm = offsets_mm @ normal / (np.linalg.norm(normal) or 1)
    depths_mm *= np.sign(depths_mm[-1])
    places_k = _places_k(depths_mm, subject)
    step_mm = offsets_mm[-1] / places_k[-1]
    if np.abs(points_mm - points_mm[0] - places_k[:, None, None] * step_mm).max() > ASTRAY_MM:
        raise ShapeSegError(f"{subject} has slices that are shifted sideways against each other; resample it first.")
    return EvenGrid(places_k, step_mm, np.diff(depths_mm))


def _places_k(depths_mm: np.ndarray, subject: str) -> np.ndarray:
    gaps_mm = np.diff(depths_mm)
    if gaps_mm.min() < SAME_PLACE_MM:
        raise ShapeSegError(f"{subject} has several slices in one place; load one acquisition of the series by itself.")
    usual_mm = max(np.quantile(gaps_mm, 0.25, method="lower"), gaps_mm.mean() / 4)
    if gaps_mm.max() > max(MAX_GAP_MM, 1.5 * usual_mm):
        raise ShapeSegError(
            f"{subject} has missing slices: there is a gap of {gaps_mm.max():.3g} mm "
            f"where the others are {usual_mm:.3g} mm apart."
        )
    whole_k = np.concatenate([[0], np.cumsum(np.maximum(1, np.round(gaps_mm / usual_mm)))])
    if np.abs(whole_k * depths_mm[-1] / whole_k[-1] - depths_mm).max() <= _POSITION_TOLERANCE_MM:
        return whole_k
    return depths_mm / depths_mm[-1] * round(depths_mm[-1] / usual_mm)
