"""Choosing what a patch shows: which scan, which place in it, and which made-up disease."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from shapeseg_training.aorta.dataset import Case
from shapeseg_training.aorta.sac_plan import Sac, place_sac
from shapeseg_training.aorta.source import Source
from shapeseg_training.aorta.tube_plan import Artery, LookAlike, plan_iliac, plan_look_alike, plan_pouch

UNENHANCED_WEIGHT = 1.5
SHARES = {"iliac": 0.42, "sac": 0.22, "aorta": 0.28, "elsewhere": 0.08}
DISEASED_ILIAC_SHARE, POUCH_SHARE, LOOK_ALIKE_SHARE = 0.42, 0.14, 0.22


@dataclass(frozen=True, eq=False)
class Scene:
    source: Source
    focus_mm: np.ndarray
    sac: Sac | None = None
    arteries: list[Artery] = field(default_factory=list)
    look_alikes: list[LookAlike] = field(default_factory=list)
    far: bool = False
    """The patch may lie where only the source's coarse layers reach."""
    jitter: float = 0.3
    """Of the patch's size: how far its centre may lie from the focus."""
    mirror_share: float = 0.15


class Scenes:
    def __init__(self, cases: list[Case], sources: list[Source]) -> None:
        self._sources = sources
        # More of the scans that truly have no contrast, and less of each scan of a repeated patient.
        scans = Counter(case.patient for case in cases)
        self._weights = np.array([(1 if c.enhanced else UNENHANCED_WEIGHT) / scans[c.patient] ** 0.5 for c in cases])
        self._aorta_mm = np.array([len(s.vessel_mm) * s.near.spacing_mm[2] for s in sources])
        self._iliac_mm = np.array([sum(len(iliac.centres_mm) for iliac in s.iliacs) for s in sources])

    def any(self, rng: np.random.Generator) -> Scene:
        kind = rng.choice(list(SHARES), p=list(SHARES.values()))
        if kind == "iliac" and self._iliac_mm.any():
            return iliac_scene(self._pick(self._iliac_mm**0.5, rng), rng, diseased=rng.random() < DISEASED_ILIAC_SHARE)
        if kind == "sac":
            return sac_scene(self._pick(1 + 2 * (self._iliac_mm > 0), rng), rng)
        source = self._pick(self._aorta_mm, rng)
        return _elsewhere(source, rng) if kind == "elsewhere" else _aorta_scene(source, rng)

    def renal(self, rng: np.random.Generator) -> Scene:
        """Mostly near the ostia, as far off as the locator may be; sometimes where there are none to find."""
        marked = np.array([np.isfinite(s.ostia_mm).any() or s.course.renal_mm is not None for s in self._sources])
        if rng.random() < 0.06 or not marked.any():
            source = self._pick(self._aorta_mm, rng)
            return Scene(source, source.vessel_mm[rng.integers(len(source.vessel_mm))], mirror_share=0)
        source = self._pick(marked, rng)
        level_mm = source.course.renal_mm or np.nanmin(source.ostia_mm[:, 2])
        z_mm = level_mm + 12 + rng.normal(0, 12 if rng.random() < 0.9 else 35)
        sac = place_sac(source, rng, infrarenal=True) if source.course.renal_mm and rng.random() < 0.3 else None
        return Scene(source, source.course.point_at(z_mm), sac, jitter=0.1, mirror_share=0)

    def _pick(self, shares: np.ndarray, rng: np.random.Generator) -> Source:
        shares = shares * self._weights
        return self._sources[rng.choice(len(shares), p=shares / shares.sum())]


def sac_scene(source: Source, rng: np.random.Generator) -> Scene:
    if not (sac := place_sac(source, rng)):
        return _aorta_scene(source, rng)
    focus_mm = source.course.point_at(rng.uniform(sac.bottom_mm - 15, sac.top_mm + 10)) + np.array(
        [0, sac.diameter_mm / 4, 0]
    )
    arteries = _diseased_iliacs(source, rng) if rng.random() < 0.3 else []
    return Scene(source, focus_mm, sac, arteries, _look_alikes(focus_mm, rng), jitter=0.18)


def iliac_scene(source: Source, rng: np.random.Generator, *, diseased: bool) -> Scene:
    arteries = _diseased_iliacs(source, rng) if diseased else []
    courses_mm = [vessel.centres_mm for vessel in arteries] or [vessel.centres_mm for vessel in source.iliacs]
    course_mm = courses_mm[rng.integers(len(courses_mm))]
    # More often near the bifurcation, where the parts meet.
    focus_mm = course_mm[int(len(course_mm) * rng.random() ** 1.5)]
    sac = place_sac(source, rng) if rng.random() < (0.3 if diseased else 0.08) else None
    return Scene(source, focus_mm, sac, arteries, _look_alikes(focus_mm, rng))


def _aorta_scene(source: Source, rng: np.random.Generator) -> Scene:
    course = source.course
    if rng.random() < POUCH_SHARE and course.top_mm > course.bottom_mm:
        z_mm = rng.uniform(course.bottom_mm, course.top_mm)
        return Scene(source, source.course.point_at(z_mm), arteries=[plan_pouch(source, z_mm, rng)])
    focus_mm = source.vessel_mm[rng.integers(len(source.vessel_mm))]
    return Scene(source, focus_mm, look_alikes=_look_alikes(focus_mm, rng))


def _elsewhere(source: Source, rng: np.random.Generator) -> Scene:
    """An even spleen or a full bladder is no sac."""
    if len(source.mistaken_mm) and rng.random() < 0.6:
        return Scene(source, source.mistaken_mm[rng.integers(len(source.mistaken_mm))], far=True)
    focus_mm = rng.uniform([0.2, 0.25, 0], [0.8, 0.75, 1]) * source.whole.end_mm
    return Scene(source, focus_mm, look_alikes=_look_alikes(focus_mm - [0, 30, 0], rng), far=True)


def _diseased_iliacs(source: Source, rng: np.random.Generator) -> list[Artery]:
    planned = (plan_iliac(source, iliac, rng) for iliac in source.iliacs if rng.random() < 0.85)
    return [artery for artery in planned if artery]


def _look_alikes(near_mm: np.ndarray, rng: np.random.Generator) -> list[LookAlike]:
    return [plan_look_alike(near_mm, rng) for _ in range(rng.integers(1, 3) * (rng.random() < LOOK_ALIKE_SHARE))]
