"""A volume in one file: NIfTI, NRRD or MetaImage."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import SimpleITK as sitk

from shapeseg.errors import ShapeSegError
from shapeseg.io.itk import ijk_to_ras_of, to_volume
from shapeseg.io.limits import check_grid, check_shape, cut_short
from shapeseg.io.nifti import read_nifti
from shapeseg.volume import Volume

_READERS = {
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
_DETACHED = (".nhdr", ".mhd")
# Deflate can't shrink anything further.
_MAX_COMPRESSION = 1032


def volume_suffix(path: Path) -> str | None:
    return next((suffix for suffix in _READERS if path.name.lower().endswith(suffix)), None)


def read_volume(path: Path | str) -> Volume:
    """Whatever the voxels mean: a scan or a mask."""
    path = Path(path)
    if volume_suffix(path) in (".nii", ".nii.gz"):
        with reading(path):
            return read_nifti(path)
    return to_volume(read_image(path), f"'{path.name}'")


def read_image(path: Path, *, layered: bool = False) -> sitk.Image:
    """A NRRD or MetaImage file with its metadata. `layered` lets a voxel hold several values."""
    subject, suffix = f"'{path.name}'", volume_suffix(path)
    with reading(path):
        file_bytes = path.stat().st_size
        if suffix is None:
            raise ShapeSegError(f"{subject} is not a NIfTI, NRRD or MetaImage file.")
        reader = sitk.ImageFileReader()
        reader.SetImageIO(_READERS[suffix])
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        check_shape(reader.GetSize(), 1 if layered else reader.GetNumberOfComponents(), subject)
        check_grid(reader.GetSize(), ijk_to_ras_of(reader), subject)
        if suffix not in _DETACHED and prod(reader.GetSize()) > file_bytes * _MAX_COMPRESSION:
            raise cut_short(subject)
        return reader.Execute()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ShapeSegError(f"'{path}' does not exist.") from error
    except OSError as error:
        raise ShapeSegError(f"'{path.name}' can't be read: {error.strerror}.") from error
    except RuntimeError as error:
        if "allocate memory" in str(error):
            raise MemoryError from error
        raise ShapeSegError(
            f"'{path.name}' can't be read: it is damaged, cut short or not the format it says."
        ) from error
