"""From a CT to the labels of the aorta and the common iliacs on the scan's own grid."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from shapeseg.aorta import plausibility
from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.labels import AORTA, Segmentation
from shapeseg.aorta.model import PARTS, VESSEL, AortaModel
from shapeseg.aorta.orientation import check_orientation
from shapeseg.aorta.paper import PaperNetwork
from shapeseg.aorta.region import OUTSIDE_LOGIT, Prediction, locate, outline
from shapeseg.aorta.renal import renal_point
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import shipped_model
from shapeseg.progress import Progress, silent
from shapeseg.tensors import pick_device, to_array
from shapeseg.volume import Volume

STEP_SLICES = 64
# Chosen on the validation patients.
SMOOTHING_VOXELS, SMOOTHED_FROM_LOGIT = 0.7, -8.0
AORTA_LEAN_LOGIT, ILIAC_LEAN_LOGIT = -0.5, 1.5
EXPERIMENTAL = "This model is a research network whose diameters can be far off; check the outline on every slice."


def segment(
    scan: Volume, *, model: Path | None = None, device: str | None = None, progress: Progress = silent
) -> Segmentation:
    """`scan` holds finite Hounsfield units, in any orientation."""
    with _within_memory():
        return segment_with(_model(model, device), scan, progress)


def suggest_renal(
    scan: Volume, labels: Volume, *, model: Path | None = None, device: str | None = None
) -> np.ndarray | None:
    """The renal level that the scan suggests, as a point on the axis of a mask from elsewhere."""
    try:
        with _within_memory():
            return renal_point(*_find(scan.upright(), _model(model, device)), labels)
    except plausibility.AnatomyError:
        return None


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        raise ShapeSegError("The graphics card ran out of memory; choose the device 'cpu'.") from error


def _model(path: Path | None, device: str | None) -> AortaModel:
    path = Path(path or shipped_model("aorta"))
    return _load(path.resolve(), path.stat().st_mtime_ns if path.exists() else 0, pick_device(device))


@lru_cache(maxsize=1)
def _load(path: Path, modified_ns: int, device: torch.device) -> AortaModel:
    return AortaModel.load(path).folded().to(device)


def segment_with(model: AortaModel, scan: Volume, progress: Progress = silent) -> Segmentation:
    upright = scan.upright()
    progress(0.0, "Finding the aorta")
    coarse, found = _find(upright, model)
    fine = outline(upright, found, model, lambda done, step: progress(0.25 + 0.65 * done, step))
    progress(0.9, "Drawing the wall on the scan")
    experimental = isinstance(model.outliner, PaperNetwork)
    if experimental:
        carried = [resample(coarse.channel(part), fine.grid) for part in range(PARTS.start, PARTS.stop)]
        parts = _parts(to_array(torch.stack(carried)))
    else:
        parts = _parts(fine.outputs[PARTS])
        fine.outputs[VESSEL] = _calibrated(fine.outputs[VESSEL], parts)
    vessel, warnings = plausibility.checked_vessel(fine, found, parts != AORTA)
    aorta = vessel & (parts == AORTA)
    if aorta.sum() * fine.channel(VESSEL).voxel_mm3 / 1000 < plausibility.MIN_PIECE_ML:
        raise plausibility.NoAortaError
    renal_ras = renal_point(coarse, found, Volume(aorta, fine.grid.ijk_to_ras))
    return Segmentation(_on_grid_of(scan, fine, vessel, parts), renal_ras, warnings + (EXPERIMENTAL,) * experimental)


def _find(upright: Volume, model: AortaModel) -> tuple[Prediction, Volume]:
    coarse = locate(upright, model)
    check_orientation(upright, coarse, model)
    return coarse, plausibility.found_vessel(coarse)


def _parts(logits: np.ndarray) -> np.ndarray:
    return logits.argmax(axis=0).astype(np.uint8) + AORTA


def _calibrated(logits: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """A maximum diameter picks up every bump in the aorta's wall, while a faint iliac breaks off."""
    smooth = ndimage.gaussian_filter(logits.clip(SMOOTHED_FROM_LOGIT), SMOOTHING_VOXELS, mode="nearest")
    return np.where(parts == AORTA, smooth + AORTA_LEAN_LOGIT, logits + ILIAC_LEAN_LOGIT)


def _on_grid_of(scan: Volume, fine: Prediction, vessel: np.ndarray, parts: np.ndarray) -> Volume:
    """Logits are interpolated and then cut at zero, so the wall is smooth however fine the scan."""
    logits = fine.outputs[VESSEL]
    logits = np.where(vessel == (logits > 0), logits, np.where(vessel, -OUTSIDE_LOGIT, OUTSIDE_LOGIT))
    source = Volume(logits, fine.grid.ijk_to_ras)
    labels = Volume(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras)
    upright = labels.upright()
    (around,) = ndimage.find_objects(vessel.view(np.uint8))
    bounds = Grid.of(source.crop(around)).bounds_in(
        Grid.of(upright), reach=source.spacing_mm[0] / upright.spacing_mm[::-1]
    )
    region = upright.crop(bounds)
    for first in range(0, len(region.voxels), STEP_SLICES):
        slab = region.crop(np.s_[first : first + STEP_SLICES, :, :])
        inside_kji = to_array((resample(source, Grid.of(slab)) > 0).nonzero())
        matrix, offset = Grid.of(slab).kji_in(fine.grid)
        nearest = (inside_kji @ matrix.T + offset).round().astype(int).clip(0, np.array(parts.shape) - 1)
        slab.voxels[tuple(inside_kji.T)] = parts[tuple(nearest.T)]
    return labels
