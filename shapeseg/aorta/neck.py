"""The proximal neck: its diameters, length and angles, and what makes it hostile."""

from dataclasses import replace

import numpy as np

from shapeseg.aorta.doubts import ANEURYSM_MM, stretch_doubts
from shapeseg.aorta.rows import NECK_LEVELS_MM, neck_key
from shapeseg.aorta.sheet import Finding, Findings, Landmarks
from shapeseg.aorta.unsure import Unsure
from shapeseg.aorta.vessels import Branch, Vessels, unit

WIDER, SUSTAINED_MM = 1.1, 5
SUPRARENAL_CHORD_MM, SHORTEST_NECK_CHORD_MM, SAC_CHORD_MM = 20.0, 10.0, 30.0
FLAGS = {
    "neck_is_short": ("neck_length_mm", lambda mm: mm < 15),
    "neck_is_wide": ("neck_diameter_mm", lambda mm: mm > 28),
    "neck_is_angled": ("infrarenal_angle_deg", lambda degrees: degrees > 60),
    "neck_is_conical": ("neck_conicity_mm", lambda mm: mm > 2),
    "neck_is_calcified": ("neck_calcium_percent", lambda percent: percent > 50),
}
NO_SECTION = "The section at this level is not wholly in the mask."
NO_WIDENING = "The aorta doesn't widen by 10% below the renal level, so it has no infrarenal neck."
NEVER_CLEARED = "None found, but a mask shows no thrombus, so it can't clear a neck."
CONFIRM_FIRST = "Not found at the suggested renal level; confirm that level to rule it out."


def find_neck_end(aorta: Branch, renal_mm: float) -> float | str:
    """How far along the aorta the aneurysm starts, or why there is no neck."""
    base_mm = aorta.value_at(aorta.mean_mm, renal_mm)
    below = aorta.distance_mm > renal_mm
    widest = aorta.widest(below)
    if np.isnan(base_mm) or widest is None:
        return "The section at the renal level is not wholly in the mask."
    if aorta.major_mm[widest] < ANEURYSM_MM and aorta.mean_mm[widest] < 1.5 * base_mm:
        return "There is no aneurysm in view below the renal level, so there is no neck."
    wider = below & (aorta.mean_mm > WIDER * base_mm)
    sustained = np.convolve(wider, np.ones(SUSTAINED_MM + 1))[SUSTAINED_MM:] > SUSTAINED_MM
    if not sustained.any():
        return NO_WIDENING
    pair = slice(sustained.argmax() - 1, sustained.argmax() + 1)
    crossing_mm = np.interp(WIDER * base_mm, np.nan_to_num(aorta.mean_mm[pair]), aorta.distance_mm[pair])
    return max(float(crossing_mm), renal_mm)


def neck_findings(
    vessels: Vessels, renal_mm: float, end_mm: float | str, landmarks: Landmarks, unsure: Unsure
) -> Findings:
    """`end_mm` is the neck's end or why there is none."""
    aorta, placed, confirmed = vessels.aorta, landmarks.neck_end_ras is not None, landmarks.renal_confirmed
    findings = unsure.withhold(_diameters(aorta, renal_mm))
    if isinstance(end_mm, str):
        keys = ("neck_length_mm", "suprarenal_angle_deg", "infrarenal_angle_deg", "c_arm_cranial_deg")
        findings |= dict.fromkeys((*keys, "neck_calcium_percent", "hostile_neck", *FLAGS), end_mm)
        # An aneurysm that reaches the renal level leaves no neck, but the width there is still hostile.
        return findings | _flags(findings, end_mm, confirmed) if end_mm == NO_WIDENING else findings

    doubts = stretch_doubts(aorta, renal_mm, end_mm)
    if placed:
        doubts += ("Ends at a point placed by hand.",)
    # Any section of the neck could be the first that is wider.
    basis = ((aorta, aorta.at(renal_mm, end_mm) if placed else aorta.between(renal_mm, end_mm)),)
    findings["neck_length_mm"] = Finding(end_mm - renal_mm, doubts, aorta.section(aorta.index_at(end_mm)), basis=basis)
    findings |= _angles(aorta, renal_mm, max(end_mm, renal_mm + SHORTEST_NECK_CHORD_MM))
    findings["neck_calcium_percent"] = _calcium(vessels, renal_mm, end_mm)
    findings = unsure.withhold(findings)
    return findings | _flags(findings, NEVER_CLEARED, confirmed)


