"""Lobes of a vessel's sections: stretches of outline that stand out between two notches."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeseg.aorta.vessels import ray_directions, unit

NOTCH_MM, POCKET_MM = 1.5, 0.4
"""How far an outline dips under its convex hull at a notch, and anywhere in the pocket around one."""
WIDEST_LOBE_DEG, LOWEST_LOBE_MM = 140.0, 4.0
WAIST = 0.95
"""A lobe has a waist if the chord between its notches is under this share of its width."""
LONG_LOBE_MM, MERGED_MM, LONGEST_MERGE_MM = 16.0, 1.0, 40.0


@dataclass(frozen=True, eq=False)
class Lobes:
    """Each array is shaped like the sections' radii."""

    rays: np.ndarray
    """Those that end in a lobe."""
    waisted: np.ndarray
    """Those that end in a lobe with a waist."""
    base_mm: np.ndarray
    """The radii, with the vessel's own wall carried on under each lobe."""


def find_lobes(radii_mm: np.ndarray, step_mm: float) -> Lobes:
    """For sections `step_mm` apart whose centres lie in the vessel itself."""
    count = radii_mm.shape[1]
    outlines_mm = radii_mm[..., None] * ray_directions(count)
    dips_mm = _dips(outlines_mm)
    rays, waisted = np.zeros((2, *radii_mm.shape), bool)
    for index in np.flatnonzero(dips_mm.max(axis=1) > NOTCH_MM):
        notches = _notches(dips_mm[index])
        for first, last in zip(notches, np.roll(notches, -1), strict=True):
            sector = (first + np.arange((last - first) % count + 1)) % count
            if 2 < len(sector) <= count * WIDEST_LOBE_DEG / 360 + 1 and _stands_out(radii_mm[index, sector]):
                rays[index, sector] = True
                waisted[index, sector] = _has_waist(outlines_mm[index, sector])
    long = ndimage.binary_opening(rays.any(axis=1), np.ones(round(LONG_LOBE_MM / step_mm) or 1, bool))
    starts = long | waisted.any(axis=1)
    for order in (slice(None), slice(None, None, -1)):
        _follow_merges(radii_mm[order], rays[order], starts[order], round(LONGEST_MERGE_MM / step_mm))
    base_mm = radii_mm.copy()
    for index in np.flatnonzero(rays.any(axis=1)):
        base_mm[index] = _under(radii_mm[index], rays[index])
    return Lobes(rays, waisted, base_mm)


def is_figure_of_eight(radii_mm: np.ndarray) -> bool:
    """Whether one outline has two notches, no further apart than the lobes on both sides are wide."""
    outline_mm = radii_mm[:, None] * ray_directions(len(radii_mm))
    notches = sorted(_notches(_dips(outline_mm[None])[0]))
    if len(notches) != 2:
        return False
    sides = np.split(np.roll(outline_mm, -notches[0], axis=0), [notches[1] - notches[0]])
    chord_mm = outline_mm[notches[1]] - outline_mm[notches[0]]
    return all(np.ptp(side @ unit(chord_mm)) > WAIST * np.linalg.norm(chord_mm) for side in sides)


def _dips(outlines_mm: np.ndarray) -> np.ndarray:
    """How far each point of some outlines lies under their convex hulls."""
    reach_mm = outlines_mm.astype(np.float32) @ ray_directions(2 * outlines_mm.shape[1]).T.astype(np.float32)
    return (reach_mm.max(axis=1, keepdims=True) - reach_mm).min(axis=2)


def _notches(dips_mm: np.ndarray) -> list[int]:
    """The deepest ray of each pocket."""
    order = np.roll(np.arange(len(dips_mm)), -dips_mm.argmin())
    pockets = np.split(order, np.flatnonzero(dips_mm[order] < POCKET_MM)[1:])
    return [int(pocket[dips_mm[pocket].argmax()]) for pocket in pockets if dips_mm[pocket].max() > NOTCH_MM]


def _stands_out(sector_mm: np.ndarray) -> bool:
    return bool(sector_mm.max() - sector_mm[[0, -1]].max() > LOWEST_LOBE_MM)


def _has_waist(outline_mm: np.ndarray) -> bool:
    chord_mm = outline_mm[-1] - outline_mm[0]
    return bool(np.linalg.norm(chord_mm) < WAIST * np.ptp(outline_mm @ unit(chord_mm)))


def _under(radii_mm: np.ndarray, lobe: np.ndarray) -> np.ndarray:
    """An oval through the rest of the outline, in place of the lobe."""
    lobe = lobe | np.roll(lobe, 1) | np.roll(lobe, -1)
    once = ray_directions(len(lobe))
    terms = np.c_[np.ones(len(lobe)), once, np.tile(once[::2], (2, 1))]
    # Where little of the outline is left, a circle is the safer guess.
    restraint = np.diag([1e-6, 0.01, 0.01, 0.5, 0.5])
    rest = terms[~lobe]
    oval_mm = terms @ np.linalg.solve(rest.T @ rest + restraint, rest.T @ radii_mm[~lobe])
    return np.where(lobe, np.minimum(oval_mm, radii_mm), radii_mm)


def _follow_merges(radii_mm: np.ndarray, rays: np.ndarray, starts: np.ndarray, most: int) -> None:
    """Adds to `rays` where a lobe from `starts` sinks into the vessel: its notches vanish well before it does."""
    sector, height_mm, left = rays[0], 0.0, 0
    for index, section_mm in enumerate(radii_mm):
        if starts[index] or (left and (rays[index] & sector).any()):
            sector, left = rays[index], most
            height_mm = (section_mm - _under(section_mm, sector)).max()
        elif left:
            before_mm, height_mm = height_mm, (section_mm - _under(section_mm, sector)).max()
            left = left - 1 if MERGED_MM < height_mm < before_mm + MERGED_MM else 0
            if left:
                rays[index] |= sector
