"""Growth between two scans of one patient, over the same stretch of aorta."""

from dataclasses import replace

import numpy as np

from shapeseg.aorta.doubts import general_doubts, widest_doubts
from shapeseg.aorta.measure import volume_between
from shapeseg.aorta.sheet import Finding, Findings, Row, Sheet, Table, doubted
from shapeseg.aorta.unsure import Unsure, rivals

SHORTEST_INTERVAL_DAYS = 182
SHORTEST_STRETCH_MM = 20.0
USUAL_INFRARENAL_MM = 120.0
DIAMETER, VOLUME = "Maximum diameter", "Volume"
ROWS = (
    Row(
        "earlier_max_diameter_mm", "Earlier diameter", DIAMETER, "mm", "Over the abdominal aorta that both scans show."
    ),
    Row("later_max_diameter_mm", "Later diameter", DIAMETER, "mm", "Over the same stretch."),
    Row("diameter_change_mm", "Diameter change", DIAMETER, "mm", "After EVAR, 5 mm counts as real change."),
    Row("diameter_growth_mm_per_year", "Diameter growth", DIAMETER, "mm/year", "Only for six months or more."),
    Row("earlier_volume_ml", "Earlier volume", VOLUME, "ml", "Over the infrarenal aorta that both scans show."),
    Row("later_volume_ml", "Later volume", VOLUME, "ml", "Over the same stretch."),
    Row("volume_change_ml", "Volume change", VOLUME, "ml", "Later minus earlier."),
    Row("volume_change_percent", "Relative volume change", VOLUME, "%", "After EVAR, 5% counts as real change."),
    Row("volume_growth_ml_per_year", "Volume growth", VOLUME, "ml/year", "Only for six months or more."),
    Row("stretch_length_mm", "Length of the stretch", VOLUME, "mm", "Along the earlier scan's centerline."),
)
Stretch = tuple[float, float]


class Growth(Table):
    """The change from one sheet to a later one."""


def compare(earlier: Sheet, later: Sheet, interval_days: float | None = None) -> Growth:
    sheets, warnings = (earlier, later), []
    anchors_mm = _anchors(sheets)
    diameters: list[Finding | str]
    volumes: list[Finding | str]
    findings: Findings = {}
    if anchors_mm is None:
        reason = "The scans share neither the bifurcation nor a renal level, so the same stretch can't be found."
        warnings.append(reason)
        diameters = volumes = [reason, reason]
        findings["stretch_length_mm"] = reason
    else:
        forked = all(sheet.vessels.bifurcates for sheet in sheets)
        suggested = any(sheet.renal_mm is not None and not sheet.landmarks.renal_confirmed for sheet in sheets)
        abdomens = _shared(sheets, anchors_mm, [sheet.abdomen_start_mm for sheet in sheets])
        stretches = _infrarenal(sheets, anchors_mm)
        diameters, volumes = [], []
        for sheet, abdomen, stretch in zip(sheets, abdomens, stretches, strict=True):
            doubts = general_doubts(sheet.vessels)
            unsure = Unsure(sheet.vessels, sheet.renal_mm, sheet.abdomen_start_mm)
            diameters.append(doubted(unsure.checked(_widest(sheet, abdomen)), doubts, suggested and not forked))
            volumes.append(doubted(unsure.checked(_volume(sheet, stretch)), doubts, suggested))
        length_mm = stretches[0][1] - stretches[0][0]
        findings["stretch_length_mm"] = Finding(length_mm, unconfirmed=suggested) if length_mm > 0 else volumes[0]
        if forked and earlier.vessels.iliacs_labelled != later.vessels.iliacs_labelled:
            warnings.append("Only one mask has iliac labels, so the two stretches may lie about 8 mm apart.")
        if _shapes_differ(sheets):
            warnings.append(
                "The two aortas differ in length by over a quarter; check the patient and the renal points."
            )
    if max(slices_mm := [sheet.vessels.slice_mm for sheet in sheets]) > max(2 * min(slices_mm), 3):
        warnings.append(f"The slices differ ({slices_mm[0]:.3g} and {slices_mm[1]:.3g} mm), which can mimic change.")

    findings |= dict(zip(("earlier_max_diameter_mm", "later_max_diameter_mm"), diameters, strict=True))
    findings |= dict(zip(("earlier_volume_ml", "later_volume_ml"), volumes, strict=True))
    findings["diameter_change_mm"] = widening = _change(*diameters)
    findings["volume_change_ml"] = findings["volume_change_percent"] = swelling = _change(*volumes)
    if isinstance(swelling, Finding) and isinstance(volumes[0], Finding):
        findings["volume_change_percent"] = replace(swelling, value=100 * swelling.value / volumes[0].value)
    findings["diameter_growth_mm_per_year"] = _yearly(widening, interval_days)
    findings["volume_growth_ml_per_year"] = _yearly(swelling, interval_days)
    return Growth(tuple(row.filled(findings[row.key]) for row in ROWS), tuple(warnings))


