"""Noticing a header that contradicts the anatomy: the locator is surer of a patient who lies the right way round."""

import numpy as np
from scipy import ndimage

from shapeseg.aorta.model import PARTS, VESSEL, AortaModel
from shapeseg.aorta.plausibility import AnatomyError
from shapeseg.aorta.region import Prediction, locate
from shapeseg.volume import Volume

ILIAC_BONUS, ILIAC_ML = 0.25, 8.0


def check_orientation(upright: Volume, coarse: Prediction, model: AortaModel) -> None:
    """Left and right can't be told from the aorta, so a flipped scan is refused: turning it round would be a guess."""
    as_stored, limits = _confidence(coarse), model.calibration
    flips = ("front and back", 1, limits.sure_of_front), ("head and feet", 0, limits.sure_of_head)
    for swapped, axis, beyond_doubt in flips:
        if as_stored < beyond_doubt:
            flipped = locate(Volume(np.flip(upright.voxels, axis), upright.ijk_to_ras), model)
            if _confidence(flipped) > max(limits.convincing_flip, limits.surer_by * as_stored):
                raise AnatomyError(f"The scan's header seems to have {swapped} swapped; export it again from DICOM.")


def _confidence(coarse: Prediction) -> float:
    """The surest piece's peak logit, averaged over its slices, and more if it ends in iliacs."""
    logits = coarse.channel(VESSEL)
    if logits.voxels.max() <= 0:
        return 0.0
    pieces, _ = ndimage.label(logits.voxels > 0, np.ones((3, 3, 3)))
    vessel = pieces == pieces.flat[logits.voxels.argmax()]
    peaks = np.where(vessel, logits.voxels, 0).max(axis=(1, 2))
    iliac_ml = np.count_nonzero(coarse.outputs[PARTS][:, vessel].argmax(axis=0)) * logits.voxel_mm3 / 1000
    return float(peaks[peaks > 0].mean() * (1 + ILIAC_BONUS * min(1, iliac_ml / ILIAC_ML)))
