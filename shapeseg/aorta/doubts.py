"""What a mask's own shape says about where it may be wrong."""

import numpy as np

from shapeseg.aorta.vessels import Branch, Vessels

ANEURYSM_MM = 30.0
THICKEST_SLICE_MM = 5.01
SHORTEST_INFRARENAL_MM, LONGEST_INFRARENAL_MM = 50.0, 200.0
GAP = "The mask has a gap in this stretch."
JUMP = "The mask's area jumps in this stretch; check the outline."
CUT_SAC = "The sac is cut by the edge of the scan or the mask, so it may be wider."


def stretch_doubts(branch: Branch, start_mm: float, end_mm: float) -> tuple[str, ...]:
    among = branch.between(start_mm, end_mm)
    return tuple(text for text, where in ((GAP, branch.in_gap), (JUMP, branch.jumps)) if where[among].any())


def widest_doubts(branch: Branch, index: int, among: np.ndarray, open_ends: tuple[bool, bool]) -> tuple[str, ...]:
    """For the maximum diameter of a stretch, whose first and last end may be the mask's."""
    doubts = []
    if _sac_is_cut(branch, among, open_ends):
        doubts.append(CUT_SAC)
    if branch.in_gap[among].any():
        doubts.append(GAP)
    at_mm = branch.distance_mm[index]
    if branch.jumps[branch.between(at_mm - 10, at_mm + 10)].any():
        doubts.append(JUMP)
    if branch.minor_mm[index] < 0.6 * branch.major_mm[index]:
        doubts.append("This section is unusually flat; check that the mask holds no neighbouring structure.")
    return tuple(doubts)


def general_doubts(vessels: Vessels) -> tuple[str, ...]:
    """Those that bear on every value."""
    return vessels.given_doubts + _mask_doubts(vessels)


def side_doubts(vessels: Vessels) -> tuple[str, ...]:
    """Other tools number the iliacs the other way round, or give both one label."""
    right, left = vessels.right_iliac, vessels.left_iliac
    if right and left:
        swapped = right.points_ras[:, 0].mean() < left.points_ras[:, 0].mean()
        return ("The right iliac lies to the left of the left one, so their labels may be swapped.",) * int(swapped)
    return ("The mask has only one iliac label; check that it holds that side alone.",) * bool(right or left)


def renal_doubts(vessels: Vessels, renal_mm: float) -> tuple[str, ...]:
    length_mm = vessels.aorta.length_mm - renal_mm
    if not vessels.bifurcates or SHORTEST_INFRARENAL_MM <= length_mm <= LONGEST_INFRARENAL_MM:
        return ()
    return (f"The renal point lies {length_mm:.0f} mm above the bifurcation, which is unusual; check it.",)


def _mask_doubts(vessels: Vessels) -> tuple[str, ...]:
    doubts = []
    if vessels.left_out_ml >= 0.5:
        doubts.append(f"The mask is in pieces: {vessels.left_out_ml:.1f} ml apart from the vessels was not measured.")
    aorta = vessels.aorta
    if not aorta.at_edge.any() and aorta.length_mm < 1.5 * aorta.major_mm[aorta.whole].max(initial=0):
        doubts.append("The mask is not shaped like a vessel; check that it is the aorta's.")
    if vessels.slice_mm > THICKEST_SLICE_MM:
        doubts.append(f"The slices are {vessels.slice_mm:.3g} mm apart, too far for exact values.")
    return tuple(doubts)


def mask_warnings(vessels: Vessels) -> list[str]:
    warnings = [*_mask_doubts(vessels), *side_doubts(vessels)]
    for name, branch in vessels.branches.items():
        if branch.in_gap.any():
            gap_mm = branch.in_gap.sum()
            warnings.append(f"The mask is in pieces: the centerline bridges {gap_mm} mm of the {name.lower()}.")
    for found in vessels.attachments:
        if found.is_pouch:
            middle_s_mm = (found.bottom_s_mm + found.top_s_mm) / 2
            warnings.append(
                f"The aorta has a pouch {found.height_mm:.0f} mm deep near S = {middle_s_mm:z.0f} mm, which was "
                "measured as a saccular aneurysm; check the outline there."
            )
        else:
            warnings.append(
                f"A second vessel lies against the aorta from S = {found.bottom_s_mm:z.0f} to {found.top_s_mm:z.0f} "
                "mm, and was left out of the measurements; check the outline there."
            )
    if (jumps := vessels.aorta.jumps).any():
        level_mm = vessels.aorta.points_ras[jumps.argmax(), 2]
        warnings.append(f"The aorta's area jumps near S = {level_mm:.0f} mm; check the outline there.")
    return warnings


def _sac_is_cut(branch: Branch, among: np.ndarray, open_ends: tuple[bool, bool]) -> bool:
    whole = np.flatnonzero(among & branch.whole)
    widths_mm = branch.major_mm[whole]
    narrow_mm = np.percentile(widths_mm, 10)
    # A healthy aorta tapers, so its upper end is its widest.
    upper = open_ends[0] and widths_mm[0] > min(max(1.5 * narrow_mm, ANEURYSM_MM), 40)
    # It flares sideways into the iliacs, where many masks end, but only a sac also deepens.
    deepens = branch.minor_mm[whole[-1]] > 1.25 * np.percentile(branch.minor_mm[whole], 10)
    lower = open_ends[1] and (deepens or widths_mm[-1] > ANEURYSM_MM)
    return bool(upper or lower or branch.at_edge[whole[0] : whole[-1]].sum() > 2)
