"""Noting a case in a training folder's table, which its owner may have extended and saved in a spreadsheet."""

import codecs
import csv
import io
from collections.abc import Mapping
from pathlib import Path

from shapeseg.errors import ShapeSegError

# Takes any bytes and gives the same ones back, whatever their real encoding is.
LOSSLESS = "latin-1"


def with_case(path: Path, key: str, name: str, patient: str, numbers: Mapping[str, float | None]) -> bytes:
    """The table at `path` with a row whose column `key` is `name`. Other cells stay, as does an earlier patient."""
    content = path.read_bytes() if path.exists() else b""
    bom = codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8)
    text = content.removeprefix(bom).decode(LOSSLESS).strip("\r\n") or key
    delimiter = max(",;\t", key=text.splitlines()[0].count)
    # A spreadsheet that writes semicolons would take 12.5 for a date.
    decimal_mark = "," if delimiter == ";" else "."
    refusal = ShapeSegError(f"'{path}' is not a table with a column '{key}'; choose another folder.")
    try:
        header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    except csv.Error as error:
        raise refusal from error
    columns = [title.strip().lower() for title in header]
    if key not in columns:
        raise refusal
    added = [title for title in ("patient", *numbers) if title not in columns]
    header, columns = header + added, columns + added
    rows = [row + [""] * (len(header) - len(row)) for row in rows]
    own = [row for row in rows if row[columns.index(key)].strip() == name]
    if not own:
        own = [[name * (title == key) for title in columns]]
        rows += own
    for row in own:
        if row[columns.index("patient")].strip() in ("", name):
            row[columns.index("patient")] = patient or name
        for title, number in numbers.items():
            row[columns.index(title)] = "" if number is None else f"{number:.1f}".replace(".", decimal_mark)
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([header, *rows])
    return bom + table.getvalue().encode(LOSSLESS)
