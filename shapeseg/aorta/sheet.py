"""The planning sheet: the rows that the report, Slicer's table and the JSON file all show."""

from dataclasses import dataclass, replace

import numpy as np

from shapeseg.aorta.vessels import Branch, Section, Vessels

UNCONFIRMED = "Rests on an unconfirmed renal suggestion."
Basis = tuple[tuple[Branch, np.ndarray], ...]
"""Vessels, and which of their sections a value rests on."""


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The points that a user can place or drag. Each is taken to the section that it lies in."""

    renal_ras: np.ndarray | None = None
    """The lower rim of the lowest renal ostium."""
    renal_confirmed: bool = True
    """False while `renal_ras` is only a suggestion."""
    neck_end_ras: np.ndarray | None = None
    """Overrides the computed end of the neck."""
    right_iliac_end_ras: np.ndarray | None = None
    """The origin of the internal iliac. Overrides the end of the iliac's label."""
    left_iliac_end_ras: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Finding:
    """A measured value, before it has a name."""

    value: float | bool
    doubts: tuple[str, ...] = ()
    section: Section | None = None
    unconfirmed: bool = False
    basis: Basis = ()


Findings = dict[str, Finding | str]
"""By key: a value, or the reason why there is none."""


def doubted(found: Finding | str, doubts: tuple[str, ...] = (), unconfirmed: bool = False) -> Finding | str:
    if isinstance(found, str):
        return found
    return replace(found, doubts=found.doubts + doubts, unconfirmed=found.unconfirmed or unconfirmed)


@dataclass(frozen=True, eq=False)
class Row:
    key: str
    """Its name in measurements.json, which ends in its unit."""
    label: str
    group: str
    """The heading that it stands under."""
    unit: str
    definition: str
    value: float | bool | None = None
    """Rounded as it is shown. A flag is a bool. None if it can't be measured."""
    reason: str = ""
    """Why there is no value."""
    doubts: tuple[str, ...] = ()
    unconfirmed: bool = False
    """It rests on a suggested renal level."""
    section: Section | None = None
    """Where it was measured."""

    def filled(self, finding: "Finding | str") -> "Row":
        """With its value, or the reason why it has none."""
        if isinstance(finding, str):
            return replace(self, reason=finding)
        value = (
            finding.value
            if isinstance(finding.value, bool)
            else round(float(finding.value), _decimals(self.unit)) + 0.0
        )
        doubts = tuple(dict.fromkeys(finding.doubts))
        return replace(self, value=value, doubts=doubts, unconfirmed=bool(finding.unconfirmed), section=finding.section)

    @property
    def note(self) -> str:
        """What must be shown beside the value, or in its place."""
        return " ".join(filter(None, (self.reason, *self.doubts, UNCONFIRMED * self.unconfirmed)))

    @property
    def text(self) -> str:
        """The value without its unit."""
        if self.value is None:
            return "–"
        if isinstance(self.value, bool):
            return "yes" if self.value else "no"
        return f"{self.value:.{_decimals(self.unit)}f}"


@dataclass(frozen=True, eq=False)
class Table:
    rows: tuple[Row, ...]
    """Always the same keys in the same order."""
    warnings: tuple[str, ...]

    def __getitem__(self, key: str) -> Row:
        return {row.key: row for row in self.rows}[key]

    @property
    def values(self) -> dict[str, float | bool | None]:
        return {row.key: row.value for row in self.rows}

    @property
    def not_measured(self) -> dict[str, str]:
        return {row.key: row.reason for row in self.rows if row.value is None}

    @property
    def notes(self) -> dict[str, str]:
        """The doubts about values that were measured."""
        return {row.key: row.note for row in self.rows if row.value is not None and row.note}


@dataclass(frozen=True, eq=False)
class Sheet(Table):
    vessels: Vessels
    landmarks: Landmarks
    renal_mm: float | None
    """Along `vessels.aorta`, like the next two. None if there is no usable renal point."""
    neck_end_mm: float | None
    abdomen_start_mm: float
    """0 if no chest is in view, and the aorta's length if no abdomen is."""
    ostia_ras: dict[str, np.ndarray | str]
    """The centre of each of the `OSTIA`, or the reason why it is not given."""

    @property
    def neck_end_ras(self) -> np.ndarray | None:
        return None if self.neck_end_mm is None else self.vessels.aorta.point_at(self.neck_end_mm)


def _decimals(unit: str) -> int:
    """Ratios have no unit."""
    return {"": 2, "mm³": 0, "AU": 0}.get(unit, 1)
