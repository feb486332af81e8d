"""What `reproduce` is made of: results that are computed once, and tables of them."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapeseg_training.files import write_csv, write_whole


class Column(NamedTuple):
    key: str
    heading: str
    digits: int = 1


def remembered(path: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The JSON at `path`, computed first if it isn't there."""
    if not path.exists():
        write_whole(path, json.dumps(compute(), indent=2).encode())
    return json.loads(path.read_bytes())


def write_table(
    path: Path, rows: Mapping[str, Sequence[Mapping[str, Any]]], columns: Sequence[Column], *, corner: str = "Method"
) -> str:
    """Write `path` as .md and as .csv, and return the Markdown.

    `rows` gives each row's name and its repeats, such as folds or seeds. Numbers become their mean ± standard
    deviation, text stands as it is, and what no repeat has is left blank. A NaN shows as one: it is never dropped.
    """
    lines = [[corner, *(column.heading for column in columns)], ["---"] * (len(columns) + 1)]
    records = []
    for name, repeats in rows.items():
        record: dict[str, float | str] = {corner: name, "repeats": len(repeats)}
        cells = []
        for column in columns:
            cell, figures = _summary([row[column.key] for row in repeats if row.get(column.key) is not None], column)
            cells.append(cell)
            record |= figures
        lines.append([name, *cells])
        records.append(record)
    markdown = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    write_whole(path.with_suffix(".md"), markdown.encode())
    write_csv(path.with_suffix(".csv"), records)
    return markdown


def _summary(values: list[Any], column: Column) -> tuple[str, dict[str, float | str]]:
    if not values:
        return "", {}
    if isinstance(values[0], str):
        return values[0], {column.key: values[0]}
    figures: dict[str, float | str] = {column.key: float(np.mean(values))}
    if len(values) > 1:
        figures[f"{column.key}_sd"] = float(np.std(values, ddof=1))
    return " ± ".join(f"{value:.{column.digits}f}" for value in figures.values()), figures
