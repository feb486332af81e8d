"""Deciding what in the networks' output is an aorta, and when to doubt or refuse it."""

import numpy as np
from scipy import ndimage

from shapeseg.aorta.calibration import Calibration
from shapeseg.aorta.model import PARTS, VESSEL
from shapeseg.aorta.region import Prediction
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume

MIN_PIECE_ML, MIN_ROOT_ML = 3.0, 0.8
MIN_LOCATED_SHARE = 0.3  # of a piece: the two networks share no weights, so they seldom make the same mistake
SURE_ROOT_LOGIT, SURE_ROOT_SHARE = 1.0, 0.4
DOUBTFUL_AGREEMENT, REFUSED_AGREEMENT = 0.75, 0.4


class AnatomyError(ShapeSegError):
    """The scan can be read, but doesn't show an aorta as the model knows it."""


class NoAortaError(AnatomyError):
    def __init__(self) -> None:
        super().__init__("No aorta was found in this scan; it must show the chest or the abdomen.")


def found_vessel(coarse: Prediction, calibration: Calibration) -> Volume:
    """The pieces of the locator's mask that it is sure of."""
    logits = coarse.outputs[VESSEL]
    pieces, _ = ndimage.label(logits > 0, np.ones((3, 3, 3)))
    found = np.isin(pieces, pieces[logits > calibration.sure_logit])
    if logits.max() <= max(calibration.sure_logit, calibration.least_peak_logit):
        raise NoAortaError
    return Volume(found, coarse.grid.ijk_to_ras)


def found_aorta(coarse: Prediction, found: Volume) -> Volume:
    """The found vessel without its iliacs."""
    return Volume(found.voxels & (coarse.outputs[PARTS].argmax(axis=0) == 0), found.ijk_to_ras)


def checked_vessel(
    logits: Volume, aorta: np.ndarray, ascending: np.ndarray, located: np.ndarray
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The pieces of the outliner's mask whose aorta the locator sees too, and any doubts about them.

    `aorta` and `ascending` are the outliner's names for each voxel, and `located` is the locator's aorta.
    """
    pieces, count = ndimage.label(logits.voxels > 0)

    def counted(mask: np.ndarray) -> np.ndarray:
        return np.bincount(pieces[mask], minlength=count + 1)

    marked = pieces > 0
    sizes, agreed = counted(marked & aorta), counted(marked & aorta & located)
    sizes_ml = sizes * logits.voxel_mm3 / 1000
    keep = (agreed > MIN_LOCATED_SHARE * sizes) & (sizes_ml >= MIN_PIECE_ML)
    if located[-1].any():
        # The locator is too coarse for a root that only the top slices show.
        sure_root = counted(ascending & (logits.voxels > SURE_ROOT_LOGIT)) > SURE_ROOT_SHARE * sizes
        keep |= np.isin(np.arange(count + 1), pieces[-1]) & (
            ((agreed > 0) & (sizes_ml >= MIN_PIECE_ML)) | (sure_root & (sizes_ml >= MIN_ROOT_ML))
        )
    agreement = 2 * agreed[keep].sum() / max(1, sizes[keep].sum() + located.sum())
    if agreement < REFUSED_AGREEMENT:
        raise NoAortaError
    doubt = "The model is unsure of this aorta; check the outline on every slice before using any value."
    return keep[pieces], (doubt,) if agreement < DOUBTFUL_AGREEMENT else ()
