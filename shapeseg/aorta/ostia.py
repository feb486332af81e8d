"""The coeliac, mesenteric and renal ostia and the renal level, from heatmaps of a window round the renal arteries."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.labels import OSTIA
from shapeseg.aorta.model import LEVEL, OSTIA_WINDOW, AortaModel
from shapeseg.tensors import to_array
from shapeseg.volume import Volume

WINDOW_ABOVE_RENAL_MM = 12.0
PEAK_REACH = 2  # voxels each way


@dataclass(frozen=True, eq=False)
class Peak:
    point_ras: np.ndarray
    chance: float
    """That the landmark lies within PEAK_REACH of the point."""


@dataclass(frozen=True, eq=False)
class Heatmaps:
    ostia: dict[str, Peak]
    level: Peak


def log_chances(logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From (landmark, place): that it is at each place, and that it is at none of them."""
    chances = functional.pad(logits, (0, 1)).log_softmax(dim=1)
    return chances[:, :-1], chances[:, -1]


def read_heatmaps(scan: Volume, renal_ras: np.ndarray, model: AortaModel) -> Heatmaps:
    """`scan` is upright, and `renal_ras` lies on the aorta within about 25 mm of the renal level."""
    assert model.ostia is not None
    whole = Grid.covering(scan, 2 * model.preprocessing.outliner_pixel_mm)
    shape = np.array(OSTIA_WINDOW) // [1, 2, 2]
    centre_kji = Volume(np.empty(0), whole.ijk_to_ras).to_ijk(renal_ras + np.array([0, 0, WINDOW_ABOVE_RENAL_MM]))[::-1]
    start = (centre_kji - shape / 2).round(3).round().astype(int)
    window = whole.box(start, start + shape)
    hu = resample(scan, window.halved_pixels(), model.device, window=model.preprocessing.window_hu)
    with torch.inference_mode():
        logits = model.ostia.quickly(model.preprocessing.normalise(hu)[None, None])[0][0]
        slices = torch.arange(len(logits[0]), device=logits.device) + int(start[0])
        logits = logits.masked_fill(((slices < 0) | (slices >= whole.shape[0]))[:, None, None], -1e4)
        chances = to_array(log_chances(logits.flatten(1))[0].exp()).reshape(-1, *shape)
    # Only the level's height is learnt, so its peak is put on the window's axis.
    level = np.zeros(shape)
    level[:, shape[1] // 2, shape[2] // 2] = chances[LEVEL].sum(axis=(1, 2))
    ostia = {name: _peak(Volume(heat, window.ijk_to_ras)) for name, heat in zip(OSTIA, chances, strict=False)}
    return Heatmaps(ostia, _peak(Volume(level, window.ijk_to_ras)))


def _peak(heat: Volume) -> Peak:
    top_kji = np.unravel_index(heat.voxels.argmax(), heat.voxels.shape)
    near = heat.crop(tuple(slice(max(0, index - PEAK_REACH), index + PEAK_REACH + 1) for index in top_kji))
    weights = near.voxels.astype(float).ravel() + 1e-30
    centre_kji = np.average(np.indices(near.voxels.shape).reshape(3, -1), axis=1, weights=weights)
    return Peak(near.to_ras(centre_kji[::-1]), float(weights.sum()))
