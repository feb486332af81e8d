"""NRRD and MetaImage files, whose headers are lines of text. ITK places the grid, as it does in Slicer."""

import re
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import SimpleITK as sitk

from shapeseg.errors import ShapeSegError
from shapeseg.io.file_names import decoded
from shapeseg.io.itk import ijk_to_ras_of, image_reader, view_pixels
from shapeseg.io.limits import check_grid, check_shape
from shapeseg.io.voxel_stream import inflated, read_voxels
from shapeseg.volume import Volume

_MAX_HEADER_LINES, _MAX_LINE_BYTES = 100_000, 1 << 16
_MILLIMETRES = {"mm", "millimeter", "millimeters", "millimetre", "millimetres"}


class _Storage(NamedTuple):
    data_file: str | None
    compressed: bool
    big_endian: bool


def read_with_text_header(path: Path, *, layered: bool = False) -> tuple[Volume, dict[str, str]]:
    """Also its metadata. `layered` lets a voxel hold several values, which become a fourth axis."""
    subject, is_nrrd = f"'{path.name}'", path.suffix.lower() in (".nrrd", ".nhdr")
    with ExitStack() as files:
        file = files.enter_context(path.open("rb"))
        fields = _read_fields(file, ":" if is_nrrd else "=")
        reader = files.enter_context(image_reader(path, "NrrdImageIO" if is_nrrd else "MetaImageIO"))
        layers = reader.GetNumberOfComponents()
        check_shape(reader.GetSize(), 1 if layered else layers, subject)
        storage = (_nrrd_storage if is_nrrd else _meta_storage)(fields, subject)
        check_grid(reader.GetSize(), ijk_to_ras_of(reader), subject)
        metadata = {key: reader.GetMetaData(key) for key in filter(str.isascii, reader.GetMetaDataKeys())}

        shape = (*reader.GetSize()[2::-1], *[layers] * (layers > 1))
        if storage is None:
            voxels = view_pixels(reader.Execute()).reshape(shape)
        else:
            if storage.data_file:
                file = files.enter_context((path.parent / storage.data_file).open("rb"))
            stored = view_pixels(sitk.Image([1, 1], reader.GetPixelID())).dtype
            stored = stored.newbyteorder(">" if storage.big_endian else "<")
            voxels = read_voxels(inflated(file) if storage.compressed else file, shape, stored, subject)
    return Volume(voxels, ijk_to_ras_of(reader)), metadata


def _read_fields(file: BufferedReader, separator: str) -> dict[str, str]:
    """Leaves the file at its first voxel."""
    fields: dict[str, str] = {}
    for _ in range(_MAX_HEADER_LINES):
        line = decoded(file.readline(_MAX_LINE_BYTES))
        key, _, value = line.partition(separator)
        fields[key.replace(" ", "").lower()] = value.strip()
        if not line or "elementdatafile" in fields or (separator == ":" and not line.strip()):
            break
    return fields


def _nrrd_storage(fields: dict[str, str], subject: str) -> _Storage | None:
    """None for the rare layouts that are left to ITK, such as text or a file for each slice."""
    if "spacedirections" not in fields:
        raise ShapeSegError(f"{subject} does not say how the patient lies: it has no space directions.")
    if units := set(re.findall("[a-z]+", fields.get("spaceunits", "").lower())) - _MILLIMETRES:
        raise ShapeSegError(f"{subject} gives its spacing in '{min(units)}'; save it in millimetres.")
    encoding, data_file = fields.get("encoding", "").lower(), fields.get("datafile")
    skips = any(fields.get(key, "0") != "0" for key in ("byteskip", "lineskip"))
    if encoding not in ("raw", "gz", "gzip") or skips or _is_list(data_file) or "none" in fields["spacedirections"][1:]:
        return None
    return _Storage(data_file, encoding != "raw", fields.get("endian") == "big")


def _meta_storage(fields: dict[str, str], subject: str) -> _Storage | None:
    def is_set(key: str, default: str = "False") -> bool:
        return fields.get(key, default)[:1] in ("T", "t", "1")

    if "elementspacing" not in fields and "elementsize" not in fields:
        raise ShapeSegError(f"{subject} does not give its voxel spacing, so nothing in it can be measured.")
    data_file = fields.get("elementdatafile", "LOCAL")
    if not is_set("binarydata", "True") or fields.get("headersize", "0") != "0" or _is_list(data_file):
        return None
    big_endian = is_set("binarydatabyteordermsb") or is_set("elementbyteordermsb")
    return _Storage(None if data_file.upper() == "LOCAL" else data_file, is_set("compresseddata"), big_endian)


def _is_list(data_file: str | None) -> bool:
    return data_file is not None and (data_file.startswith("LIST") or "%" in data_file)