def _flags(findings: Findings, if_none: str, confirmed: bool) -> Findings:
    flags: Findings = {"hostile_neck": if_none}
    for flag, (key, hostile) in FLAGS.items():
        found = findings[key]
        if isinstance(found, Finding):
            # Judged as it is shown, so that a flag never contradicts the number beside it.
            found = replace(found, value=hostile(round(float(found.value), 1)))
            if found.value:
                flags["hostile_neck"] = found
            elif not confirmed:
                found = CONFIRM_FIRST
        flags[flag] = found
    return flags


def _diameters(aorta: Branch, renal_mm: float) -> Findings:
    findings: Findings = {}
    for kind, values in (("diameter", aorta.mean_mm), ("major", aorta.major_mm), ("minor", aorta.minor_mm)):
        for level_mm in NECK_LEVELS_MM:
            at_mm = renal_mm + level_mm
            value = aorta.value_at(values, at_mm) if at_mm <= aorta.length_mm else np.nan
            doubts, section = stretch_doubts(aorta, at_mm - 2, at_mm + 2), aorta.section(aorta.index_at(at_mm))
            found = Finding(value, doubts, section, basis=((aorta, aorta.at(renal_mm, at_mm)),))
            findings[neck_key(kind, level_mm)] = NO_SECTION if np.isnan(value) else found
    top, lower = findings[neck_key("diameter", 0)], findings[neck_key("diameter", 10)]
    if isinstance(top, str) or isinstance(lower, str):
        return findings | {"neck_conicity_mm": NO_SECTION}
    return findings | {
        "neck_conicity_mm": replace(lower, value=lower.value - top.value, doubts=top.doubts + lower.doubts)
    }


def _angles(aorta: Branch, renal_mm: float, bend_mm: float) -> Findings:
    neck_ras = unit(aorta.chord(renal_mm, bend_mm))

    def against_neck(start_mm: float, end_mm: float, at_mm: float, side: str) -> Finding | str:
        if start_mm < -1 or max(end_mm, bend_mm) > aorta.length_mm + 1:
            return f"The mask ends less than {end_mm - start_mm:.0f} mm {side} the neck."
        degrees = np.degrees(np.arccos(np.clip(unit(aorta.chord(start_mm, end_mm)) @ neck_ras, -1, 1)))
        doubts = stretch_doubts(aorta, min(start_mm, renal_mm), max(end_mm, bend_mm))
        basis = ((aorta, aorta.at(start_mm, end_mm, renal_mm, bend_mm)),)
        return Finding(degrees, doubts, aorta.section(aorta.index_at(at_mm)), basis=basis)

    _, anterior, superior = -neck_ras
    cranial = np.degrees(np.arctan2(-anterior * np.copysign(1, superior), abs(superior)))
    return {
        "suprarenal_angle_deg": against_neck(renal_mm - SUPRARENAL_CHORD_MM, renal_mm, renal_mm, "above"),
        "infrarenal_angle_deg": against_neck(bend_mm, bend_mm + SAC_CHORD_MM, bend_mm, "below"),
        "c_arm_cranial_deg": Finding(
            cranial, stretch_doubts(aorta, renal_mm, bend_mm), basis=((aorta, aorta.at(renal_mm, bend_mm)),)
        ),
    }


def _calcium(vessels: Vessels, renal_mm: float, end_mm: float) -> Finding | str:
    if isinstance(vessels.calcium, str):
        return vessels.calcium
    neck = vessels.aorta.between(renal_mm - 0.5, end_mm)
    shares = vessels.calcium.calcified[neck].mean(axis=1)
    worst = vessels.aorta.section(np.flatnonzero(neck)[shares.argmax()])
    return Finding(100 * shares.max(), vessels.calcium.doubts, worst, basis=((vessels.aorta, neck),))
