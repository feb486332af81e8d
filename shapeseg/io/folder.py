"""Results appear whole or not at all."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from shapeseg.errors import ShapeSegError

MEASUREMENTS = "measurements.json"
DICOM_SEG, ANATOMY = OPTIONAL_AORTA_FILES = "aorta.seg.dcm", "anatomy.json"
"""Not every aorta result has these, so a new result must not leave an earlier one's beside its own files."""
_SCRATCH_PREFIX = ".shapeseg-partial-"


@contextmanager
def staged(folder: Path, *, replaces: Collection[str] = ()) -> Iterator[Path]:
    """Yields a scratch folder whose files move into `folder` if the block ends well.

    Other files in `folder` stay, except those named in `replaces`: optional results of an earlier run.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for leftover in folder.glob(f"{_SCRATCH_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        # Not mkdtemp: on Windows its files would keep its private permissions, and colleagues couldn't open them.
        scratch = folder / f"{_SCRATCH_PREFIX}{token_hex(4)}"
        scratch.mkdir()
        try:
            yield scratch
            _publish(scratch, folder, replaces)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise ShapeSegError(f"The results can't be written to '{folder}': {error.strerror or error}.") from error
    finally:
        for path in created:
            with suppress(OSError):
                path.rmdir()  # Only if it stayed empty.


def _publish(scratch: Path, folder: Path, replaces: Collection[str]) -> None:
    """The earlier files step aside first, and come back if one is locked, as Windows locks an open file.

    The measurements leave first and arrive last, so a folder that has them is never a mixture of two runs.
    """
    names = sorted((path.name for path in scratch.iterdir()), key=lambda name: name == MEASUREMENTS)
    earlier = scratch / "earlier"
    earlier.mkdir()
    moves = [(folder / name, earlier / name) for name in reversed([*{*replaces} - {*names}, *names])]
    moves = [move for move in moves if move[0].is_file()] + [(scratch / name, folder / name) for name in names]
    done = []
    try:
        for source, target in moves:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise
