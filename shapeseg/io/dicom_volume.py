"""A DICOM folder or multi-frame file as one volume on an even grid."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from warnings import catch_warnings

import numpy as np

from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_frames import Frame, Survey, survey
from shapeseg.io.dicom_grid import even_grid
from shapeseg.io.dicom_padding import padding_range_hu, turn_padding_to_air
from shapeseg.io.dicom_pixels import read_stored
from shapeseg.io.dicom_series import MIN_SLICES, choose_stack, find_stacks
from shapeseg.io.hounsfield import to_int16
from shapeseg.io.itk import LPS_TO_RAS
from shapeseg.io.limits import check_grid, check_memory, check_shape, cut_short
from shapeseg.io.volume_file import naming_advice, volume_suffix
from shapeseg.volume import Volume

_MAX_DECODERS = 8


@dataclass(frozen=True, eq=False)
class DicomVolume:
    volume: Volume
    frames: list[Frame]
    warnings: tuple[str, ...]


def read_dicom(source: Path, series: str | None, subject: str) -> DicomVolume:
    found = survey(source)
    stacks = find_stacks(found.frames)
    if not stacks:
        raise ShapeSegError(f"{subject} {_why_no_volume(source, found)}")
    dicom = read_frames(choose_stack(stacks, series, subject).frames, subject)
    if found.damaged:
        warning = f"{len(found.damaged)} damaged DICOM file(s) were left out, so the scan may lack slices."
        return replace(dicom, warnings=(*dicom.warnings, warning))
    return dicom


def read_frames(frames: list[Frame], subject: str) -> DicomVolume:
    """Those of one stack. Missing slices are interpolated."""
    grid = even_grid(np.array([[frame.position_lps] for frame in frames]), frames[0].axes_lps, subject)
    size_ijk = (*frames[0].shape[::-1], grid.size_k)
    check_shape(size_ijk, 1, subject)
    check_memory(size_ijk, np.dtype(np.int16), subject)
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3] = np.column_stack([*frames[0].axes_lps, grid.step_mm, frames[0].position_lps])
    check_grid(size_ijk, ijk_to_lps, subject)
    volume, warnings = grid.filled(_read_slices(frames), LPS_TO_RAS @ ijk_to_lps)
    return DicomVolume(volume, frames, warnings)


def _why_no_volume(source: Path, found: Survey) -> str:
    if found.frames and source.is_file():
        return "is a single 2D slice, not a 3D CT volume; give the folder that holds the whole series."
    if found.damaged:
        return (
            f"holds no readable CT volume: '{found.damaged[0].name}' is damaged or lacks its position or pixel spacing."
        )
    if found.frames:
        return f"holds only single 2D CT images, and no volume of {MIN_SLICES} or more parallel slices."
    if found.other_modalities:
        return f"is not a CT: its DICOM modality is {', '.join(sorted(found.other_modalities))}."
    if not source.is_dir():
        return "is damaged or is not part of a CT volume."
    inside = sorted(source.iterdir())
    if any(map(volume_suffix, inside)):
        return "holds no DICOM slices of a CT volume; give the NIfTI, NRRD or MetaImage files in it by name."
    return f"holds no DICOM slices of a CT volume{next(filter(None, map(naming_advice, inside)), '')}."


def _read_slices(frames: list[Frame]) -> np.ndarray:
    by_file: dict[Path, list[int]] = defaultdict(list)
    for k, frame in enumerate(frames):
        by_file[frame.path].append(k)
    voxels = np.empty((len(frames), *frames[0].shape), np.int16)

    def read(path: Path) -> None:
        stored, dataset = read_stored(path)
        for k in by_file[path]:
            if frames[k].index >= len(stored):
                raise cut_short(f"'{path.name}'")
            slope, intercept = frames[k].rescale
            values_hu = stored[frames[k].index] * np.float32(slope) + np.float32(intercept)
            turn_padding_to_air(values_hu, padding_range_hu(dataset, frames[k].rescale))
            voxels[k] = to_int16(values_hu)

    # Decoding releases the interpreter's lock. The warnings' filters belong to all threads, so they are set here.
    with catch_warnings(action="ignore"), ThreadPoolExecutor(min(_MAX_DECODERS, os.cpu_count() or 1)) as pool:
        list(pool.map(read, by_file))
    return voxels
