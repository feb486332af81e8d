"""From a CT to the labels of the aorta and the common iliacs on the scan's own grid."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from shapeseg.aorta import plausibility
from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.labels import AORTA, Segmentation
from shapeseg.aorta.model import PARTS, RENAL, RENAL_REACH_MM, VESSEL, AortaModel
from shapeseg.aorta.orientation import check_orientation
from shapeseg.aorta.paper import PaperNetwork
from shapeseg.aorta.region import OUTSIDE_LOGIT, Prediction, locate, outline
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import shipped_model
from shapeseg.progress import Progress, silent
from shapeseg.tensors import pick_device, to_array
from shapeseg.volume import Volume

RENAL_VOTES_WITHIN = 0.5  # of RENAL_REACH_MM
RENAL_CLEARANCE_MM = 5.0  # from either end of the aorta
STEP_SLICES = 64
# Chosen on the validation patients.
SMOOTHING_VOXELS, SMOOTHED_FROM_LOGIT = 0.7, -8.0
AORTA_LEAN_LOGIT, ILIAC_LEAN_LOGIT = -0.5, 1.5


def segment(
    scan: Volume, *, model: Path | None = None, device: str | None = None, progress: Progress = silent
) -> Segmentation:
    """`scan` holds finite Hounsfield units, in any orientation."""
    path = Path(model or shipped_model("aorta"))
    loaded = _load(path.resolve(), path.stat().st_mtime_ns if path.exists() else 0, pick_device(device))
    return segment_with(loaded, scan, progress)


def suggest_renal(
    scan: Volume, labels: Volume, *, model: Path | None = None, device: str | None = None
) -> np.ndarray | None:
    """The renal level that the scan suggests, as a point on the axis of a mask from elsewhere."""
    try:
        suggested_ras = segment(scan, model=model, device=device).renal_ras
    except plausibility.AnatomyError:
        return None
    if suggested_ras is None:
        return None
    points_ras = labels.to_ras(np.argwhere(labels.voxels)[:, ::-1])
    level = np.abs(points_ras[:, 2] - suggested_ras[2]) <= labels.spacing_mm.max()
    level &= np.linalg.norm(points_ras - suggested_ras, axis=1) < RENAL_REACH_MM / 2
    return np.append(points_ras[level, :2].mean(axis=0), suggested_ras[2]) if level.any() else None


@lru_cache(maxsize=1)
def _load(path: Path, modified_ns: int, device: torch.device) -> AortaModel:
    return AortaModel.load(path).folded().to(device)


def segment_with(model: AortaModel, scan: Volume, progress: Progress = silent) -> Segmentation:
    upright = scan.upright()
    try:
        progress(0.0, "Finding the aorta")
        coarse = locate(upright, model)
        check_orientation(upright, coarse, model)
        found = plausibility.found_vessel(coarse)
        fine = outline(upright, found, model, lambda done, step: progress(0.25 + 0.65 * done, step))
    except torch.cuda.OutOfMemoryError as error:
        raise ShapeSegError("The graphics card ran out of memory; choose the device 'cpu'.") from error
    progress(0.9, "Drawing the wall on the scan")
    if isinstance(model.outliner, PaperNetwork):
        parts = _parts(np.stack([_carried(coarse, part, fine).voxels for part in range(PARTS.start, PARTS.stop)]))
    else:
        parts = _parts(fine.outputs[PARTS])
        fine.outputs[VESSEL] = _calibrated(fine.outputs[VESSEL], parts)
    vessel, warnings = plausibility.checked_vessel(fine, found, parts != AORTA)
    aorta = vessel & (parts == AORTA)
    if aorta.sum() * fine.channel(VESSEL).voxel_mm3 / 1000 < plausibility.MIN_PIECE_ML:
        raise plausibility.NoAortaError
    # The locator sees the kidneys, so a sac misleads it less than it does the outliner.
    renal_ras = _renal_point(_carried(coarse, RENAL, fine), aorta)
    return Segmentation(_on_grid_of(scan, fine, vessel, parts), renal_ras, warnings)


def _carried(coarse: Prediction, channel: int, fine: Prediction) -> Volume:
    return Volume(to_array(resample(coarse.channel(channel), fine.grid)), fine.grid.ijk_to_ras)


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


def _renal_point(heights: Volume, aorta: np.ndarray) -> np.ndarray | None:
    """Each slice near the renals says how far above them it lies; the level is the median of their votes."""
    slices = np.flatnonzero(aorta.any(axis=(1, 2)))
    above = np.array([heights.voxels[k][aorta[k]].mean() for k in slices])
    votes = np.abs(above) < RENAL_VOTES_WITHIN
    if not votes.any():
        return None
    slice_mm = heights.spacing_mm[2]
    level = np.median(slices[votes] - above[votes] * RENAL_REACH_MM / slice_mm)
    if min(level - slices[0], slices[-1] - level) * slice_mm < RENAL_CLEARANCE_MM:
        return None
    j, i = np.argwhere(aorta[slices[np.abs(slices - level).argmin()]]).mean(axis=0)
    return heights.to_ras([i, j, level])