def _anchors(sheets: tuple[Sheet, Sheet]) -> list[float] | None:
    """One anatomical level, as a distance along each aorta."""
    if all(sheet.vessels.bifurcates for sheet in sheets):
        return [sheet.vessels.aorta.length_mm for sheet in sheets]
    renals_mm = [sheet.renal_mm for sheet in sheets if sheet.renal_mm is not None]
    return renals_mm if len(renals_mm) == 2 else None


def _shared(sheets: tuple[Sheet, Sheet], anchors_mm: list[float], starts_mm: list[float]) -> list[Stretch]:
    """From the lower of two starts to the higher of the two aortas' ends."""
    first_mm, last_mm = -np.inf, np.inf
    for sheet, anchor_mm, start_mm in zip(sheets, anchors_mm, starts_mm, strict=True):
        aorta = sheet.vessels.aorta
        whole_mm = aorta.distance_mm[aorta.whole]
        end_mm = aorta.length_mm if sheet.vessels.bifurcates else whole_mm.max(initial=0.0)
        first_mm = max(first_mm, max(start_mm, whole_mm.min(initial=aorta.length_mm)) - anchor_mm)
        last_mm = min(last_mm, end_mm - anchor_mm)
    return [(anchor_mm + first_mm, anchor_mm + last_mm) for anchor_mm in anchors_mm]


def _infrarenal(sheets: tuple[Sheet, Sheet], anchors_mm: list[float]) -> list[Stretch]:
    pairs = list(zip(sheets, anchors_mm, strict=True))
    renals = [(sheet.renal_mm - anchor_mm, sheet) for sheet, anchor_mm in pairs if sheet.renal_mm is not None]
    confirmed_mm = [offset_mm for offset_mm, sheet in renals if sheet.landmarks.renal_confirmed]
    if len(confirmed_mm) == 2 and all(sheet.vessels.bifurcates for sheet in sheets):
        # Both ends are known, so a sac that has grown longer counts in full.
        return [(anchor + offset, anchor) for anchor, offset in zip(anchors_mm, confirmed_mm, strict=True)]
    # Two suggestions differ by chance, which would show as growth, so both scans get the same length.
    offset_mm = float(np.mean(confirmed_mm or [offset_mm for offset_mm, _ in renals] or [-USUAL_INFRARENAL_MM]))
    return _shared(sheets, anchors_mm, [anchor_mm + offset_mm for anchor_mm in anchors_mm])


def _widest(sheet: Sheet, stretch: Stretch) -> Finding | str:
    aorta = sheet.vessels.aorta
    among = aorta.between(*stretch)
    index = aorta.widest(among)
    if index is None or stretch[1] - stretch[0] < SHORTEST_STRETCH_MM:
        return "The scans share too little of the abdominal aorta."
    ends_early = not sheet.vessels.bifurcates or stretch[1] < aorta.length_mm - 1
    doubts = widest_doubts(aorta, index, among, (True, ends_early))
    return Finding(
        aorta.major_mm[index], doubts, aorta.section(index), basis=rivals(aorta, among, aorta.major_mm[index])
    )


def _volume(sheet: Sheet, stretch: Stretch) -> Finding | str:
    if stretch[1] - stretch[0] < SHORTEST_STRETCH_MM:
        return "The scans share too little of the infrarenal aorta."
    return volume_between(sheet.vessels.aorta, *stretch)


def _change(before: Finding | str, after: Finding | str) -> Finding | str:
    if isinstance(before, str):
        return before
    if isinstance(after, str):
        return after
    return Finding(after.value - before.value, before.doubts + after.doubts, unconfirmed=after.unconfirmed)


def _yearly(change: Finding | str, interval_days: float | None) -> Finding | str:
    if isinstance(change, str):
        return change
    if interval_days is None:
        return "The time between the scans is unknown."
    if interval_days < SHORTEST_INTERVAL_DAYS:
        return "The scans are less than six months apart, too close for a yearly rate."
    return replace(change, value=change.value * 365.25 / interval_days)


def _shapes_differ(sheets: tuple[Sheet, Sheet]) -> bool:
    lengths_mm = [value for sheet in sheets if (value := sheet["renal_to_bifurcation_mm"].value)]
    return len(lengths_mm) == 2 and max(lengths_mm) > 1.25 * min(lengths_mm)
