"""Seeded masks of diseased vessels, each with the values that its geometry gives."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from analytic_aorta import ramp
from shapeseg.aorta.vessels import arc_lengths, unit
from shapeseg.volume import Volume

STEP_MM = 0.5


def random_spacing(rng):
    pixel_mm = rng.uniform(0.7, 1)
    return pixel_mm, pixel_mm, rng.uniform(1, 3)


def painted(tubes, spacing_mm, bottom_s=None):
    """Each tube is a label, centres and radii of balls, and a function of R, A and S that bounds them, or None."""
    balls = np.concatenate([np.c_[points, radii] for _, points, radii, _ in tubes])
    low, high = (balls[:, :3] - balls[:, 3:]).min(axis=0) - 7, (balls[:, :3] + balls[:, 3:]).max(axis=0) + 7
    low[2] = low[2] if bottom_s is None else bottom_s
    axes = [np.arange(*limits) for limits in zip(low, high, spacing_mm, strict=True)]
    voxels = np.zeros([len(axis) for axis in axes[::-1]], np.uint8)
    for label, points, radii, bound in tubes:
        for point, radius in zip(points, radii, strict=True):
            box = [slice(*np.searchsorted(x, [at - radius, at + radius])) for x, at in zip(axes, point, strict=True)]
            s, a, r = np.ix_(*(axis[part] for axis, part in zip(axes[::-1], box[::-1], strict=True)))
            inside = (r - point[0]) ** 2 + (a - point[1]) ** 2 + (s - point[2]) ** 2 < radius**2
            voxels[*box[::-1]][inside & bound(r, a, s) if bound else inside] = label
    ijk_to_ras = np.diag([*spacing_mm, 1.0])
    ijk_to_ras[:3, 3] = low
    return Volume(voxels, ijk_to_ras)


def straight(start_ras, end_ras, radius_mm):
    count = int(np.linalg.norm(np.subtract(end_ras, start_ras)) / STEP_MM) + 1
    return np.linspace(start_ras, end_ras, count), np.full(count, radius_mm)


@dataclass(frozen=True, eq=False)
class Limb:
    """An iliac artery that leaves the origin."""

    points_ras: np.ndarray
    radii_mm: np.ndarray
    common_mm: float

    @property
    def along_mm(self):
        return arc_lengths(self.points_ras)

    def at(self, mm):
        return self.points_ras[np.searchsorted(self.along_mm, mm)]

    @property
    def truth(self):
        common = self.along_mm <= self.common_mm
        return {
            "max_diameter_mm": 2 * self.radii_mm[common].max(),
            "landing_diameter_mm": 2 * self.radii_mm[common & (self.along_mm > self.common_mm - 15)].mean(),
            "length_mm": self.common_mm,
        }

    def tubes(self, label):
        """The labels change across the vessel, as its ends do."""
        cut = np.searchsorted(self.along_mm, self.common_mm)
        point, heading = self.points_ras[cut], unit(self.points_ras[cut + 1] - self.points_ras[cut - 1])

        def upstream(r, a, s):
            return sum((x - at) * way for x, at, way in zip((r, a, s), point, heading, strict=True)) < 0

        near = slice(cut - 20, cut + 20)
        return [
            (label, self.points_ras[:cut], self.radii_mm[:cut], None),
            (label + 2, self.points_ras[cut:], self.radii_mm[cut:], None),
            (label, self.points_ras[near], self.radii_mm[near], upstream),
        ]


def limb(side, radius_mm=6.0, common_mm=55.0, sac_mm=None, loop=None, length_mm=130.0):
    """`side` is 1 for the right. A `loop` is its start, its radius, its drop in one turn and its axis's tilt."""
    along = np.arange(0, length_mm, STEP_MM)
    headings = np.tile([side * np.sin(0.6), 0, -np.cos(0.6)], (len(along), 1))
    if loop:
        start_mm, loop_mm, drop_mm, tilt_deg = loop
        turn_mm = np.hypot(2 * np.pi * loop_mm, drop_mm)
        angle = 2 * np.pi * np.clip((along - start_mm) / turn_mm, 0, 1.15)
        coil = unit(np.c_[side * np.cos(angle), np.sin(angle), np.full(len(angle), -drop_mm / (2 * np.pi * loop_mm))])
        coil = Rotation.from_euler("x", tilt_deg, degrees=True).apply(coil)
        share = (ramp((along - start_mm + 20) / 20) * ramp((start_mm + 1.15 * turn_mm + 20 - along) / 20))[:, None]
        headings = unit(headings * (1 - share) + coil * share)
    radii = np.full(len(along), radius_mm)
    if sac_mm:
        # As the envelope of balls, of which the largest is the sac's diameter.
        radii += (sac_mm / 2 - radius_mm) * ramp(1 - np.abs(along - 14 - 0.9 * sac_mm) / (0.9 * sac_mm))
    return Limb(np.r_[np.zeros((1, 3)), headings[:-1].cumsum(axis=0) * STEP_MM], radii, common_mm)


def forked(right, left, spacing_mm=(1.0, 1.0, 2.0), bottom_s=None):
    """A straight aorta of 20 mm that ends at the origin."""
    trunk = (1, *straight((0, 0, 90), (0, 0, 0), 10), lambda r, a, s: s >= 0)
    return painted([*right.tubes(2), *left.tubes(3), trunk], spacing_mm, bottom_s)


def winding_iliac(seed, apart_mm=(6, 9)):
    """A right iliac with a full loop near the slice plane, in either of its parts, and that gap between its turns."""
    rng = np.random.default_rng(seed)
    radius_mm = rng.uniform(4.5, 7)
    loop = rng.uniform(42, 60), rng.uniform(13, 20), 2 * radius_mm + rng.uniform(*apart_mm), rng.uniform(-20, 20)
    right = limb(1, radius_mm, rng.uniform(45, 170), loop=loop, length_mm=260)
    return right, forked(right, limb(-1, length_mm=80), random_spacing(rng))


def iliac_aneurysm(seed):
    """A right common iliac with a sac of 25 to 40 mm, which may press on the left one."""
    rng = np.random.default_rng(seed)
    sac_mm = rng.uniform(25, 40)
    right = limb(1, rng.uniform(5, 7.5), 1.8 * sac_mm + rng.uniform(25, 35), sac_mm, length_mm=140)
    return right, forked(right, limb(-1, length_mm=80), random_spacing(rng))
