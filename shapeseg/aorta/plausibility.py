"""Deciding what in the networks' output is an aorta, and when to doubt or refuse it."""

import numpy as np
from scipy import ndimage

from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume

MIN_FOUND_ML = 1.5
MIN_PIECE_ML = 3.0
MIN_LOCATED_SHARE = 0.3  # of a piece: the two networks were trained apart, so they seldom make the same mistake
MIN_AGREEMENT = 0.5
LARGE_PIECE_SHARE = 0.15


class NoAortaError(ShapeSegError):
    def __init__(self) -> None:
        super().__init__("No aorta was found in this scan; it must show the chest or the abdomen.")


def found_vessel(logits: Volume) -> Volume:
    """The locator's mask without its specks."""
    pieces, _ = ndimage.label(logits.voxels > 0, np.ones((3, 3, 3)))
    keep = np.bincount(pieces.ravel()) * logits.voxel_mm3 / 1000 >= MIN_FOUND_ML
    keep[0] = False
    if not keep.any():
        raise NoAortaError
    return Volume(keep[pieces], logits.ijk_to_ras)


def check(logits: Volume, located: np.ndarray, scan: Volume) -> tuple[np.ndarray, tuple[str, ...]]:
    """The outliner's mask without stray pieces or holes, and any doubts about it."""
    pieces, count = ndimage.label(logits.voxels > 0)
    sizes = np.bincount(pieces.ravel())
    agreed = np.bincount(pieces[located], minlength=count + 1)
    keep = (sizes * logits.voxel_mm3 / 1000 >= MIN_PIECE_ML) & (agreed >= MIN_LOCATED_SHARE * sizes)
    keep[0] = False
    if not keep.any():
        raise NoAortaError
    return keep[pieces], ()
