"""Writing that survives a kill."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

PARTIAL = ".partial"


def write_whole(path: Path, content: bytes) -> None:
    """Readers see the earlier file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    partial.write_bytes(content)
    partial.replace(path)


def write_csv(path: Path, rows: Sequence[Mapping[str, float | str]]) -> None:
    """A column for each name in any row."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {name: value if isinstance(value, int | str) else f"{value:.6g}" for name, value in row.items()}
        )
    write_whole(path, text.getvalue().encode(errors="backslashreplace"))
