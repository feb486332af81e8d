"""A cohort's table, safe to open in a spreadsheet."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

SUMMARY = "summary.csv"
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_summary(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A column that only some rows have goes after the one that it follows there, so notes stay beside values."""
    columns: list[str] = []
    for keys in dict.fromkeys(tuple(row) for row in rows):
        place = 0
        for key in keys:
            if key not in columns:
                columns.insert(place, key)
            place = columns.index(key) + 1
    # Excel reads UTF-8 only after a byte order mark.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        value = [f"{key}: {reason}" for key, reason in value.items()]
    if isinstance(value, list):
        value = " | ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
