"""A radiograph in a DICOM file."""

import warnings
from pathlib import Path

from pydicom.dataset import Dataset

from shapeseg.chest.film import Film, check_size, make_film, volume_refusal
from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_frames import is_dicom, read_dataset
from shapeseg.io.dicom_pixels import read_stored
from shapeseg.io.radiograph_header import TAGS, Header, interpret
from shapeseg.io.radiograph_itk import read_pixels

OTHER_MODALITIES = {"CT": "a CT", "MR": "an MRI", "US": "an ultrasound", "PT": "a PET", "MG": "a mammography"}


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
    pixels = read_stored(path)[0][0] if grey else read_pixels(path, "GDCMImageIO")
    return make_film(pixels, **header._asdict())


def _checked_header(path: Path) -> tuple[Header, tuple[int, int], bool]:
    """Also the rows and columns, and whether the pixels are grey values."""
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset: Dataset = read_dataset(path)
            texts = {keyword: str(dataset.get(keyword) or "") for keyword in (*TAGS, "Modality")}
            shape, frames = (int(dataset.Rows), int(dataset.Columns)), int(dataset.get("NumberOfFrames") or 1)
            grey = str(dataset.get("PhotometricInterpretation") or "MONOCHROME2").startswith("MONOCHROME")
    except Exception as error:  # pydicom raises errors of every kind on a damaged header.
        raise ShapeSegError(f"'{path.name}' is damaged, or is a DICOM file without a picture.") from error
    if texts["Modality"] in OTHER_MODALITIES:
        raise ShapeSegError(f"'{path.name}' is {OTHER_MODALITIES[texts['Modality']]} image, not a chest radiograph.")
    if frames > 1:
        raise volume_refusal(frames)
    check_size(shape[1], shape[0])
    return interpret(texts, shape), shape, grey
