"""Reading a CSV table that may have been through a spreadsheet."""

import codecs
import csv
from collections.abc import Callable
from pathlib import Path

from shapeseg.errors import ShapeSegError
from shapeseg.io.file_names import decoded


def read_table(path: Path) -> list[dict[str, str]]:
    """Rows by lower-case column name, also after a spreadsheet has saved them with semicolons or a BOM."""
    lines = decoded(path.read_bytes().removeprefix(codecs.BOM_UTF8)).splitlines() or [""]
    rows = csv.DictReader([lines[0].lower(), *lines[1:]], delimiter=max(",;\t", key=lines[0].count), restval="")
    return [{key.strip(): text.strip() for key, text in row.items() if key} for row in rows if any(row.values())]


def to_number(text: str) -> float:
    return float(text.replace(",", "."))


def row_finder(path: Path, column: str, *also_needed: str) -> Callable[[str], dict[str, str]]:
    """Looks up an optional table's row by its name in `column`. A name without a row gives an empty one."""
    table = read_table(path) if path.exists() else []
    for needed in (column, *also_needed):
        if table and needed not in table[0]:
            raise ShapeSegError(f"{path.name} needs a column named {needed}.")
    exact = {row[column]: row for row in table}
    loose = {_loosely(name): row for name, row in exact.items()}
    return lambda name: exact.get(name) or loose.get(_loosely(name), {})


def _loosely(name: str) -> str:
    """A spreadsheet drops a number's leading zeros, and people change letter case."""
    return name.casefold().lstrip("0")
