"""The abdominal and the thoracic maximum diameter, and where one part ends and the other starts."""

import numpy as np

from shapeseg.aorta.doubts import ANEURYSM_MM, mask_doubts, widest_doubts
from shapeseg.aorta.sheet import Finding, Findings
from shapeseg.aorta.vessels import Branch, Vessels, unit

# The diaphragm isn't in a mask. These are its usual straight distances from the landmarks that are.
ABOVE_BIFURCATION_MM, ABOVE_RENAL_MM, BELOW_ARCH_MM, BELOW_ROOT_MM = 160.0, 50.0, 200.0, 100.0
SHORTEST_PART_MM = 20.0
NO_SECTION = "No section lies wholly inside the scan."


def abdomen_start(vessels: Vessels, renal_mm: float | None) -> tuple[float, bool]:
    """How far along the aorta the abdomen starts, and whether the renal level decided that."""
    aorta = vessels.aorta
    by_renal = renal_mm is not None
    start_mm = 0.0 if renal_mm is None else renal_mm - ABOVE_RENAL_MM
    if vessels.bifurcates:
        far = np.linalg.norm(aorta.points_ras - aorta.points_ras[-1], axis=1) > ABOVE_BIFURCATION_MM
        by_fork_mm = aorta.distance_mm[far].max(initial=0.0)
        by_renal = renal_mm is not None and by_fork_mm > renal_mm - 10
        start_mm = start_mm if by_renal else by_fork_mm
    elif renal_mm is None and (diaphragm_s_mm := _diaphragm_by_chest(vessels)) is not None:
        start_mm = aorta.distance_mm[aorta.points_ras[:, 2] > diaphragm_s_mm].max(initial=0.0)
        if start_mm > aorta.length_mm - SHORTEST_PART_MM:
            return aorta.length_mm, False
    start_mm = _above_any_sac(aorta, start_mm)
    return (float(start_mm), by_renal) if start_mm >= SHORTEST_PART_MM else (0.0, False)


def diameter_findings(vessels: Vessels, start_mm: float, unconfirmed: bool) -> Findings:
    """`unconfirmed`: the abdomen's start rests on a suggested renal level."""
    aorta = vessels.aorta
    abdomen = (aorta.distance_mm >= start_mm) & (start_mm < aorta.length_mm)
    findings = {"thoracic_max_diameter_mm": _thoracic(vessels, ~abdomen, unconfirmed)}
    keys = ("max_diameter_mm", "minor_diameter_mm", "equivalent_diameter_mm", "axial_diameter_mm")
    index = aorta.widest(abdomen)
    if index is None:
        return findings | dict.fromkeys(keys, NO_SECTION if abdomen.any() else "The scan ends above the abdomen.")

    doubts = widest_doubts(aorta, index, abdomen, (start_mm == 0, not vessels.bifurcates)) + mask_doubts(vessels)
    if not vessels.bifurcates:
        doubts += ("Covers only the part in view, which ends above the bifurcation.",)
    # The renal level matters only if moving the abdomen's start a little would find another maximum.
    unconfirmed &= aorta.widest(aorta.distance_mm > start_mm - 20) != aorta.widest(aorta.distance_mm > start_mm + 20)
    for key, values in zip(keys, (aorta.major_mm, aorta.minor_mm, aorta.equivalent_mm), strict=False):
        findings[key] = Finding(values[index], doubts, aorta.section(index), unconfirmed)
    axial_mm = vessels.axial_mm[abdomen & np.isfinite(vessels.axial_mm)]
    findings["axial_diameter_mm"] = (
        Finding(axial_mm.max(), doubts, None, unconfirmed) if axial_mm.size else "The aorta runs along the axial plane."
    )
    return findings


def _thoracic(vessels: Vessels, chest: np.ndarray, unconfirmed: bool) -> Finding | str:
    parts = [(vessels.aorta, chest)]
    if vessels.ascending:
        parts.append((vessels.ascending, vessels.ascending.whole))
    widest = [(branch, index, among) for branch, among in parts if (index := branch.widest(among)) is not None]
    if not widest:
        return NO_SECTION if chest.any() else "No part of the mask is known to lie in the chest."
    branch, index, among = max(widest, key=lambda part: part[0].major_mm[part[1]])
    doubts = widest_doubts(branch, index, among, (True, False))
    if not _has_arch(vessels.aorta):
        doubts += ("Covers only the part in view, without the arch.",)
    return Finding(branch.major_mm[index], doubts, branch.section(index), unconfirmed)


def _has_arch(aorta: Branch) -> bool:
    """It turns back on itself, and then descends for longer than it rose."""
    apex_mm = aorta.distance_mm[aorta.points_ras[:, 2].argmax()]
    turn = unit(aorta.chord(0, apex_mm)) @ unit(aorta.chord(apex_mm + 40, aorta.length_mm))
    return bool(apex_mm > 25 and turn < -0.2)


def _diaphragm_by_chest(vessels: Vessels) -> float | None:
    if _has_arch(vessels.aorta):
        return float(vessels.aorta.points_ras[:, 2].max() - BELOW_ARCH_MM)
    return None if vessels.root_ras is None else float(vessels.root_ras[2] - BELOW_ROOT_MM)


def _above_any_sac(aorta: Branch, start_mm: float) -> float:
    """An estimated level must not cut a sac in two, so a sac that reaches into the abdomen counts there whole."""
    above = np.flatnonzero(aorta.between(start_mm - 80, start_mm) & aorta.whole)
    if not above.size:
        return start_mm
    widths_mm = aorta.major_mm[above]
    if widths_mm[-1] < max(1.25 * widths_mm.min(), ANEURYSM_MM):
        return start_mm
    return float(aorta.distance_mm[above[widths_mm < 1.15 * widths_mm.min()][-1]])
