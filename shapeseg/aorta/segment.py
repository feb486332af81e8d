"""From a CT to the labels of the aorta and the iliacs on the scan's own grid, and to its landmarks."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from shapeseg.aorta import confidence, plausibility
from shapeseg.aorta.calibration import Calibration
from shapeseg.aorta.diaphragm import ABOVE_RENAL_MM
from shapeseg.aorta.expected import expected_ras, missed_root_ras
from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.iliacs import name_parts
from shapeseg.aorta.labels import AORTA, Anatomy, Segmentation
from shapeseg.aorta.model import ASCENDING, EXTERNAL, PARTS, VESSEL, AortaModel
from shapeseg.aorta.orientation import check_orientation
from shapeseg.aorta.paper import PaperNetwork
from shapeseg.aorta.region import NOWHERE, OUTSIDE_LOGIT, Prediction, locate, outline
from shapeseg.aorta.renal import renal_landmarks, rough_renal_ras
from shapeseg.aorta.wall import without_holes
from shapeseg.devices import with_cpu_fallback
from shapeseg.model_file import shipped_model
from shapeseg.progress import Progress, silent
from shapeseg.tensors import to_array
from shapeseg.volume import Volume

STEP_SLICES = 64
SMOOTHING_VOXELS, SMOOTHED_FROM_LOGIT = 0.7, -8.0
SHORTEST_INFRARENAL_MM = 35.0
EXPERIMENTAL = "This model is a research network whose diameters can be far off; check the outline on every slice."


def segment(
    scan: Volume, *, model: Path | None = None, device: str | None = None, progress: Progress = silent
) -> Segmentation:
    """`scan` holds finite Hounsfield units, in any orientation."""
    found, notices = with_cpu_fallback(device, lambda place: segment_with(_model(model, place), scan, progress))
    return replace(found, warnings=(*found.warnings, *notices))


def suggest_renal(
    scan: Volume, labels: Volume, *, model: Path | None = None, device: str | None = None
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """The renal level that the scan suggests, as a point on the axis of a mask from elsewhere, and any warning."""

    def suggest(place: torch.device) -> np.ndarray | None:
        networks, upright = _model(model, place), scan.upright()
        return renal_landmarks(upright, rough_renal_ras(*_find(upright, networks)), labels, networks)[0]

    try:
        return with_cpu_fallback(device, suggest)
    except plausibility.AnatomyError:
        return None, ()


def _model(path: Path | None, device: torch.device) -> AortaModel:
    path = Path(path or shipped_model("aorta"))
    return _load(path.resolve(), path.stat().st_mtime_ns if path.exists() else 0, device)


@lru_cache(maxsize=1)
def _load(path: Path, modified_ns: int, device: torch.device) -> AortaModel:
    return AortaModel.load(path).folded().to(device)


def segment_with(
    model: AortaModel, scan: Volume, progress: Progress = silent, *, trust_header: bool = False
) -> Segmentation:
    upright = scan.upright()
    progress(0.0, "Finding the aorta")
    coarse, found = _find(upright, model, trust_header)
    rough_ras = rough_renal_ras(coarse, found)
    experimental = isinstance(model.outliner, PaperNetwork)
    knows_anatomy = model.knows_anatomy and not experimental
    also_ras = expected_ras(coarse, found, rough_ras) if knows_anatomy else NOWHERE
    fine = outline(upright, found, model, lambda done, step: progress(0.2 + 0.6 * done, step), also_ras)
    progress(0.8, "Drawing the wall on the scan")
    if experimental:
        carried = [to_array(resample(coarse.channel(c), fine.grid)) for c in range(VESSEL + 1, len(coarse.outputs))]
        fine = Prediction(np.stack([fine.outputs[VESSEL], *carried]), fine.grid)
    parts = fine.outputs[PARTS].argmax(axis=0).astype(np.uint8) + AORTA
    if knows_anatomy and rough_ras is not None and not _reaches_bifurcation(fine, rough_ras):
        parts[:] = AORTA
    logits = fine.outputs[VESSEL] if experimental else _calibrated(fine.outputs[VESSEL], parts, model.calibration)
    located = to_array(resample(plausibility.found_aorta(coarse, found), fine.grid)) > 0.5
    root = fine.outputs[ASCENDING] > 0 if knows_anatomy else np.zeros_like(located)
    trunk, warnings = plausibility.checked_vessel(Volume(logits, fine.grid.ijk_to_ras), parts == AORTA, root, located)
    named = name_parts(logits, parts, fine.outputs[EXTERNAL] if knows_anatomy else None, trunk)
    named.labels[without_holes(named.labels == AORTA) & (named.labels == 0)] = AORTA
    labels = Volume(named.labels, fine.grid.ijk_to_ras)
    aorta = Volume(labels.voxels == AORTA, labels.ijk_to_ras)
    if aorta.voxels.sum() * aorta.voxel_mm3 / 1000 < plausibility.MIN_PIECE_ML:
        raise plausibility.NoAortaError

    renal_ras, ostia_ras = renal_landmarks(upright, rough_ras, aorta, model)
    anatomy = None
    if knows_anatomy:
        level_ras = rough_ras if renal_ras is None else renal_ras
        first_slice = round(fine.grid.kji_in(Grid.covering(upright, labels.spacing_mm))[1][0])
        located_logits = to_array(resample(coarse.channel(VESSEL), fine.grid))
        root_ras = _root_ras(aorta, fine.outputs[ASCENDING])
        places_ras = confidence.unsure_places_ras(labels, logits, located_logits, model.calibration)
        unsure = confidence.unsure_labels(named, fine.outputs[VESSEL], first_slice, model.calibration)
        anatomy = Anatomy(
            ostia_ras=ostia_ras,
            root_ras=root_ras,
            bifurcation_in_view=bool((labels.voxels > AORTA).any()),
            abdomen_top_s_mm=None if level_ras is None else float(level_ras[2] + ABOVE_RENAL_MM),
            unsure_labels=sorted({*unsure, AORTA}) if warnings else unsure,
            unsure_places_ras=places_ras if root_ras else places_ras + missed_root_ras(aorta, level_ras),
        )
    if experimental:
        warnings += (EXPERIMENTAL,)
    return Segmentation(_on_grid_of(scan, labels, logits), renal_ras, warnings, anatomy)


def _find(upright: Volume, model: AortaModel, trust_header: bool = False) -> tuple[Prediction, Volume]:
    coarse = locate(upright, model)
    if not trust_header:
        check_orientation(upright, coarse, model)
    return coarse, plausibility.found_vessel(coarse, model.calibration)


def _reaches_bifurcation(fine: Prediction, renal_ras: np.ndarray) -> bool:
    """Whether the vessel gets far enough below the renal arteries to have iliacs."""
    heights_mm = fine.channel(VESSEL).to_ras(np.argwhere(fine.outputs[VESSEL] > 0)[:, ::-1])[:, 2]
    return bool((heights_mm < renal_ras[2] - SHORTEST_INFRARENAL_MM).any())


def _calibrated(logits: np.ndarray, parts: np.ndarray, calibration: Calibration) -> np.ndarray:
    """A maximum diameter picks up every bump in the aorta's wall, while a faint iliac breaks off."""
    smooth = ndimage.gaussian_filter(logits.clip(SMOOTHED_FROM_LOGIT), SMOOTHING_VOXELS, mode="nearest")
    return np.where(parts == AORTA, smooth + calibration.aorta_bias, logits + calibration.iliac_bias)


