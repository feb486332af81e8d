"""The files under an input folder."""

import os
from pathlib import Path

from shapeseg.errors import ShapeSegError

MAX_FILES = 100_000


def files_under(folder: Path) -> list[Path]:
    """Sorted, to any depth and through links. A broken link is listed, so that its reader can report it."""
    files: list[Path] = []
    # A link back up would bring in the folder's neighbours, which may be other patients.
    seen = set(folder.resolve().parents)
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        files += [path for name in names if (path := Path(parent, name)).is_file() or not path.exists()]
        if len(files) > MAX_FILES:
            raise ShapeSegError(f"'{folder.name}' holds more than {MAX_FILES:,} files; give the folder of one study.")
    return sorted(files)
