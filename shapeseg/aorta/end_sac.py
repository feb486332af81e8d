"""A sac in which the mask ends.

Sections cross a lopsided sac in the direction that the vessel has before and after it. With nothing after it they
would turn with its centroids, and cut it obliquely.
"""

from dataclasses import dataclass

import numpy as np

from shapeseg.aorta.paths import Path
from shapeseg.aorta.vessels import Branch, arc_lengths, ray_directions, unit
from shapeseg.aorta.wall import values_at
from shapeseg.volume import Volume

SAC, NECK = 1.4, 1.1
"""Times the narrowest diameter before the sac."""
NECK_CHORD_MM = 15
LEAST_TURN_DEG = 4.0
FLATTEST = 0.6
"""A sac's minor over its major diameter. A flatter section runs along a vessel that has turned."""


@dataclass(frozen=True, eq=False)
class Neck:
    """Where a vessel enters such a sac."""

    point_ras: np.ndarray
    heading_ras: np.ndarray
    """Into the sac."""
    flow: int
    """1 if that is with the flow, -1 if against it."""

    def beyond_mm(self, points_ras: np.ndarray) -> np.ndarray:
        """How far into the sac the points of a centerline lie. It is negative, and falls, all the way before it."""
        onwards_ras = points_ras[:: self.flow]
        before = int(np.linalg.norm(onwards_ras - self.point_ras, axis=1).argmin())
        distance_mm = arc_lengths(onwards_ras)
        return (distance_mm - distance_mm[before])[:: self.flow]


def straight_through_sac(branch: Branch, flow: int, mask: Volume) -> tuple[Path, Neck] | None:
    """A rough path that keeps the neck's direction to one end, if a sac there is a bulge on so straight a vessel."""
    path = Path(branch.points_ras, np.median(branch.radii_mm, axis=1))[::flow]
    radii_mm, distance_mm = path.depth_mm, path.distance_mm
    apex = int(np.where(distance_mm[-1] - distance_mm < 2.5 * radii_mm + 10, radii_mm, 0).argmax())
    before = np.flatnonzero((distance_mm > distance_mm[apex] - 3 * radii_mm[apex] - 20)[: apex + 1])
    narrow_mm = radii_mm[before].min()
    last = before[radii_mm[before] <= NECK * narrow_mm][-1] - 3
    if radii_mm[apex] < SAC * narrow_mm or last < NECK_CHORD_MM / 2:
        return None
    start_ras = path.points_ras[last]
    heading_ras = unit(start_ras - path.points_ras[max(last - NECK_CHORD_MM, 0)])
    if abs(branch.frames_ras[::flow][apex, 2] @ heading_ras) > np.cos(np.radians(LEAST_TURN_DEG)):
        return None

    reach_mm = np.arange(1.0, distance_mm[-1] - distance_mm[last] + radii_mm[apex])
    line_ras = start_ras + reach_mm[:, None] * heading_ras
    ring_ras = 0.6 * narrow_mm * ray_directions(8) @ np.linalg.svd(heading_ras[None])[2][1:]
    inside = np.logical_and.accumulate(values_at(mask, line_ras[:, None] + ring_ras).all(axis=1))
    # A vessel that has really turned carries on beyond where the straight line leaves it.
    if inside.sum() < max((path.points_ras[-1] - start_ras) @ heading_ras - 0.4 * radii_mm[apex], 1):
        return None
    straight = path[: last + 1] + Path(line_ras[inside], np.full(inside.sum(), narrow_mm))
    return straight[::flow], Neck(start_ras, heading_ras, flow)


def is_truer(straight: Branch, turning: Branch, neck: Neck) -> bool:
    """An oblique section is longer, unless the mask's end cuts it off, and misses the sac's full width."""
    widest = [branch.widest(neck.beyond_mm(branch.points_ras) > 0) for branch in (straight, turning)]
    if widest[0] is None or widest[1] is None:
        return widest[0] is not None
    if straight.minor_mm[widest[0]] < FLATTEST * straight.major_mm[widest[0]]:
        return False
    whole = np.flatnonzero(turning.whole)[:: neck.flow]
    still_widening = abs(whole[-1] - widest[1]) < 3 and np.ptp(turning.major_mm[whole[-8:]]) > 1
    no_longer = straight.major_mm[widest[0]] < turning.major_mm[widest[1]] + 1
    return bool((still_widening or no_longer) and straight.minor_mm[widest[0]] > turning.minor_mm[widest[1]])
