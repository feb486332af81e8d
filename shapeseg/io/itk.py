"""Between SimpleITK images, which are in LPS, and volumes, which are in RAS; and ITK's only way to a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapeseg.io.file_names import name_for_itk
from shapeseg.io.limits import check_shape
from shapeseg.volume import Volume

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Its own inverse."""


class _Pixels:
    """Lends an image's memory to NumPy and keeps the image alive, which SimpleITK's own view does not."""

    def __init__(self, image: sitk.Image) -> None:
        self._image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def view_pixels(image: sitk.Image) -> np.ndarray:
    """A read-only view that is safe to keep."""
    return np.asarray(_Pixels(image))


@contextmanager
def image_reader(path: Path, image_io: str = "") -> Iterator[sitk.ImageFileReader]:
    """A reader that has seen the header alone. It can read the pixels until the block ends."""
    with name_for_itk(path) as name:
        reader = sitk.ImageFileReader()
        reader.SetImageIO(image_io)
        reader.SetFileName(name)
        reader.ReadImageInformation()
        yield reader


def read_image(path: Path, image_io: str = "") -> sitk.Image:
    with image_reader(path, image_io) as reader:
        return reader.Execute()


def write_image(path: Path, image: sitk.Image, *, compress: bool = False) -> None:
    with name_for_itk(path) as name:
        writer = sitk.ImageFileWriter()
        writer.SetFileName(name)
        writer.SetUseCompression(compress)
        writer.SetCompressionLevel(1)
        writer.Execute(image)


def ijk_to_ras_of(image: sitk.Image | sitk.ImageFileReader) -> np.ndarray:
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, :3] = direction[:3, :3] * image.GetSpacing()[:3]
    ijk_to_lps[:3, 3] = image.GetOrigin()[:3]
    return LPS_TO_RAS @ ijk_to_lps


def to_volume(image: sitk.Image, subject: str = "The image") -> Volume:
    """Shares the image's memory. `subject` starts the sentence that refuses a 2D, 4D or colour image."""
    check_shape(image.GetSize(), image.GetNumberOfComponentsPerPixel(), subject)
    return Volume(view_pixels(image).reshape(image.GetSize()[2::-1]), ijk_to_ras_of(image))


def to_image(volume: Volume) -> sitk.Image:
    """A copy. Voxels with a fourth axis become a vector image."""
    image = sitk.GetImageFromArray(volume.voxels, isVector=volume.voxels.ndim == 4)
    ijk_to_lps = LPS_TO_RAS @ volume.ijk_to_ras
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetDirection((ijk_to_lps[:3, :3] / volume.spacing_mm).ravel().tolist())
    image.SetOrigin(ijk_to_lps[:3, 3].tolist())
    return image
