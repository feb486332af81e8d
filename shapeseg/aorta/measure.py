"""The fast step of measuring: from traced vessels and the user's points to the planning sheet."""

from dataclasses import replace

import numpy as np

from shapeseg.aorta.diameters import diameter_findings
from shapeseg.aorta.diaphragm import abdomen_start
from shapeseg.aorta.doubts import CUT_SAC, general_doubts, mask_warnings, renal_doubts, side_doubts, stretch_doubts
from shapeseg.aorta.labels import LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.neck import find_neck_end, neck_findings
from shapeseg.aorta.rows import ROWS
from shapeseg.aorta.sheet import Finding, Findings, Landmarks, Sheet, doubted
from shapeseg.aorta.unsure import Unsure, part_reason, rivals
from shapeseg.aorta.vessels import SIDES, Branch, Iliac, Vessels

FARTHEST_POINT_MM = 8.0
"""An ostium lies on the wall, so a point may be a little outside it."""
LANDING_MM, BIFURCATION_MM = 15.0, 10.0
NO_RENAL = "There is no renal level; place the renal point."
NO_FORK = "The mask ends above the bifurcation."
FORK_BY_SHAPE = "Without iliac labels it ends where the centerlines part, about 8 mm above the flow divider."
END_BY_LABEL = "Takes the end of the label for the internal iliac; check that, or place a point there."
TANGLED = "This iliac loops and touches itself, so it can't be followed; part its turns in the outline."
ILIAC_VALUES = ("max_diameter_mm", "landing_diameter_mm", "length_mm", "tortuosity_index")
NO_LANDMARKS = Landmarks()


def measure(vessels: Vessels, landmarks: Landmarks = NO_LANDMARKS) -> Sheet:
    """What can't be measured, also for a misplaced point, is an empty row with its reason."""
    aorta = vessels.aorta
    warnings = mask_warnings(vessels)

    def place(branch: Branch, point_ras: np.ndarray, point: str, vessel: str) -> float | str:
        at_mm, outside_mm = branch.locate(np.asarray(point_ras, float))
        if outside_mm <= FARTHEST_POINT_MM:
            return at_mm
        warnings.append(f"The {point} lies {outside_mm:.0f} mm outside the {vessel}; move it onto the vessel.")
        return warnings[-1]

    renal = NO_RENAL if landmarks.renal_ras is None else place(aorta, landmarks.renal_ras, "renal point", "aorta")
    renal_mm = None if isinstance(renal, str) else renal
    unconfirmed = renal_mm is not None and not landmarks.renal_confirmed
    start_mm, by_renal = abdomen_start(vessels, renal_mm, landmarks.renal_confirmed)
    unsure = Unsure(vessels, renal_mm, start_mm)
    warnings = [*unsure.warnings, *warnings]
    findings = diameter_findings(vessels, start_mm, renal_mm is not None and not unconfirmed, by_renal and unconfirmed)
    findings |= _calcium(vessels) | {"bifurcation_diameter_mm": _bifurcation_diameter(vessels)}

    from_renal: Findings = {}
    for label, end_ras in ((RIGHT_ILIAC, landmarks.right_iliac_end_ras), (LEFT_ILIAC, landmarks.left_iliac_end_ras)):
        side, iliac = SIDES[label], vessels.iliacs.get(label)
        if iliac is None:
            reason = f"The mask has no {side} iliac." if vessels.bifurcates else NO_FORK
            if vessels.bifurcates and label in unsure.labels:
                reason = part_reason(label)
            findings |= {row.key: reason for row in ROWS if f"{side}_iliac" in row.key}
            continue
        name = f"{side} iliac"
        end = _label_end(vessels, iliac) if end_ras is None else place(iliac.vessel, end_ras, f"{name} end point", name)
        findings |= _doubted(_iliac(aorta, iliac, side, end, end_ras is not None), side_doubts(vessels))
        length = findings[f"{side}_iliac_length_mm"]
        if isinstance(length, str):
            findings[f"renal_to_{side}_iliac_mm"] = length
        elif renal_mm is not None:
            doubts = length.doubts + stretch_doubts(aorta, renal_mm, aorta.length_mm)
            total_mm = aorta.length_mm - renal_mm + length.value
            basis = (*length.basis, (aorta, aorta.at(renal_mm)))
            from_renal[f"renal_to_{side}_iliac_mm"] = Finding(total_mm, doubts, length.section, basis=basis)

    neck_end: float | str = NO_RENAL
    if renal_mm is not None:
        if landmarks.neck_end_ras is None:
            neck_end = find_neck_end(aorta, renal_mm)
        else:
            neck_end = place(aorta, landmarks.neck_end_ras, "neck's end point", "aorta")
            if not isinstance(neck_end, str) and neck_end < renal_mm:
                warnings.append(neck_end := "The neck's end point lies above the renal point; move it down.")
        from_renal |= neck_findings(vessels, renal_mm, neck_end, landmarks, unsure)
        from_renal |= _sac(vessels, renal_mm)
        warnings += (unusual := renal_doubts(vessels, renal_mm))
        findings |= _doubted(from_renal, unusual, unconfirmed)
    findings = _doubted(unsure.withhold(findings), general_doubts(vessels))

    # Every row without a finding is one that needs the renal level.
    rows = tuple(row.filled(findings.get(row.key, str(renal))) for row in ROWS)
    if any(CUT_SAC in row.doubts for row in rows):
        warnings.append(CUT_SAC)
    if unconfirmed:
        warnings.append("The renal level is an unconfirmed suggestion; check it before using the values that need it.")
    neck_end_mm = None if isinstance(neck_end, str) or isinstance(findings["neck_length_mm"], str) else neck_end
    return Sheet(rows, tuple(warnings), vessels, landmarks, renal_mm, neck_end_mm, start_mm, unsure.ostia())


