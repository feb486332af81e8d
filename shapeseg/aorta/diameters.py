"""The abdominal and the thoracic maximum diameter."""

import numpy as np

from shapeseg.aorta.diaphragm import has_arch
from shapeseg.aorta.doubts import widest_doubts
from shapeseg.aorta.sheet import Finding, Findings
from shapeseg.aorta.unsure import WALL_ERROR_MM, rivals
from shapeseg.aorta.vessels import Vessels

NO_SECTION = "No section lies wholly inside the scan."


def diameter_findings(vessels: Vessels, start_mm: float, renal_known: bool, unconfirmed: bool) -> Findings:
    """`unconfirmed`: the abdomen's start rests on a suggested renal level."""
    aorta = vessels.aorta
    abdomen = (aorta.distance_mm >= start_mm) & (start_mm < aorta.length_mm)
    findings = {"thoracic_max_diameter_mm": _thoracic(vessels, ~abdomen, unconfirmed)}
    keys = ("max_diameter_mm", "minor_diameter_mm", "equivalent_diameter_mm", "axial_diameter_mm")
    index = aorta.widest(abdomen)
    if index is None:
        return findings | dict.fromkeys(keys, NO_SECTION if abdomen.any() else "The scan ends above the abdomen.")

    doubts = widest_doubts(aorta, index, abdomen, (start_mm == 0, not vessels.bifurcates))
    if not vessels.bifurcates:
        doubts += ("Covers only the part in view, which ends above the bifurcation.",)
        doubts += ("Nothing marks the diaphragm, so this may lie in the chest.",) * (
            vessels.diaphragm_mm is None and not renal_known
        )
    # The renal level matters only if moving the abdomen's start a little would find another maximum.
    unconfirmed &= aorta.widest(aorta.distance_mm > start_mm - 20) != aorta.widest(aorta.distance_mm > start_mm + 20)
    basis = rivals(aorta, abdomen, aorta.major_mm[index])
    for key, values in zip(keys, (aorta.major_mm, aorta.minor_mm, aorta.equivalent_mm), strict=False):
        findings[key] = Finding(values[index], doubts, aorta.section(index), unconfirmed, basis)
    axial_mm = vessels.axial_mm[abdomen & np.isfinite(vessels.axial_mm)]
    findings["axial_diameter_mm"] = "The aorta runs along the axial plane."
    if axial_mm.size:
        basis += ((aorta, abdomen & (vessels.axial_mm + WALL_ERROR_MM > axial_mm.max())),)
        findings["axial_diameter_mm"] = Finding(axial_mm.max(), doubts, None, unconfirmed, basis)
    return findings


def _thoracic(vessels: Vessels, chest: np.ndarray, unconfirmed: bool) -> Finding | str:
    parts = [(vessels.aorta, chest)]
    if vessels.ascending:
        parts.append((vessels.ascending, np.ones_like(vessels.ascending.whole)))
    widest = [(branch, index, among) for branch, among in parts if (index := branch.widest(among)) is not None]
    if not widest:
        return NO_SECTION if chest.any() else "No part of the mask is known to lie in the chest."
    branch, index, among = max(widest, key=lambda part: part[0].major_mm[part[1]])
    # An aorta that starts with its root is widest there, and nothing is cut off.
    at_root = not branch.at_edge[:5].any() and (branch is vessels.ascending or has_arch(branch))
    doubts = widest_doubts(branch, index, among, (not at_root, False))
    if not has_arch(vessels.aorta):
        doubts += ("Covers only the part in view, without the arch.",)
    basis = tuple(rival for part in parts for rival in rivals(*part, branch.major_mm[index]))
    return Finding(branch.major_mm[index], doubts, branch.section(index), unconfirmed, basis)
