"""A DICOM folder or multi-frame file as one volume on an even grid."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from warnings import catch_warnings

import numpy as np
from pydicom.dataset import Dataset

from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_frames import Frame, Survey, survey
from shapeseg.io.dicom_pixels import read_stored
from shapeseg.io.dicom_series import MIN_SLICES, choose_stack, depths_mm, find_stacks
from shapeseg.io.hounsfield import AIR_HU, to_int16
from shapeseg.io.itk import LPS_TO_RAS
from shapeseg.io.limits import check_grid, check_memory, check_shape, cut_short
from shapeseg.io.volume_file import naming_advice, volume_suffix
from shapeseg.volume import Volume

MAX_GAP_MM = 10.5
# Headers round positions, some to a tenth of a millimetre.
_POSITION_TOLERANCE_MM = 0.15
_DENSEST_BONE_HU = 2000
_MAX_DECODERS = 8


@dataclass(frozen=True, eq=False)
class DicomVolume:
    volume: Volume
    frames: list[Frame]
    warnings: tuple[str, ...]


def read_dicom(source: Path, series: str | None, subject: str) -> DicomVolume:
    """A tilted gantry gives a sheared grid, so no voxel is moved. Missing slices are interpolated."""
    found = survey(source)
    stacks = find_stacks(found.frames)
    if not stacks:
        raise ShapeSegError(f"{subject} {_why_no_volume(source, found)}")
    frames = choose_stack(stacks, series, subject).frames
    places_k = _places_on_grid(frames, subject)
    size_ijk = (*frames[0].shape[::-1], round(places_k[-1]) + 1)
    check_shape(size_ijk, 1, subject)
    check_memory(size_ijk, np.dtype(np.int16), subject)
    ijk_to_lps = np.eye(4)
    step_lps = (frames[-1].position_lps - frames[0].position_lps) / places_k[-1]
    ijk_to_lps[:3] = np.column_stack([*frames[0].axes_lps, step_lps, frames[0].position_lps])
    check_grid(size_ijk, ijk_to_lps, subject)
    astray_mm = [frame.position_lps for frame in frames] - (frames[0].position_lps + places_k[:, None] * step_lps)
    if np.abs(astray_mm).max() > 3 * _POSITION_TOLERANCE_MM:
        raise ShapeSegError(f"{subject} has slices that are shifted sideways against each other; resample it first.")

    voxels, warnings = _read_slices(frames), []
    if not np.array_equal(places_k, np.arange(len(frames))):
        voxels = _interpolate(voxels, places_k)
        steps_mm = np.diff(depths_mm(frames))
        widest_at_lps = ijk_to_lps @ [size_ijk[0] / 2, size_ijk[1] / 2, places_k[steps_mm.argmax() :][:2].mean(), 1]
        warnings.append(
            f"The scan's slices are unevenly spaced or some are missing: gaps of up to {steps_mm.max():.3g} mm, "
            f"as near S = {widest_at_lps[2]:.0f} mm, were filled by interpolation."
        )
    if found.damaged:
        warnings.append(f"{len(found.damaged)} damaged DICOM file(s) were left out, so the scan may lack slices.")
    return DicomVolume(Volume(voxels, LPS_TO_RAS @ ijk_to_lps), frames, tuple(warnings))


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


def _places_on_grid(frames: list[Frame], subject: str) -> np.ndarray:
    """Each slice's k, on a grid from the first slice to the last. It is whole wherever it can be."""
    offsets_mm = depths_mm(frames) - depths_mm(frames[:1])
    steps_mm = np.diff(offsets_mm)
    usual_mm = max(np.quantile(steps_mm, 0.25, method="lower"), steps_mm.mean() / 4)
    if steps_mm.max() > max(MAX_GAP_MM, 1.5 * usual_mm):
        raise ShapeSegError(
            f"{subject} has missing slices: there is a gap of {steps_mm.max():.3g} mm "
            f"where the others are {usual_mm:.3g} mm apart."
        )
    whole_k = np.concatenate([[0], np.cumsum(np.maximum(1, np.round(steps_mm / usual_mm)))])
    if np.abs(whole_k * offsets_mm[-1] / whole_k[-1] - offsets_mm).max() <= _POSITION_TOLERANCE_MM:
        return whole_k
    return offsets_mm / offsets_mm[-1] * round(offsets_mm[-1] / usual_mm)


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
            voxels[k] = _hounsfield(stored[frames[k].index], frames[k].rescale, dataset)

    # Decoding releases the interpreter's lock. The warnings' filters belong to all threads, so they are set here.
    with catch_warnings(action="ignore"), ThreadPoolExecutor(min(_MAX_DECODERS, os.cpu_count() or 1)) as pool:
        list(pool.map(read, by_file))
    return voxels


def _hounsfield(stored: np.ndarray, rescale: tuple[float, float], dataset: Dataset) -> np.ndarray:
    slope, intercept = rescale
    values_hu = to_int16(stored * np.float32(slope) + np.float32(intercept))
    if isinstance(padding := dataset.get("PixelPaddingValue"), int):
        # Scanners write -2000 as 63536. A padding value that tissue can have too is left alone.
        limit = dataset.get("PixelPaddingRangeLimit")
        low, high = np.sort(np.array([padding, limit if isinstance(limit, int) else padding]).astype(stored.dtype))
        if high * slope + intercept < AIR_HU or low * slope + intercept > _DENSEST_BONE_HU:
            values_hu[(stored >= low) & (stored <= high)] = AIR_HU
    return values_hu


def _interpolate(slices: np.ndarray, places_k: np.ndarray) -> np.ndarray:
    between = np.interp(np.arange(round(places_k[-1]) + 1), places_k, np.arange(len(slices)))
    voxels = np.empty((len(between), *slices.shape[1:]), np.int16)
    for plane, index in zip(voxels, between, strict=True):
        below = min(int(index), len(slices) - 2)
        weight = np.float32(index - below)
        plane[:] = to_int16(slices[below] * (1 - weight) + slices[below + 1] * weight)
    return voxels
