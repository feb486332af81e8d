"""Where to look for what the locator is too coarse to see: the external iliacs, and a root on the scan's top slices."""

import numpy as np

from shapeseg.aorta.model import ASCENDING, PARTS
from shapeseg.aorta.pieces import voxels_ras
from shapeseg.aorta.region import Prediction
from shapeseg.volume import Volume

# Boxes as S, R from, R to, A from and A to, in millimetres. With the outliner's margin they hold the training labels.
FROM_BIFURCATION_MM = np.array([(-60, -45, 45, -22, 0), (-110, -62, 72, -30, 20), (-160, -66, 88, -30, 32)])
FROM_TOP_OF_AORTA_MM = np.array([(0, 5, 45, 45, 85), (-20, 5, 45, 45, 85)])
ROOT_ABOVE_RENAL_MM, USUAL_ROOT_ABOVE_RENAL_MM = 110.0, 150.0
ROOT_RADIUS_MM = 35.0
LEAST_VOXELS = 3


def expected_ras(coarse: Prediction, found: Volume, renal_ras: np.ndarray | None) -> np.ndarray:
    """The corners of those boxes, as far as the located vessel calls for them."""
    points_ras = voxels_ras(found)
    in_iliac = coarse.outputs[PARTS][:, found.voxels].argmax(axis=0) > 0
    aorta_ras, corners_ras = points_ras[~in_iliac], [np.empty((0, 3))]
    if not len(aorta_ras) or renal_ras is None:
        return corners_ras[0]
    if in_iliac.sum() >= LEAST_VOXELS and aorta_ras[0, 2] < renal_ras[2]:
        bifurcation_ras = _end(aorta_ras, 0, found)
        # A scan that ends in the pelvis needs the boxes only as they are at its end.
        depths_mm = -FROM_BIFURCATION_MM[:, 0]
        in_view_mm = np.minimum(depths_mm, found.to_ijk(bifurcation_ras)[2] * found.spacing_mm[2])
        boxes_mm = [np.interp(in_view_mm, np.r_[0, depths_mm], np.r_[0, side]) for side in FROM_BIFURCATION_MM.T]
        corners_ras.append(_corners(bifurcation_ras, np.transpose(boxes_mm)))
    has_root = (coarse.outputs[ASCENDING][found.voxels] > 0).sum() >= LEAST_VOXELS
    if found.voxels[-1].any() and not has_root and aorta_ras[-1, 2] > renal_ras[2] + ROOT_ABOVE_RENAL_MM:
        corners_ras.append(_corners(_end(aorta_ras, -1, found), FROM_TOP_OF_AORTA_MM))
    return np.concatenate(corners_ras)


def missed_root_ras(aorta: Volume, renal_ras: np.ndarray | None) -> list[list[float]]:
    """For an aorta without a root: the ball in which one should lie, if the scan reaches that high."""
    aorta_ras = voxels_ras(aorta)
    if renal_ras is None or not aorta_ras[0, 2] <= renal_ras[2] <= aorta_ras[-1, 2] - USUAL_ROOT_ABOVE_RENAL_MM:
        return []
    centre_ras = _corners(_end(aorta_ras, -1, aorta), FROM_TOP_OF_AORTA_MM).mean(axis=0)
    return [[*centre_ras.round(1).tolist(), ROOT_RADIUS_MM]]


def _end(aorta_ras: np.ndarray, index: int, found: Volume) -> np.ndarray:
    return aorta_ras[np.abs(aorta_ras[:, 2] - aorta_ras[index, 2]) < found.spacing_mm[2]].mean(axis=0)


def _corners(origin_ras: np.ndarray, boxes_mm: np.ndarray) -> np.ndarray:
    return origin_ras + np.concatenate([boxes_mm[:, [1, 3, 0]], boxes_mm[:, [2, 4, 0]]])
