"""Reading a radiograph from PNG, JPEG, TIFF, DICOM or a SimpleITK image. Pictures need neither ITK nor pydicom."""

import warnings
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image, ImageSequence
from PIL.TiffImagePlugin import TiffImageFile

from shapeseg.chest.film import MAX_PIXELS, Film, check_size, make_film, volume_refusal
from shapeseg.errors import ShapeSegError

if TYPE_CHECKING:
    import SimpleITK as sitk

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"BM")
# Pillow applies a TIFF's orientation tag, and no other format's. Tag 4 is left: it only stores the rows bottom up.
_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def read_film(source: "str | PathLike[str] | sitk.Image") -> Film:
    """The pixels as stored: no DICOM or EXIF tag turns or inverts them, and dots per inch are no pixel size."""
    if not isinstance(source, str | PathLike):
        from shapeseg.io.radiograph_itk import film_from_image

        return film_from_image(source)
    path = Path(source)
    if path.is_dir():
        raise ShapeSegError(f"'{path.name}' is a folder, such as a CT series, but a radiograph is a single file.")
    if not path.is_file():
        raise ShapeSegError(f"'{path}' does not exist.")
    try:
        with path.open("rb") as file:
            start = file.read(132)
    except OSError as error:
        raise ShapeSegError(f"'{path.name}' can't be read: {error.strerror}.") from error
    # A DICOM file's preamble may itself be a TIFF header.
    if start.startswith(_SIGNATURES) and start[128:] != b"DICM":
        return make_film(_read_picture(path))
    from shapeseg.io.radiograph_dicom import read_dicom_film
    from shapeseg.io.radiograph_itk import read_slice
    from shapeseg.io.volume_file import volume_suffix

    return read_slice(path) if volume_suffix(path) else read_dicom_film(path)


def tiff_orientation(path: Path) -> int:
    """1 for a file of any other format."""
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError), TiffImageFile(path) as picture:
        return int(picture.tag_v2.get(ExifTags.Base.Orientation, 1))
    return 1


def _read_picture(path: Path) -> np.ndarray:
    try:
        # Given a path, Pillow maps the file into memory, which scrambles an oblong TIFF that is tagged as turned.
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            Image.open(file, formats=_FORMATS) as picture,
        ):
            size, undo = picture.size, None
            check_size(*size)
            if picture.format == "TIFF":
                # Further pages of another size are thumbnails.
                if (pages := sum(page.size == size for page in ImageSequence.Iterator(picture))) > 1:
                    raise volume_refusal(pages)
                picture.seek(0)
                undo = _UNDO_ORIENTATION.get(tiff_orientation(path))
            deep_colour = picture.mode in ("RGB", "RGBA") and ";16" in str(picture.tile[0].args)
            direct = picture.mode in ("L", "LA", "RGB", "RGBA", "F") or picture.mode.startswith("I")
            decoded = picture if direct else picture.convert("RGB")
            pixels = np.asarray(decoded if undo is None else decoded.transpose(undo))
        if deep_colour and undo is None:
            # Pillow keeps the high byte only, which leaves a 12-bit film 16 greys.
            from shapeseg.io.radiograph_itk import read_pixels

            return read_pixels(path, f"{picture.format}ImageIO")
        return pixels
    except (ShapeSegError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise ShapeSegError(f"The image is too large: the limit is {MAX_PIXELS // 10**6} million pixels.") from error
    except Exception as error:  # Pillow raises errors of every kind on a damaged file.
        raise ShapeSegError(f"'{path.name}' is cut short or damaged: its picture can't be decoded.") from error
