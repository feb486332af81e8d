"""What a volume's header may claim. These checks run before any voxel is read."""

import os
from collections.abc import Sequence
from math import prod

import numpy as np

from shapeseg.errors import ShapeSegError

MAX_VOXELS = 4_000_000_000
MAX_VOXELS_PER_AXIS = 10_000
MIN_SPACING_MM, MAX_SPACING_MM = 0.05, 20.0
MAX_EXTENT_MM = 10_000.0
# The volume of a cell with unit edges: 1 when square, 0.87 at the steepest gantry tilt.
MIN_SQUARENESS = 0.5


def check_shape(size_ijk: Sequence[int], components: int, subject: str) -> None:
    """`subject` starts the sentence: "The scan", or a quoted file name."""
    size = " × ".join(map(str, size_ijk))
    if min(size_ijk, default=0) < 1:
        raise ShapeSegError(f"{subject} is damaged or empty: its size is given as {size or 0}.")
    if len(size_ijk) < 3 or min(size_ijk[:3]) == 1:
        raise ShapeSegError(f"{subject} is a single 2D image ({size}), not a 3D CT volume.")
    if prod(size_ijk[3:]) > 1:
        raise ShapeSegError(f"{subject} is 4D ({size}); save the frame that you want as a 3D volume.")
    if components > 1:
        raise ShapeSegError(f"{subject} has {components} values per voxel (colour or 4D), but a 3D CT volume has one.")
    if prod(size_ijk) > MAX_VOXELS or max(size_ijk) > MAX_VOXELS_PER_AXIS:
        raise ShapeSegError(
            f"{subject} is too large ({size}): the limit is {MAX_VOXELS:,} voxels "
            f"and {MAX_VOXELS_PER_AXIS:,} along an axis."
        )


def check_memory(shape: Sequence[int], dtype: np.dtype, subject: str) -> None:
    """A scan and its mask that outgrow the memory would swap for hours. Windows refuses the allocation itself."""
    if hasattr(os, "sysconf"):
        needed_gb = prod(shape) * (dtype.itemsize + 1) / 1e9
        installed_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
        if needed_gb > installed_gb:
            raise ShapeSegError(
                f"{subject} needs over {needed_gb:.1f} GB of memory and this computer has {installed_gb:.1f}; "
                "crop it or use thicker slices."
            )


def check_spacing(spacing_mm: np.ndarray, subject: str) -> None:
    if not np.all((spacing_mm >= MIN_SPACING_MM) & (spacing_mm <= MAX_SPACING_MM)):
        spacing = " × ".join(f"{step:.3g}" for step in spacing_mm)
        raise ShapeSegError(
            f"{subject} has a voxel spacing of {spacing} mm, but it must lie between "
            f"{MIN_SPACING_MM:g} and {MAX_SPACING_MM:g} mm."
        )


def check_grid(size_ijk: Sequence[int], ijk_to_ras: np.ndarray, subject: str) -> None:
    if not np.all(np.abs(ijk_to_ras) < 1e6):
        raise ShapeSegError(f"{subject} is damaged: its position or voxel spacing is not a usable number.")
    spacing_mm = np.linalg.norm(ijk_to_ras[:3, :3], axis=0)
    check_spacing(spacing_mm, subject)
    if abs(np.linalg.det(ijk_to_ras[:3, :3] / spacing_mm)) < MIN_SQUARENESS:
        raise ShapeSegError(f"{subject} is damaged: its axes are far from perpendicular.")
    if (extent_mm := max(spacing_mm * size_ijk[:3])) > MAX_EXTENT_MM:
        raise ShapeSegError(
            f"{subject} would be {extent_mm / 1000:.0f} m long, so its voxel spacing must be wrong; "
            f"the limit is {MAX_EXTENT_MM / 1000:.0f} m."
        )


def cut_short(subject: str) -> ShapeSegError:
    return ShapeSegError(f"{subject} is cut short or damaged: it does not hold the voxels that its header describes.")
