"""The values that a DICOM file stores, in any transfer syntax."""

import warnings
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import UID, ImplicitVRLittleEndian

from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_frames import read_dataset
from shapeseg.io.itk import read_image
from shapeseg.io.limits import cut_short

_LAYOUT = ("Rows", "Columns", "NumberOfFrames", "BitsAllocated", "BitsStored", "PixelRepresentation")
# Video and JPEG XL.
_UNDECODABLE = ("1.2.840.10008.1.2.4.10", "1.2.840.10008.1.2.4.11")
_MULTI_FRAME_GREY = UID("1.2.840.10008.5.1.4.1.1.7.3")


def read_stored(path: Path) -> tuple[np.ndarray, Dataset]:
    """Grey values [frame, row, column], neither rescaled nor inverted, and the header."""
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = read_dataset(path, pixels=True)
            syntax = UID(dataset.file_meta.get("TransferSyntaxUID", ImplicitVRLittleEndian))
            if syntax.startswith(_UNDECODABLE) or not syntax.is_transfer_syntax:
                raise ShapeSegError(
                    f"'{path.name}' is stored in a way that can't be decoded ({syntax.name}); export it uncompressed."
                )
            shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
            stored = _decode(dataset, syntax) if syntax.is_encapsulated else _unpack(dataset, syntax, prod(shape))
        stored = stored.reshape(shape)
        # The bits above the stored ones may hold an overlay, or lack the sign.
        spare_bits = max(0, 8 * stored.itemsize - dataset.BitsStored)
    except (MemoryError, ShapeSegError):
        raise
    except Exception as error:  # pydicom raises errors of every kind on a damaged file.
        raise cut_short(f"'{path.name}'") from error
    return (stored << spare_bits) >> spare_bits if spare_bits else stored, dataset


def _unpack(dataset: Dataset, syntax: UID, count: int) -> np.ndarray:
    order, kind = "<" if syntax.is_little_endian else ">", "i" if dataset.PixelRepresentation else "u"
    values = np.frombuffer(dataset.PixelData, f"{order}{kind}{dataset.BitsAllocated // 8}")
    # An odd number of bytes is padded with one more.
    return values[:count] if values.nbytes == count + 1 else values


def _decode(dataset: Dataset, syntax: UID) -> np.ndarray:
    """Only GDCM, inside SimpleITK, has every decoder. It gets the pixels alone, so that it interprets nothing."""
    bare = Dataset()
    for name in (*_LAYOUT, "PixelData"):
        if name in dataset:
            bare.add(dataset[name])
    bare.HighBit, bare.SamplesPerPixel, bare.PhotometricInterpretation = dataset.BitsStored - 1, 1, "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = _MULTI_FRAME_GREY, "2.25.1"
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    bare.is_little_endian, bare.is_implicit_VR = True, False
    with TemporaryDirectory() as folder:
        path = Path(folder, "pixels.dcm")
        bare.save_as(path, write_like_original=False)
        return sitk.GetArrayFromImage(read_image(path, "GDCMImageIO"))
