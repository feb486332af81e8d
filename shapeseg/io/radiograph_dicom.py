"""A radiograph in a DICOM file, and what its header can be trusted for."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom.datadict import keyword_dict
from pydicom.dataset import Dataset

from shapeseg.chest.film import Film, check_size, make_film, volume_refusal
from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_frames import is_dicom, read_dataset
from shapeseg.io.dicom_pixels import read_stored

OTHER_MODALITIES = {"CT": "a CT", "MR": "an MRI", "US": "an ultrasound", "PT": "a PET", "MG": "a mammography"}
# The longer side of a film of a chest. Outside it, the pixel size is left from before the picture was resized.
FILM_SIDE_MM, CHILD_FILM_SIDE_MM = (250.0, 650.0), (80.0, 650.0)
CHILD_YEARS = 12
_KEYWORDS = ("PixelSpacing", "ImagerPixelSpacing", "PixelSpacingCalibrationType", "ViewPosition", "PatientAge")


class Header(NamedTuple):
    pixel_mm: tuple[float, float] | None
    pixel_mm_source: str | None
    view: str | None


def read_header(path: Path, shape: tuple[int, ...]) -> Header:
    """For pixels of this shape that another reader took from the file, and that may have been resampled since."""
    header, stored_shape, _grey = _checked_header(path)
    if header.pixel_mm and shape != stored_shape:
        return Header(None, "The header's pixel size was not used: the film was resized or cropped.", header.view)
    return header


def read_dicom_film(path: Path) -> Film:
    if not is_dicom(path):
        raise ShapeSegError(f"'{path.name}' is not a PNG, JPEG, TIFF or DICOM file.")
    header, _shape, grey = _checked_header(path)
    if grey:
        pixels = read_stored(path)[0][0]
    else:
        from shapeseg.io.radiograph_itk import read_pixels

        pixels = read_pixels(path, "GDCMImageIO")
    return make_film(pixels, **header._asdict())


def header_from_text(metadata: Mapping[str, str], shape: tuple[int, int]) -> Header:
    """From tags as ITK keeps them, under keys such as "0028|0030"."""
    keys = {keyword: "{:04x}|{:04x}".format(*divmod(keyword_dict[keyword], 0x10000)) for keyword in _KEYWORDS}
    return _interpret({keyword: metadata.get(key, "") for keyword, key in keys.items()}, shape)


def _checked_header(path: Path) -> tuple[Header, tuple[int, int], bool]:
    """Also the rows and columns, and whether the pixels are grey values."""
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset: Dataset = read_dataset(path)
            texts = {keyword: str(dataset.get(keyword) or "") for keyword in (*_KEYWORDS, "Modality")}
            shape, frames = (int(dataset.Rows), int(dataset.Columns)), int(dataset.get("NumberOfFrames") or 1)
            grey = str(dataset.get("PhotometricInterpretation") or "MONOCHROME2").startswith("MONOCHROME")
    except Exception as error:  # pydicom raises errors of every kind on a damaged header.
        raise ShapeSegError(f"'{path.name}' is damaged, or is a DICOM file without a picture.") from error
    if texts["Modality"] in OTHER_MODALITIES:
        raise ShapeSegError(f"'{path.name}' is {OTHER_MODALITIES[texts['Modality']]} image, not a chest radiograph.")
    if frames > 1:
        raise volume_refusal(frames)
    check_size(shape[1], shape[0])
    return _interpret(texts, shape), shape, grey


def _interpret(texts: Mapping[str, str], shape: tuple[int, int]) -> Header:
    view = texts["ViewPosition"].strip().upper()
    return Header(*_pixel_size(texts, shape), view if view in ("PA", "AP") else None)


def _pixel_size(texts: Mapping[str, str], shape: tuple[int, int]) -> tuple[tuple[float, float] | None, str | None]:
    stated, at_detector = _spacing_mm(texts["PixelSpacing"]), _spacing_mm(texts["ImagerPixelSpacing"])
    pixel_mm = stated or at_detector
    if pixel_mm is None:
        return None, None
    age = re.fullmatch(r"(\d+)([DWMY]?)", texts["PatientAge"].strip())
    child = age is not None and (age[2] in ("D", "W", "M") or 0 < int(age[1]) < CHILD_YEARS)
    low_mm, high_mm = CHILD_FILM_SIDE_MM if child else FILM_SIDE_MM
    side_mm = max(np.multiply(pixel_mm, shape[::-1]))
    if not low_mm <= side_mm <= high_mm:
        return None, f"The header's pixel size was not used: it makes the film {side_mm:.0f} mm across."
    if stated and (texts["PixelSpacingCalibrationType"].strip() or at_detector not in (None, stated)):
        return pixel_mm, "DICOM Pixel Spacing, calibrated to the patient."
    tag = "Pixel Spacing" if stated else "Imager Pixel Spacing"
    return pixel_mm, f"DICOM {tag}, not calibrated: sizes are those at the detector, and so magnified."


def _spacing_mm(text: str) -> tuple[float, float] | None:
    """Along x and y; DICOM gives the step between rows first. Exactly 1 mm is what converters write for unknown."""
    steps = [float(number) for number in re.findall(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?", text)]
    return (steps[1], steps[0]) if len(steps) == 2 and min(steps) > 0 and steps != [1, 1] else None