def _root_ras(aorta: Volume, ascending_logits: np.ndarray) -> list[float] | None:
    pieces, count = ndimage.label(aorta.voxels & (ascending_logits > 0))
    if not count:
        return None
    voxels_kji = np.argwhere(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax())
    if len(voxels_kji) * aorta.voxel_mm3 / 1000 < plausibility.MIN_ROOT_ML / 2:
        return None
    lowest_kji = voxels_kji[voxels_kji[:, 0] <= voxels_kji[0, 0] + 1].mean(axis=0)
    return aorta.to_ras(lowest_kji[::-1]).round(1).tolist()


def _on_grid_of(scan: Volume, fine: Volume, logits: np.ndarray) -> Volume:
    """Logits are interpolated and then cut at zero, so the wall is smooth however fine the scan."""
    vessel = fine.voxels > 0
    logits = np.where(vessel == (logits > 0), logits, np.where(vessel, -OUTSIDE_LOGIT / 2, OUTSIDE_LOGIT))
    source, grid = Volume(logits, fine.ijk_to_ras), Grid.of(fine)
    labels = Volume(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras)
    upright = labels.upright()
    (around,) = ndimage.find_objects(vessel.view(np.uint8))
    bounds = Grid.of(source.crop(around)).bounds_in(
        Grid.of(upright), reach=source.spacing_mm[0] / upright.spacing_mm[::-1]
    )
    region = upright.crop(bounds)
    # The wall can fall in a voxel just outside the labels.
    names = np.where(vessel, fine.voxels, ndimage.maximum_filter(fine.voxels, 3))
    for first in range(0, len(region.voxels), STEP_SLICES):
        slab = region.crop(np.s_[first : first + STEP_SLICES, :, :])
        inside_kji = to_array((resample(source, Grid.of(slab)) > 0).nonzero())
        matrix, offset = Grid.of(slab).kji_in(grid)
        nearest = (inside_kji @ matrix.T + offset).round().astype(int).clip(0, np.array(names.shape) - 1)
        slab.voxels[tuple(inside_kji.T)] = names[tuple(nearest.T)]
    return labels
