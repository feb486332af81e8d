"""NIfTI files.

ITK's reader takes a cut or corrupt file for a whole one, and turns NaN into 0 and a zero spacing into 1 mm. So it
only places the grid, as it does in Slicer, and the voxels are read here.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from shapeseg.errors import ShapeSegError
from shapeseg.io.itk import ijk_to_ras_of, image_reader
from shapeseg.io.limits import check_grid, check_shape, check_spacing
from shapeseg.io.voxel_stream import inflated, read_voxels
from shapeseg.volume import Volume

_FIELDS = {
    "sizeof_hdr": ("i4", 0),
    "dim": ("8i2", 40),
    "datatype": ("i2", 70),
    "pixdim": ("8f4", 76),
    "vox_offset": ("f4", 108),
    "scl_slope": ("f4", 112),
    "scl_inter": ("f4", 116),
    "xyzt_units": ("u1", 123),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "srow": ("(3,4)f4", 280),
    "magic": ("S4", 344),
}
_HEADER = np.dtype(_FIELDS)  # type: ignore[call-overload]
_VOXEL_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_GZIP_MAGIC = b"\x1f\x8b"
_SHEAR_TOLERANCE = 1e-4


def read_nifti(path: Path) -> Volume:
    subject = f"'{path.name}'"
    with path.open("rb") as file:
        # Browsers unpack a download and keep its name.
        stream = inflated(file) if file.peek().startswith(_GZIP_MAGIC) else file
        raw = stream.read(_HEADER.itemsize).ljust(_HEADER.itemsize, b"\0")
        header = _parse(raw, subject)
        size_ijk = header["dim"][1 : header["dim"][0] + 1].tolist()
        check_shape(size_ijk, 1, subject)
        ijk_to_ras = _place(header, raw, subject)
        check_grid(size_ijk, ijk_to_ras, subject)
        stored = np.dtype(_VOXEL_TYPES[header["datatype"]]).newbyteorder(header.dtype["datatype"].byteorder)
        slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]], posinf=0, neginf=0)
        stream.read(int(header["vox_offset"]) - _HEADER.itemsize)
        voxels = read_voxels(stream, size_ijk[2::-1], stored, subject, (slope, intercept) if slope else (1, 0))
    return Volume(voxels, ijk_to_ras)


def _parse(raw: bytes, subject: str) -> np.void:
    for byte_order in (_HEADER, _HEADER.newbyteorder()):
        header = np.frombuffer(raw, byte_order)[0]
        if header["sizeof_hdr"] == _HEADER.itemsize and header["magic"] == b"n+1" and 348 <= header["vox_offset"] < 1e8:
            if header["datatype"] not in _VOXEL_TYPES:
                raise ShapeSegError(f"{subject} holds colours or another kind of voxel that a CT volume does not have.")
            return header
    raise ShapeSegError(f"{subject} is damaged or is not a NIfTI-1 file.")


def _place(header: np.void, raw: bytes, subject: str) -> np.ndarray:
    mm_per_unit = _MM_PER_UNIT.get(header["xyzt_units"] & 7, 1.0)
    spacing_mm = np.abs(header["pixdim"][1:4].astype(float)) * mm_per_unit
    check_spacing(spacing_mm, subject)
    if header["sform_code"] > 0:
        sform = np.vstack([header["srow"].astype(float) * mm_per_unit, [0, 0, 0, 1]])
        check_grid((1, 1, 1), sform, subject)
        sform_spacing_mm = np.linalg.norm(sform[:3, :3], axis=0)
        directions = sform[:3, :3] / sform_spacing_mm
        if np.abs(directions.T @ directions - np.eye(3)).max() > _SHEAR_TOLERANCE:
            return sform  # A tilted gantry, or rounded cosines. ITK would refuse it or drop the tilt.
        if not np.allclose(sform_spacing_mm, spacing_mm, rtol=0.01):
            raise ShapeSegError(
                f"{subject} gives two different voxel spacings (pixdim and sform), so its size is unknown."
            )
    elif header["qform_code"] <= 0:
        raise ShapeSegError(f"{subject} does not say how the patient lies: it has neither a qform nor an sform.")
    # ITK would take the file's name for proof of whether it is packed.
    with TemporaryDirectory() as folder:
        (path := Path(folder, "header.nii")).write_bytes(raw + bytes(4))
        with image_reader(path, "NiftiImageIO") as reader:
            return ijk_to_ras_of(reader)