def volume_between(aorta: Branch, start_mm: float, end_mm: float) -> Finding | str:
    among = aorta.between(start_mm, end_mm)
    if aorta.in_gap[among].any():
        return "The mask has a gap in this stretch, so its volume is unknown."
    if aorta.at_edge[among].sum() > 5:
        return "The scan's edge cuts this stretch, so its volume is unknown."
    volume_ml = aorta.value_at(aorta.volume_ml, end_mm) - aorta.value_at(aorta.volume_ml, start_mm)
    return _along(aorta, start_mm, end_mm, volume_ml)


def _doubted(findings: Findings, doubts: tuple[str, ...], unconfirmed: bool = False) -> Findings:
    return {key: doubted(found, doubts, unconfirmed) for key, found in findings.items()}


def _along(branch: Branch, start_mm: float, end_mm: float, value: float) -> Finding:
    """A value of the stretch between two landmarks."""
    return Finding(value, stretch_doubts(branch, start_mm, end_mm), basis=((branch, branch.at(start_mm, end_mm)),))


def _tortuosity(branch: Branch, start_mm: float, end_mm: float) -> Finding | str:
    if end_mm - start_mm < 5:
        return "The stretch is too short to have a shape."
    ratio = (end_mm - start_mm) / np.linalg.norm(branch.chord(start_mm, end_mm))
    return _along(branch, start_mm, end_mm, float(ratio))


def _sac(vessels: Vessels, renal_mm: float) -> Findings:
    aorta, fork_mm = vessels.aorta, vessels.aorta.length_mm
    if not vessels.bifurcates or fork_mm - renal_mm < 10:
        reason = "The renal point lies at the bifurcation; move it up." if vessels.bifurcates else NO_FORK
        return dict.fromkeys(("sac_volume_ml", "renal_to_bifurcation_mm", "aortic_tortuosity_index"), reason)
    length = _along(aorta, renal_mm, fork_mm, fork_mm - renal_mm)
    return {
        "sac_volume_ml": volume_between(aorta, renal_mm, fork_mm),
        "renal_to_bifurcation_mm": length if vessels.iliacs_labelled else doubted(length, (FORK_BY_SHAPE,)),
        "aortic_tortuosity_index": _tortuosity(aorta, renal_mm, fork_mm),
    }


