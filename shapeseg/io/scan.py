"""A CT from any source, checked once where it enters."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from shapeseg.errors import ShapeSegError
from shapeseg.io.hounsfield import AIR_HU, to_int16, why_not_hounsfield
from shapeseg.io.itk import to_volume
from shapeseg.io.limits import check_grid, check_shape
from shapeseg.io.volume_file import naming_advice, read_volume, reading, volume_suffix
from shapeseg.volume import Volume

if TYPE_CHECKING:
    from shapeseg.io.dicom_frames import Frame

__all__ = ["ImageSource", "Scan", "check_volume", "open_scan", "read_scan", "read_volume"]

ImageSource = str | PathLike[str] | sitk.Image | Volume


@dataclass(frozen=True, eq=False)
class Scan:
    volume: Volume
    subject: str = "The scan"
    """How a message names it."""
    warnings: tuple[str, ...] = ()
    """What was mended in reading it."""
    dicom_frames: tuple["Frame", ...] = ()


def read_scan(source: ImageSource, *, series: str | None = None) -> Scan:
    """A 3D CT in whole Hounsfield units, or a ShapeSegError that says why it is not one."""
    scan = open_scan(source, series=series)
    if reason := why_not_hounsfield(scan.volume.voxels):
        raise ShapeSegError(f"{scan.subject} {reason}")
    return in_whole_units(scan)


def open_scan(source: ImageSource, *, series: str | None = None) -> Scan:
    """A 3D image whose values have not been looked at."""
    if isinstance(source, sitk.Image | Volume):
        return Scan(check_volume(source, "The scan"))
    path = as_path(source)
    subject = f"'{path.absolute().name}'"
    if volume_suffix(path) and not path.is_dir():
        return Scan(read_volume(path), subject)

    from shapeseg.io.dicom_frames import is_dicom
    from shapeseg.io.dicom_volume import read_dicom

    with reading(path):
        if not path.is_dir() and not is_dicom(path):
            advice = naming_advice(path)
            raise ShapeSegError(f"{subject} is not a 3D CT volume in NIfTI, NRRD, MetaImage or DICOM format{advice}.")
        is_index = path.is_file() and path.name.upper() == "DICOMDIR"
        dicom = read_dicom(path.parent if is_index else path, series, subject)
    return Scan(dicom.volume, subject, dicom.warnings, tuple(dicom.frames))


def as_path(source: object) -> Path:
    if not isinstance(source, str | PathLike):
        raise ShapeSegError(f"An image must be a path or a SimpleITK image, not {type(source).__name__}.")
    return Path(source)


def check_volume(source: sitk.Image | Volume, subject: str) -> Volume:
    volume = to_volume(source, subject) if isinstance(source, sitk.Image) else source
    size_ijk = volume.voxels.shape[::-1]
    check_shape(size_ijk[-3:], int(np.prod(size_ijk[:-3])), subject)
    check_grid(size_ijk, volume.ijk_to_ras, subject)
    if volume.voxels.dtype.kind not in "biuf":
        raise ShapeSegError(f"{subject} does not hold real numbers.")
    return volume


def in_whole_units(scan: Scan) -> Scan:
    """Floats become int16, which halves the memory. Resampling tools leave NaN where there is air."""
    voxels = scan.volume.voxels
    if voxels.dtype.kind != "f":
        return scan
    whole, missing = np.empty(voxels.shape, np.int16), 0
    for plane, whole_plane in zip(voxels, whole, strict=True):
        finite = np.isfinite(plane)
        missing += finite.size - np.count_nonzero(finite)
        whole_plane[:] = to_int16(plane if finite.all() else np.where(finite, plane, AIR_HU))
    warning = f"{missing:,} voxels of the scan are not numbers and were taken for air; check the outline near them."
    warnings = (*scan.warnings, warning) if missing else scan.warnings
    return replace(scan, volume=Volume(whole, scan.volume.ijk_to_ras), warnings=warnings)
