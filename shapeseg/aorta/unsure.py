"""Withholds the values that rest on an outline which the networks doubt, and names the places."""

from dataclasses import dataclass

import numpy as np

from shapeseg.aorta.diaphragm import has_arch
from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF, OSTIA, Anatomy
from shapeseg.aorta.sheet import Basis, Finding, Findings
from shapeseg.aorta.vessels import SIDES, Branch, Vessels

WALL_ERROR_MM = 6.0
"""How much further out the wall may lie in an unsure place."""
ROOT_MM, ARCH_MM, BIFURCATION_MM = 30.0, 30.0, 10.0
REMEDY = "check it, correct it if need be, and measure again."
PART_NAMES = {AORTA: "the aorta"}
PART_NAMES |= {label: f"the {side} common iliac" for label, side in SIDES.items()}
PART_NAMES |= {EXTERNAL_ILIAC_OF[label]: f"the {side} external iliac" for label, side in SIDES.items()}


@dataclass(frozen=True, eq=False)
class Place:
    center_ras: np.ndarray
    radius_mm: float
    name: str

    @property
    def reason(self) -> str:
        return f"The outline of {self.name} (S = {self.center_ras[2]:z.0f} mm) may be several millimetres off; {REMEDY}"

    def holds(self, points_ras: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points_ras - self.center_ras, axis=-1) <= self.radius_mm


class Unsure:
    """The doubtful parts and places of some vessels. The renal level and the abdomen's start only name the places."""

    def __init__(self, vessels: Vessels, renal_mm: float | None = None, abdomen_mm: float = 0.0) -> None:
        anatomy = vessels.anatomy or Anatomy()
        self._vessels = vessels
        self.labels = [label for label in PART_NAMES if label in anatomy.unsure_labels]
        self.places = [
            Place(np.array(ball[:3]), ball[3], _name(vessels, np.array(ball[:3]), ball[3], renal_mm, abdomen_mm))
            for ball in anatomy.unsure_places_ras
        ]

    @property
    def warnings(self) -> list[str]:
        apart = [
            place
            for index, place in enumerate(self.places)
            if not any(other.name == place.name and other.holds(place.center_ras) for other in self.places[:index])
        ]
        return [*map(part_reason, self.labels), *dict.fromkeys(place.reason for place in apart)]

    def withhold(self, findings: Findings) -> Findings:
        return {key: self.checked(found) for key, found in findings.items()}

    def checked(self, found: Finding | str) -> Finding | str:
        """The value, or why it is withheld."""
        if isinstance(found, str):
            return found
        for branch, sections in found.basis:
            if labels := [label for label in self.labels if label in self._labels_of(branch, sections)]:
                return part_reason(labels[0])
        for place in self.places:
            for branch, sections in found.basis:
                if (branch.gaps_mm(place.center_ras)[sections] <= place.radius_mm).any():
                    return place.reason
        return found

    def ostia(self) -> dict[str, np.ndarray | str]:
        """The centre of each, or why it is not given."""
        if self._vessels.anatomy is None:
            return dict.fromkeys(OSTIA, "Only the networks find ostia, when they outline a scan.")
        ostia: dict[str, np.ndarray | str] = dict.fromkeys(OSTIA, "This ostium was not seen in the scan.")
        for name in ostia.keys() & self._vessels.anatomy.ostia_ras:
            point_ras = np.array(self._vessels.anatomy.ostia_ras[name], float)
            reason = next((place.reason for place in self.places if place.holds(point_ras)), None)
            ostia[name] = part_reason(AORTA) if AORTA in self.labels else reason or point_ras
        return ostia

    def _labels_of(self, branch: Branch, sections: np.ndarray) -> list[int]:
        for side, iliac in self._vessels.iliacs.items():
            if branch is iliac.vessel:
                return [side, EXTERNAL_ILIAC_OF[side]] if sections[len(iliac.common.whole) :].any() else [side]
        return [AORTA]


def part_reason(label: int) -> str:
    return f"The outline of {PART_NAMES[label]} is too uncertain to measure; {REMEDY}"


def rivals(branch: Branch, among: np.ndarray, widest_mm: float) -> Basis:
    """A maximum rests on every section that could exceed it if its wall lay further out."""
    return ((branch, among & ((branch.longest_mm + WALL_ERROR_MM > widest_mm) | branch.in_gap)),)


def _name(vessels: Vessels, center_ras: np.ndarray, radius_mm: float, renal_mm: float | None, abdomen_mm: float) -> str:
    """In a surgeon's words."""
    root_ras = vessels.anatomy and vessels.anatomy.root_ras
    if root_ras and np.linalg.norm(center_ras - root_ras) < ROOT_MM:
        return "the aortic root"
    name, branch = min(vessels.branches.items(), key=lambda named: named[1].gaps_mm(center_ras).min())
    aorta = vessels.aorta
    if (
        not root_ras
        and branch.gaps_mm(center_ras).min() > radius_mm
        and center_ras[2] > aorta.points_ras[0, 2] - ROOT_MM
    ):
        # The networks mark where a root that they missed should lie.
        return "the aortic root"
    if vessels.bifurcates and np.linalg.norm(center_ras - aorta.points_ras[-1]) < BIFURCATION_MM + radius_mm / 2:
        return "the aortic bifurcation"
    if branch is not aorta:
        return f"the {name.lower()}"
    at_mm = aorta.locate(center_ras)[0]
    if has_arch(aorta):
        apex = aorta.points_ras[:, 2].argmax()
        if aorta.point_at(at_mm)[2] > aorta.points_ras[apex, 2] - ARCH_MM:
            return "the arch"
        if at_mm < aorta.distance_mm[apex]:
            return "the ascending aorta"
    if at_mm < abdomen_mm or abdomen_mm >= aorta.length_mm:
        return "the descending thoracic aorta"
    if renal_mm is not None:
        return _stretch(at_mm - renal_mm, radius_mm, "the renal level")
    if vessels.bifurcates:
        return _stretch(at_mm - aorta.length_mm, radius_mm, "the bifurcation")
    return "the aorta" if vessels.diaphragm_mm is None else "the abdominal aorta"


def _stretch(below_mm: float, radius_mm: float, level: str) -> str:
    near_mm, far_mm = (5 * round(mm / 5) for mm in (abs(below_mm) - radius_mm, abs(below_mm) + radius_mm))
    if near_mm <= 0:
        return f"the aorta at {level}"
    span = f"{near_mm} to {far_mm}" if far_mm > near_mm else near_mm
    return f"the aorta {span} mm {'below' if below_mm > 0 else 'above'} {level}"
