"""Seeded masks of diseased vessels, each with the values that its geometry gives."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from analytic_aorta import capsule, drawn, ramp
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


def winding_iliac(seed, apart_mm=(-1, 5)):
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


def _leaning(rng, most_deg=35):
    """Rows: a direction across a vessel, another, and the vessel's own, towards the head."""
    angles = rng.uniform(0, 360), rng.uniform(0, most_deg), rng.uniform(0, 360)
    return Rotation.from_euler("zxz", angles, degrees=True).as_matrix().T


def _in_frame(inside, frame, low_mm, high_mm, rng, cut_s=(-np.inf, np.inf)):
    """The mask of a function of a frame's coordinates, in a box of them. The scan may end at `cut_s`."""
    corners_ras = np.array(list(product(*zip(low_mm, high_mm, strict=True)))) @ frame
    low, high = corners_ras.min(axis=0) - 7 - rng.uniform(0, 1, 3), corners_ras.max(axis=0) + 7
    low[2], high[2] = max(low[2], cut_s[0]), min(high[2], cut_s[1])

    def inside_ras(*ras):
        x, y, z = (sum(np.float32(w) * np.float32(axis) for w, axis in zip(way, ras, strict=True)) for way in frame)
        return inside(x, y, z) & (z > low_mm[2]) & (z < high_mm[2])

    return drawn(inside_ras, low, high, random_spacing(rng))


def saccular(seed):
    """A ball of 12 to 36 mm on a straight vessel, from half sunk into it to nearly free of it."""
    rng = np.random.default_rng(seed)
    radius, pouch = rng.uniform(8, 15), rng.uniform(6, 18)
    offset = radius + pouch * rng.uniform(0, 0.8)

    def inside(x, y, z):
        return (np.hypot(x, y) < radius) | ((x - offset) ** 2 + y**2 + z**2 < pouch**2)

    box = (-radius, -18, -65), (offset + pouch, 18, 65)
    return radius + offset + pouch, _in_frame(inside, _leaning(rng), *box, rng)


def branched(seed):
    """A straight vessel with two branches of 4 to 9 mm, from stumps to long ones, of which one may divide."""
    rng = np.random.default_rng(seed)
    radius, branches = rng.uniform(9, 14), []
    for level, turn in ((20, 0), (rng.uniform(-10, 10), rng.uniform(1, 5))):
        slope = np.radians(rng.uniform(0, 55))
        way = np.array([np.cos(turn) * np.cos(slope), np.sin(turn) * np.cos(slope), -np.sin(slope)])
        end = (0, 0, level) + way * (radius / np.cos(slope) + rng.uniform(5, 30))
        branches.append(((0, 0, level), end, rng.uniform(2, 4.5)))
    if seed % 2:
        fork = branches[0][1]
        branches += [(fork, fork + np.array([8, side, 0]), 2.5) for side in (15, -15)]

    def inside(*xyz):
        return np.any([np.hypot(*xyz[:2]) < radius, *(capsule(*xyz, *branch) for branch in branches)], axis=0)

    return 2 * radius, _in_frame(inside, _leaning(rng), (-45, -45, -65), (55, 45, 65), rng)


def touching(seed):
    """A sac and a vessel with the same label that runs along it, leaves it at a shallow angle, or crosses it."""
    rng = np.random.default_rng(seed)
    neck, sac, other = rng.uniform(10, 13), rng.uniform(15, 28), rng.uniform(5, 9.5)
    apart = other * rng.uniform(0.6, 1)

    def wall(z):
        return neck + (sac - neck) * ramp(1 - np.abs(z) / 60)

    def inside(x, y, z):
        if seed % 3 == 0:
            second = (np.hypot(x - wall(z) - apart, y) < other) & (np.abs(z) < 45)
        elif seed % 3 == 1:
            second = (np.hypot(x - wall(z) - np.minimum(apart, (10 - z) * 0.4 - other), y) < other) & (z < 10)
        else:
            second = capsule(x, y, z, (sac + apart, -26, -12), (sac + apart, 26, 12), other)
        return (np.hypot(x, y) < wall(z)) | second

    box = (-sac, -36, -80), (sac + 2 * other, 36, 80)
    return 2 * sac, _in_frame(inside, _leaning(rng, 25), *box, rng, (-45 if seed % 3 == 1 else -np.inf, np.inf))


def lopsided_at_the_end(seed):
    """A short sac with one straight wall. The mask or the scan ends at either end of it, or soon after its apex."""
    rng = np.random.default_rng(seed)
    neck, sac = rng.uniform(9, 13), rng.uniform(24, 40)
    half, lopsided, power = sac * rng.uniform(0.85, 1.3), rng.uniform(0.6, 1), rng.uniform(0.7, 1.5)
    beyond = half + rng.uniform(0, 12) if seed % 2 else half * rng.uniform(0.45, 1)
    way = -1 if seed % 5 == 4 else 1

    def inside(x, y, z):
        radius = neck + (sac - neck) * np.cos(np.pi / 2 * (z / half).clip(-1, 1)).clip(0) ** power
        return np.hypot(x - lopsided * (radius - neck), y) < radius

    ends = sorted([-way * beyond, way * (half + 50)])
    by_scan = seed % 4 == 2 and way > 0
    box = (-sac, -sac, ends[0] - 20 * by_scan), (2 * sac - neck, sac, ends[1])
    frame = _leaning(rng, 8 if by_scan else 30)
    return 2 * sac, _in_frame(inside, frame, *box, rng, (ends[0] if by_scan else -np.inf, np.inf))


def side_by_side(seed):
    """Two vessels, nearly alike, that touch from some level down to the scan's end."""
    rng = np.random.default_rng(seed)
    radius = rng.uniform(10, 20)
    other = radius * rng.uniform(0.5, 0.9)
    apart, top = (radius + other) * rng.uniform(0.85, 1), rng.uniform(-20, 70)

    def inside(x, y, z):
        return (np.hypot(x, y) < radius) | ((np.hypot(x - apart, y) < other) & (z < top))

    box = (-radius, -radius, -80), (apart + other, radius, 80)
    return 2 * radius, _in_frame(inside, _leaning(rng, 15), *box, rng, (-55, 55))
