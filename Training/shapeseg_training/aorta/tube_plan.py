"""Drawing at random what the scans lack, each as a chain of balls: diseased arteries, and things that aren't any."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeseg.aorta.vessels import arc_lengths
from shapeseg_training.aorta.iliac_course import STEP_MM, IliacCourse
from shapeseg_training.aorta.source import Source

BALL_STEP_MM = 2.5
ILIAC_ANEURYSM_MM = (17.0, 50.0)
MAX_WINDING_MM = 42.0
TRIES = 12


@dataclass(frozen=True, eq=False)
class Artery:
    """A labelled stretch of vessel. Every array has one row for each ball."""

    centres_mm: np.ndarray
    radii_mm: np.ndarray
    thrombus_mm: np.ndarray
    external: np.ndarray
    side: int
    replaces_mm: tuple[float, float] = (0.0, 0.0)
    """The heights between which that side's own iliac is wiped out."""


@dataclass(frozen=True, eq=False)
class LookAlike:
    centres_mm: np.ndarray
    radii_mm: np.ndarray
    hu: float
    wall_mm: float
    lumps_mm: float
    gap_mm: float
    """It gives way to the vessel at this distance."""


def plan_iliac(source: Source, iliac: IliacCourse, rng: np.random.Generator) -> Artery | None:
    """A stretch that winds, loops, or holds an aneurysm."""
    length_mm = len(iliac.centres_mm) * STEP_MM
    if length_mm < 30:
        return None
    start_mm = 0.0 if rng.random() < 0.75 else rng.uniform(0, 0.4) * length_mm
    end_mm = min(length_mm, start_mm + rng.uniform(60, 220))
    kept = slice(round(start_mm / STEP_MM), round(end_mm / STEP_MM))
    native_mm, along_mm = iliac.centres_mm[kept], (np.arange(len(iliac.centres_mm)) * STEP_MM)[kept]
    from_ends_mm = np.minimum(along_mm - along_mm[0], along_mm[-1] - along_mm)
    freedom = np.sin(np.pi / 2 * np.minimum(1, from_ends_mm / 22)) ** 2

    healthy_mm = iliac.radii_mm[kept] * (1 + freedom * rng.uniform(-0.05, 0.55))
    growth_mm = np.zeros_like(healthy_mm)
    if rng.random() < 0.45:
        radius_mm = (ILIAC_ANEURYSM_MM[0] + np.ptp(ILIAC_ANEURYSM_MM) * rng.beta(1.3, 1.9)) / 2
        middle_mm = np.clip(rng.uniform(0.3, 0.85) * iliac.common_mm, start_mm + radius_mm, end_mm - radius_mm)
        profile = np.exp(-(np.abs((along_mm - middle_mm) / (radius_mm * rng.uniform(0.8, 2))) ** rng.uniform(2, 4)))
        # The balls at either end must not reach past the stretch.
        growth_mm = np.clip((radius_mm - healthy_mm) * profile, 0, 0.8 * from_ends_mm)
    radii_mm = healthy_mm + growth_mm

    reach_mm = min(MAX_WINDING_MM, 0.45 * (end_mm - start_mm)) * (rng.uniform(0.35, 1) if rng.random() < 0.8 else 0.1)
    room_mm = np.minimum(0.6 * radii_mm, _from_bone_mm(source, native_mm))
    midline_mm = iliac.centres_mm[0, 0]
    limit_mm = np.minimum(iliac.side * (native_mm[:, 0] - midline_mm), healthy_mm) + 0.7 * growth_mm
    for shrink in np.linspace(1, 0.3, TRIES):
        centres_mm = native_mm + freedom[:, None] * shrink * reach_mm * _winding(along_mm, rng)
        centres_mm[:, 1] += 0.8 * growth_mm
        # Each keeps to its own side, or the two would run through each other.
        inwards_mm = limit_mm - iliac.side * (centres_mm[:, 0] - midline_mm)
        centres_mm[:, 0] += iliac.side * ndimage.gaussian_filter1d(inwards_mm.clip(0), 4 / STEP_MM) * freedom
        if np.mean(_from_bone_mm(source, centres_mm) < room_mm) < 0.06:
            break
    else:
        return None
    arc_mm = arc_lengths(centres_mm)
    balls = np.unique(np.searchsorted(arc_mm, np.r_[np.arange(0, arc_mm[-1], BALL_STEP_MM), arc_mm[-1]]))
    return Artery(
        centres_mm[balls],
        radii_mm[balls],
        thrombus_mm=growth_mm[balls] * max(0.0, rng.uniform(-0.3, 0.9)),
        external=along_mm[balls] > iliac.common_mm,
        side=iliac.side,
        replaces_mm=(native_mm[-1, 2] + 4 if end_mm < length_mm else native_mm[-1, 2] - 4, native_mm[0, 2] - 5),
    )


