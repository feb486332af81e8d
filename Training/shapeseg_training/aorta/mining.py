"""Finding what a locator takes for the vessel, so that training can show it those places more often."""

from dataclasses import replace

import numpy as np
import torch

from shapeseg.aorta.model import VESSEL, AortaModel
from shapeseg.aorta.region import locate
from shapeseg.tensors import to_array
from shapeseg.volume import Volume
from shapeseg_training.aorta.source import RANGES, Layer, Source

TEMPTED_LOGIT = -4.0
CLEAR_OF_VESSEL_MM = 12.0


def with_mistakes(source: Source, model: AortaModel) -> Source:
    """Looks at the scan as it is, and without its contrast."""
    stack = source.whole
    ijk_to_mm = np.diag([*stack.spacing_mm, 1.0])
    ijk_to_mm[:3, 3] = stack.origin_mm

    def layer(which: Layer) -> Volume:
        return Volume(np.interp(np.arange(256), (0, 255), RANGES[which])[to_array(stack.layers[which])], ijk_to_mm)

    outside_mm, mistaken_mm = layer(Layer.OUTSIDE_MM), []
    for look in (Layer.ORIGINAL_HU, Layer.UNENHANCED_HU):
        with torch.no_grad():
            logits = locate(layer(look), model).channel(VESSEL)
        points_mm = logits.to_ras(np.argwhere(logits.voxels > TEMPTED_LOGIT)[:, ::-1])
        points_kji = outside_mm.to_ijk(points_mm)[:, ::-1].round().astype(int)
        points_kji = points_kji.clip(0, np.array(outside_mm.voxels.shape) - 1)
        mistaken_mm.append(points_mm[outside_mm.voxels[tuple(points_kji.T)] > CLEAR_OF_VESSEL_MM])
    return replace(source, mistaken_mm=np.concatenate(mistaken_mm))
