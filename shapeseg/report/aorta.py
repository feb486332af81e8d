"""The aorta's report: figures and headline values on one page, the whole sheet on the next."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from string import ascii_lowercase
from xml.etree.ElementTree import Element

from shapeseg.aorta.doubts import general_doubts
from shapeseg.aorta.neck import FLAGS
from shapeseg.aorta.rows import HOSTILE, ILIACS, NECK, NECK_DIAMETERS, NECK_LEVELS_MM, neck_key
from shapeseg.aorta.sheet import UNCONFIRMED, Row, Sheet
from shapeseg.report.aorta_figures import cross_section, model, profile
from shapeseg.report.page import figure, page, tag
from shapeseg.volume import Volume

HEADLINES = {
    "neck_diameter_mm": "Neck diameter",
    "neck_length_mm": "Neck length",
    "infrarenal_angle_deg": "Infrarenal angle",
    "sac_volume_ml": "Sac volume",
}
IN_DOUBT = "In doubt: see the warnings above."
LIMITS = (
    "All values are to the outer wall, thrombus included, and the centerline follows that wall, not the lumen. "
    "Lumen, thrombus, stenosis, accessory renal arteries and endoleak are not assessed, and nothing here says "
    "that a device fits."
)
THRESHOLDS = (
    "For reference, not as advice: guidelines call an abdominal aorta aneurysmal from 30 mm, and discuss elective "
    "repair from 55 mm in men and 50 mm in women."
)


def aorta_report(sheet: Sheet, scan: Volume | None, *, name: str, warnings: Sequence[str] = ()) -> str:
    """One HTML file. `warnings` are shown beside the sheet's own. Without a scan the figures show the mask alone."""
    abdominal, thoracic = sheet["max_diameter_mm"], sheet["thoracic_max_diameter_mm"]
    widest = thoracic if thoracic.section and not abdominal.section else abdominal
    legend = ", ".join(
        ["From the front and from the left"]
        + ["the neck in blue"] * (sheet.neck_end_mm is not None)
        + ["wall calcium in white"] * bool(sheet["calcium_volume_mm3"].value)
    )
    general = general_doubts(sheet.vessels)
    figures = [figure(model(sheet), legend + ".", 100)]
    if widest.section:
        caption = (
            f"{widest.label} (yellow) and minor diameter (blue), normal to the centerline. {_note(widest, general)}"
        )
        figures.append(figure(cross_section(widest.section, widest, scan), caption, 83))
    straightened = figure(
        profile(sheet, widest.section, scan),
        "The aorta straightened along its centerline, with each section's major (red) and minor (grey) diameter. "
        "Sections that are cut off or hold both iliacs are left out.",
    )
    groups = [_group(group, list(rows), sheet) for group, rows in groupby(sheet.rows, lambda row: row.group)]
    limits = tag("p", f"The mask's slices are {sheet.vessels.slice_mm:.3g} mm apart. {LIMITS}", class_="notes")
    headlines = {widest.key: widest.label} | HEADLINES
    tiles = tag("div", *(_tile(sheet[key], label, general) for key, label in headlines.items()), class_="tiles")
    first = [tiles, _hostile(sheet, general), tag("div", *figures, class_="figures"), straightened]
    starred = tag("p", " ".join(["*", *general]), class_="warnings") if general else None
    second = tag("div", starred, tag("div", *groups, class_="columns"), limits, tag("p", THRESHOLDS, class_="notes"))
    return page("Aortic planning sheet", name, (*general, *warnings, *sheet.warnings), first, second)


def _note(row: Row, general: Sequence[str]) -> str:
    """The warnings that bear on every value head the page, and would fill it if each value repeated them."""
    doubts = [IN_DOUBT if doubt in general else doubt for doubt in row.doubts]
    return replace(row, doubts=tuple(dict.fromkeys(doubts))).note


def _hostile(sheet: Sheet, general: Sequence[str]) -> Element | None:
    features = ", ".join(sheet[key].label.lower() for key in FLAGS if sheet[key].value)
    note = tag("small", f" {_note(sheet['hostile_neck'], general)}", class_="doubt")
    return (
        tag("p", tag("b", "Hostile neck: "), f"{features}.", note, class_="flag", style="margin: 0 0 3mm")
        if features
        else None
    )


def _value(row: Row) -> list[Element | str]:
    if row.value is None or row.unit == "°":
        return [row.text + row.unit * (row.value is not None)]
    return [row.text, tag("span", f" {row.unit}" if row.unit else "")]


def _tile(row: Row, label: str, general: Sequence[str]) -> Element:
    note = tag("small", _note(row, general), class_="" if row.value is None else "doubt")
    return tag("div", label, tag("b", *_value(row)), note, class_="tile")


class _Notes:
    """A group's notes, each written once under its table and marked at every value that it is about."""

    def __init__(self, general: Sequence[str]) -> None:
        self._general = general
        self._marks: dict[str, str] = {}

    def cell(self, row: Row) -> Element:
        notes = filter(None, (row.reason, *row.doubts, UNCONFIRMED * row.unconfirmed))
        marks = dict.fromkeys(
            "*" if note in self._general else self._marks.setdefault(note, self._next_mark(note)) for note in notes
        )
        return tag("td", *_value(row), tag("sup", ",".join(marks)), class_="flag" * (row.value is True))

    def written(self) -> list[Element]:
        return [tag("p", f"{mark} {note}", class_="notes doubt") for note, mark in self._marks.items()]

    def _next_mark(self, note: str) -> str:
        return "†" if note == UNCONFIRMED else ascii_lowercase[len(self._marks.keys() - {UNCONFIRMED})]


def _group(group: str, rows: list[Row], sheet: Sheet) -> Element:
    notes = _Notes(general_doubts(sheet.vessels))

    def table(heads: list[str], lines: list[tuple[str, str, list[Row]]]) -> Element:
        head = tag("thead", tag("tr", *(tag("th", text) for text in ("", *heads)))) if heads else None
        body = (tag("tr", tag("th", label, tag("small", text)), *map(notes.cell, row)) for label, text, row in lines)
        return tag("table", head, tag("tbody", *body))

    tables = []
    if group == NECK:
        grid = [[sheet[neck_key(kind, level)] for level in NECK_LEVELS_MM] for kind in NECK_DIAMETERS]
        heads = [f"+{level} mm" if level else "at renal" for level in NECK_LEVELS_MM]
        tables.append(
            table(heads, [(kind, "", row) for kind, row in zip(("Mean", "Major", "Minor"), grid, strict=True)])
        )
        rows = [row for row in rows if not any(row in line for line in grid)]
    if group == ILIACS:
        pairs = zip(rows[: len(rows) // 2], rows[len(rows) // 2 :], strict=True)
        lines = [(pair[0].label.removeprefix("Right ").capitalize(), pair[0].definition, list(pair)) for pair in pairs]
        tables.append(table(["right", "left"], lines))
    else:
        tables.append(table([], [(row.label, row.definition * (group != HOSTILE), [row]) for row in rows]))
    return tag("section", tag("h2", group), *tables, *notes.written())
