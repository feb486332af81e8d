"""A volume in one file: NIfTI, NRRD or MetaImage."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapeseg.errors import ShapeSegError
from shapeseg.io.limits import cut_short
from shapeseg.io.nifti import read_nifti
from shapeseg.io.text_header import read_with_text_header
from shapeseg.volume import Volume

_NIFTI, _TEXT_HEADER = (".nii", ".nii.gz"), (".nrrd", ".nhdr", ".mha", ".mhd")
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".iso")


def volume_suffix(path: Path) -> str | None:
    return next((suffix for suffix in (*_NIFTI, *_TEXT_HEADER) if path.name.lower().endswith(suffix)), None)


def naming_advice(path: Path) -> str:
    """What to add to the refusal of a file whose name shows it to be packed or renamed."""
    name = path.name.lower()
    if ".nii" in name:
        return f"; if '{path.name}' is NIfTI, its name must end in .nii or .nii.gz"
    return f"; unpack '{path.name}' first" if name.endswith(_ARCHIVES) else ""


def read_volume(path: Path | str) -> Volume:
    """Whatever the voxels mean: a scan or a mask."""
    return read_with_metadata(Path(path))[0]


def read_with_metadata(path: Path, *, layered: bool = False) -> tuple[Volume, dict[str, str]]:
    """`layered` lets a voxel hold several values, as in a Slicer segmentation whose segments overlap."""
    with reading(path):
        if volume_suffix(path) in _NIFTI:
            return read_nifti(path), {}
        if volume_suffix(path) in _TEXT_HEADER:
            return read_with_text_header(path, layered=layered)
    raise ShapeSegError(f"'{path.name}' is not a NIfTI, NRRD or MetaImage file{naming_advice(path)}.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what the system, zlib and ITK raise into a sentence."""
    try:
        yield
    except FileNotFoundError as error:
        raise ShapeSegError(f"'{error.filename or path}' does not exist.") from error
    except OSError as error:
        raise ShapeSegError(f"'{path.name}' can't be read: {error.strerror}.") from error
    except (EOFError, zlib.error) as error:
        raise cut_short(f"'{path.name}'") from error
    except RuntimeError as error:
        if "allocate memory" in str(error):
            raise MemoryError from error
        raise ShapeSegError(
            f"'{path.name}' can't be read: it is damaged, cut short or not the format it says."
        ) from error