def _bifurcation_diameter(vessels: Vessels) -> Finding | str:
    aorta = vessels.aorta
    if not vessels.bifurcates:
        return NO_FORK
    last_mm = aorta.distance_mm[aorta.whole].max(initial=-np.inf)
    if last_mm < aorta.length_mm - 25:
        return "No section just above the bifurcation is wholly in the mask."
    last = aorta.between(last_mm - BIFURCATION_MM, last_mm)
    index = int(np.nanargmin(np.where(last, aorta.mean_mm, np.nan)))
    doubts = stretch_doubts(aorta, last_mm - BIFURCATION_MM, last_mm)
    return Finding(aorta.mean_mm[index], doubts, aorta.section(index), basis=((aorta, last),))


def _label_end(vessels: Vessels, iliac: Iliac) -> float | str:
    if iliac.external is None and iliac.vessel.at_edge[-3:].any():
        return "The scan ends before the iliac does."
    if not vessels.iliacs_labelled:
        return "The mask doesn't mark where the common iliac ends; place a point at the internal iliac."
    return iliac.common.length_mm


def _iliac(aorta: Branch, artery: Iliac, side: str, end: float | str, placed: bool) -> Findings:
    """`end` is how far along it the internal iliac leaves, or why that is unknown; `placed` if the user chose it."""
    iliac = artery.vessel
    end_mm = artery.common.length_mm if isinstance(end, str) else end
    if end_mm > artery.followed_mm:
        return {f"{side}_iliac_{name}": TANGLED for name in ILIAC_VALUES}
    doubts, among = stretch_doubts(iliac, 0, end_mm), iliac.between(0, end_mm)
    widest = iliac.widest(among)
    last = iliac.between(end_mm - LANDING_MM, end_mm)
    landing = np.flatnonzero(last & iliac.whole)
    too_short = "No section of this iliac lies wholly in the mask and clear of the aorta."
    values: Findings = {"max_diameter_mm": too_short, "landing_diameter_mm": too_short}
    if widest is not None:
        partial = ("Covers the iliac as far as the mask goes.",) if isinstance(end, str) else ()
        basis = rivals(iliac, among, iliac.major_mm[widest])
        if end_mm > artery.common.length_mm + 1:
            basis += ((iliac, iliac.at(end_mm)),)
        values["max_diameter_mm"] = Finding(
            iliac.major_mm[widest], doubts + partial, iliac.section(widest), basis=basis
        )
    if isinstance(end, str):
        values |= dict.fromkeys(ILIAC_VALUES[1:], end)
    else:
        if not placed:
            doubts += (END_BY_LABEL,)
        if iliac.in_gap[last].any():
            values["landing_diameter_mm"] = "The mask has a gap where the limb would land; close it."
        elif landing.size:
            middle = iliac.section(landing[len(landing) // 2])
            values["landing_diameter_mm"] = Finding(
                iliac.mean_mm[landing].mean(), doubts, middle, basis=((iliac, last),)
            )
        ends = ((iliac, iliac.at(0, end)), (aorta, aorta.at(aorta.length_mm)))
        values["length_mm"] = Finding(end, doubts, iliac.section(iliac.index_at(end)), basis=ends)
        winding = _tortuosity(iliac, 0, end)
        values["tortuosity_index"] = winding if isinstance(winding, str) else replace(winding, basis=ends)
    return {f"{side}_iliac_{name}": value for name, value in values.items()}


def _calcium(vessels: Vessels) -> Findings:
    calcium = vessels.calcium
    if isinstance(calcium, str):
        return dict.fromkeys(("calcium_volume_mm3", "agatston_score_au"), calcium)
    doubts = calcium.doubts
    if calcium.left_out:
        doubts += (f"Leaves out {' and '.join(calcium.left_out)}, where the outline is uncertain.",)
    scaled = (f"Scaled from {calcium.slice_mm:.3g} mm slices.",) if abs(calcium.slice_mm - 3) > 0.05 else ()
    return {
        "calcium_volume_mm3": Finding(calcium.volume_mm3, doubts),
        "agatston_score_au": "The scan's values are clipped below 400 HU."
        if calcium.agatston is None
        else Finding(calcium.agatston, doubts + scaled),
    }
