"""Drawing an aneurysm at random: its size, shape and contents on each slice of a patch."""

from dataclasses import dataclass

import numpy as np

from shapeseg_training.aorta.source import Course, Source

DIAMETER_MM = (30.0, 105.0)
MIN_LENGTH_MM = 30.0
WALL_MM = 1.5


@dataclass(frozen=True)
class Sac:
    bottom_mm: float
    top_mm: float
    diameter_mm: float


def place_sac(source: Source, rng: np.random.Generator, *, infrarenal: bool = False) -> Sac | None:
    """Mostly between the renals and the bifurcation; sometimes past the renals, or in the chest."""
    course = source.course
    diameter_mm = DIAMETER_MM[0] + np.ptp(DIAMETER_MM) * rng.beta(1.1, 2.0)
    length_mm = np.clip(diameter_mm * rng.uniform(0.9, 2.0), 45, 150)
    if infrarenal and course.renal_mm is not None:
        top_mm = course.renal_mm - rng.uniform(-3, 25)
        bottom_mm = max(top_mm - length_mm, course.bottom_mm - 3) if source.has_iliacs else top_mm - length_mm
        return Sac(bottom_mm, top_mm, min(diameter_mm, top_mm - bottom_mm)) if top_mm > bottom_mm else None
    if source.has_iliacs and rng.random() < 0.85:
        renal_mm = course.renal_mm or course.bottom_mm + 95
        top_mm = renal_mm - rng.uniform(-20, 35)
        bottom_mm = max(top_mm - length_mm, course.bottom_mm - 3) if rng.random() < 0.5 else course.bottom_mm - 3
    else:
        # A scan that ends above the bifurcation may cut the sac.
        lowest_mm = course.bottom_mm - (0 if source.has_iliacs else length_mm / 2)
        bottom_mm = lowest_mm + rng.random() ** 2 * max(0, course.top_mm - 30 - length_mm - lowest_mm)
        top_mm = bottom_mm + length_mm
    top_mm = min(max(top_mm, bottom_mm + diameter_mm), course.top_mm)
    return Sac(bottom_mm, top_mm, diameter_mm) if top_mm - bottom_mm > MIN_LENGTH_MM else None


def plan_sac(course: Course, sac: Sac | None, z_mm: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A value for each slice under each name. Vectors have a last axis of (right, front)."""
    axis_mm, native_mm = course.at(z_mm)
    growth_mm, along = np.zeros_like(z_mm), np.full_like(z_mm, 2.0)
    if sac:
        along = 2 * (z_mm - sac.bottom_mm) / (sac.top_mm - sac.bottom_mm) - 1
        growth_mm = np.maximum(0, sac.diameter_mm / 2 - native_mm) * _profile(along, rng)
    radius_mm = native_mm + growth_mm
    # The spine is behind, so a sac grows forwards and to one side.
    heading = rng.normal(0, 0.55 if rng.random() < 0.7 else 1.2) + 0.3 * _wave(z_mm, rng)
    lopsided = rng.uniform(0.5, 1.0) if rng.random() < 0.85 else rng.uniform(0, 0.5)
    offset_mm = (lopsided * growth_mm)[:, None] * np.c_[np.sin(heading), np.cos(heading)]
    maturity = np.minimum(1, growth_mm / 8)[:, None]
    return {
        "axis_mm": axis_mm,
        "native_mm": native_mm,
        "growth_mm": growth_mm,
        "offset_mm": offset_mm,
        "oval": maturity * rng.uniform(0, 0.11) * np.c_[_wave(z_mm, rng), _wave(z_mm, rng)],
        "lobes": maturity * rng.uniform(0, 0.035) * np.c_[_wave(z_mm, rng), _wave(z_mm, rng)],
        "bend_mm": _bend(course, sac, z_mm, rng),
        **_lumen(native_mm, radius_mm, offset_mm, along, z_mm, rng),
    }


def _profile(along: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """0 at both ends and 1 at the widest: spindles, balls and barrels, some with a waist."""
    widest = rng.uniform(-0.35, 0.35)
    distance = np.minimum(1, np.abs(along - widest) / np.where(along > widest, 1 - widest, 1 + widest))
    profile = (1 - distance ** rng.uniform(1.8, 3.2)) ** rng.uniform(0.55, 2.0)
    if rng.random() < 0.2:
        profile *= 1 - rng.uniform(0.15, 0.45) * np.exp(-(((along - rng.uniform(-0.5, 0.5)) / 0.22) ** 2))
    return profile


def _wave(z_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sin(2 * np.pi * (z_mm / rng.uniform(90, 400) + rng.random()))


def _bend(course: Course, sac: Sac | None, z_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How far the vessel and the soft tissue round it leave their place: at the neck, and along the iliacs."""
    bend_mm = np.zeros((len(z_mm), 2))
    neck_mm = sac.top_mm + rng.uniform(-15, 10) if sac else rng.uniform(course.bottom_mm, course.top_mm)
    for level_mm, width_mm in ((neck_mm, rng.uniform(16, 40)), (course.bottom_mm - rng.uniform(10, 45), 18)):
        if rng.random() < (0.6 if sac else 0.25):
            peak_mm = np.array([rng.uniform(-20, 20), rng.uniform(0, 18)])
            bend_mm += np.exp(-(((z_mm - level_mm) / width_mm) ** 2))[:, None] * peak_mm
    return bend_mm


def _lumen(
    native_mm: np.ndarray,
    radius_mm: np.ndarray,
    offset_mm: np.ndarray,
    along: np.ndarray,
    z_mm: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """A channel through the thrombus, or a graft that splits into two limbs."""
    graft = rng.random() < 0.12
    open_share = 0.0 if graft else min(1.0, rng.uniform(0, 1.25))
    lumen_mm = native_mm + open_share * (radius_mm - native_mm) * 1.1
    turn = rng.uniform(0, 2 * np.pi) + _wave(z_mm, rng)
    direction = np.c_[np.cos(turn), np.sin(turn)]
    split = graft * np.clip((0.4 - along) * 4, 0, 1) * (along > -1)
    return {
        "lumen_mm": lumen_mm + split * (7 - lumen_mm),
        "lumen_offset_mm": offset_mm
        + (rng.random() * np.maximum(0, radius_mm - lumen_mm - 7 * split))[:, None] * direction,
        "limb_offset_mm": (7.5 * split)[:, None] * direction[:, ::-1] * [1, -1],
        "graft": np.full_like(z_mm, graft),
    }
