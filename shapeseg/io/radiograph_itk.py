"""Radiographs as SimpleITK sees them, which is also how Slicer places them."""

from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapeseg.chest.film import Film, check_size, make_film, volume_refusal
from shapeseg.errors import ShapeSegError
from shapeseg.io.itk import LPS_TO_RAS, image_reader, read_image, view_pixels
from shapeseg.io.radiograph import tiff_orientation
from shapeseg.io.radiograph_header import TAGS, interpret
from shapeseg.io.volume_file import reading

# By a TIFF's orientation tag, the axes (0 is x) along which ITK's picture runs against ours. ITK never turns one.
_FLIPPED_BY_ITK = {2: (0,), 3: (0, 1), 6: (0,), 7: (0, 1), 8: (1,)}


def film_from_image(image: sitk.Image) -> Film:
    """One slice in any plane. Its spacing may be a default or dots per inch, so only DICOM tags give a pixel size."""
    if not isinstance(image, sitk.Image):
        raise ShapeSegError(f"A radiograph must be a path or a SimpleITK image, not {type(image).__name__}.")
    width, height = (image.GetSize()[axis] for axis in _plane(image))
    texts = {keyword: image.GetMetaData(key) if image.HasMetaDataKey(key) else "" for keyword, key in TAGS.items()}
    header = interpret(texts, (height, width))
    film = make_film(view_pixels(image).reshape(height, width, -1), **header._asdict())
    return replace(film, ijk_to_ras=_placement(image))


def read_slice(path: Path) -> Film:
    """A NIfTI, NRRD or MetaImage file that holds one slice. A volume is refused from its header."""
    with reading(path), image_reader(path) as reader:
        check_size(*(reader.GetSize()[axis] for axis in _plane(reader)))
        # ITK fills what is missing from a NIfTI file that was cut short.
        if ".nii" in path.name.lower():
            raise ShapeSegError(f"'{path.name}' is a NIfTI file; save the radiograph as PNG, TIFF, NRRD or DICOM.")
        return film_from_image(reader.Execute())


def read_pixels(path: Path, image_io: str) -> np.ndarray:
    with reading(path):
        return sitk.GetArrayFromImage(read_image(path, image_io)).squeeze()


def placed_as_in_slicer(film: Film, path: Path) -> Film:
    """The film where Slicer would put its file. One that Slicer can't open stays as it is."""
    with reading(path):
        try:
            with image_reader(path) as reader:
                ijk_to_ras = _placement(reader)
        except (RuntimeError, ShapeSegError):
            return film
    flips = np.eye(4)
    for axis in _FLIPPED_BY_ITK.get(tiff_orientation(path), ()):
        flips[axis, [axis, 3]] = -1, film.pixels.shape[1 - axis] - 1
    return replace(film, ijk_to_ras=ijk_to_ras @ flips)


def _plane(image: sitk.Image | sitk.ImageFileReader) -> list[int]:
    """The axes along the picture's x and y."""
    size = image.GetSize()
    long_axes = [axis for axis, length in enumerate(size) if length > 1]
    if len(long_axes) > 2:
        raise volume_refusal(prod(size[2:]))
    return long_axes if len(long_axes) == 2 else [0, 1]


def _placement(image: sitk.Image | sitk.ImageFileReader) -> np.ndarray:
    count = min(image.GetDimension(), 3)
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:count, :count] = direction[:count, :count] * image.GetSpacing()[:count]
    ijk_to_lps[:count, 3] = image.GetOrigin()[:count]
    plane = _plane(image)
    if max(plane) > 2 or not np.all(np.abs(ijk_to_lps) < 1e6) or abs(np.linalg.det(ijk_to_lps)) < 1e-12:
        return LPS_TO_RAS
    return LPS_TO_RAS @ ijk_to_lps[:, [*plane, 3 - sum(plane), 3]]