def _winding(along_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A squashed helix of about unit reach, which keeps in front of the old course. A tight one turns back upwards."""
    turn = 2 * np.pi * along_mm / rng.uniform(55, 150)
    phases, reach = rng.uniform(0, 2 * np.pi, 3), rng.uniform([0.3, 0.2, 0.1], [0.9, 0.6, 0.7])
    waves = np.sin(turn[:, None] * rng.uniform(0.8, 1.25, 3) + phases)
    return reach * (waves + np.array([0, 0.85, 0]))


def _from_bone_mm(source: Source, points_mm: np.ndarray) -> np.ndarray:
    points_kji = (points_mm / source.whole.spacing_mm).T[::-1]
    return ndimage.map_coordinates(source.from_bone_mm, points_kji, float, order=0, mode="nearest")


def plan_pouch(source: Source, z_mm: float, rng: np.random.Generator) -> Artery:
    """A saccular aneurysm on the front or a side of the descending aorta."""
    (axis_mm,), (native_mm,) = source.course.at(np.array([z_mm]))
    heading, radius_mm = rng.uniform(-1.9, 1.9), rng.uniform(6, 20)
    outwards = np.array([np.sin(heading), np.cos(heading), rng.normal(0, 0.25)])
    centre_mm = np.r_[axis_mm, z_mm] + outwards * (native_mm + radius_mm * rng.uniform(-0.3, 0.6))
    centres_mm = centre_mm + np.linspace(-1, 1, 5)[:, None] * radius_mm * rng.normal(0, [0.1, 0.1, 0.3])
    radii_mm = np.full(len(centres_mm), radius_mm)
    return Artery(centres_mm, radii_mm, radii_mm * max(0.0, rng.uniform(-0.6, 0.8)), np.zeros(5, bool), side=0)


def plan_look_alike(near_mm: np.ndarray, rng: np.random.Generator) -> LookAlike:
    """A loop of bowel, a full stomach or bladder, or a mass, close to a point on the vessel."""
    kind = rng.choice(["bowel", "organ", "mass"], p=[0.5, 0.17, 0.33])
    heading = rng.uniform(-2.2, 2.2) if kind == "mass" else rng.uniform(-1.5, 1.5)
    outwards = np.array([np.sin(heading), np.cos(heading), 0])
    filled_hu = rng.uniform(100, 400) if rng.random() < 0.6 else rng.uniform(0, 60)
    if kind == "bowel":
        steps = ndimage.gaussian_filter1d(rng.normal(size=(36, 3)), 4, axis=0)
        path_mm = (4 * steps / np.linalg.norm(steps, axis=1, keepdims=True)).cumsum(axis=0)
        radius_mm = rng.uniform(5, 14)
        radii_mm = radius_mm * (1 + 0.5 * ndimage.gaussian_filter1d(rng.normal(size=36), 1.5)).clip(0.5)
        centres_mm = path_mm - path_mm[18] + near_mm + outwards * (radius_mm + rng.uniform(6, 30))
        return LookAlike(centres_mm, radii_mm, filled_hu, rng.uniform(0, 3), rng.uniform(0.4, 1.5), rng.uniform(0.5, 3))
    if kind == "organ":
        radius_mm = rng.uniform(22, 50)
        centres_mm = near_mm + outwards * (radius_mm + rng.uniform(12, 40))
        centres_mm = centres_mm + np.linspace(-1, 1, 6)[:, None] * rng.normal(0, 0.4 * radius_mm, 3)
        return LookAlike(centres_mm, np.full(6, radius_mm), filled_hu, rng.uniform(1, 5), 1.2, rng.uniform(2, 8))
    radius_mm = rng.uniform(7, 24)
    centres_mm = near_mm + outwards * (radius_mm + rng.uniform(8, 18)) + rng.normal(0, 0.5 * radius_mm, (6, 3))
    radii_mm = radius_mm * rng.uniform(0.5, 1, 6)
    return LookAlike(centres_mm, radii_mm, rng.uniform(20, 75), 0.0, rng.uniform(1.5, 3), rng.uniform(0, 1.5))
