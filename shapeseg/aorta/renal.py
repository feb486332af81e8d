"""The suggested renal level. It is the locator's, which sees the kidneys and so is misled less by a sac."""

import numpy as np

from shapeseg.aorta.model import PARTS, RENAL, RENAL_REACH_MM
from shapeseg.aorta.region import Prediction
from shapeseg.volume import Volume

VOTES_WITHIN = 0.5  # of RENAL_REACH_MM
CLEARANCE_MM = 6.0  # from either end of the aorta


def renal_point(coarse: Prediction, found: Volume, mask: Volume) -> np.ndarray | None:
    """The point on the axis of `mask` at that level, if the mask has the located aorta there."""
    located_ras = _vote(coarse.channel(RENAL), found.voxels & (coarse.outputs[PARTS].argmax(axis=0) == 0))
    if located_ras is None:
        return None
    points_ras = mask.to_ras(np.argwhere(mask.voxels)[:, ::-1])
    level = np.abs(points_ras[:, 2] - located_ras[2]) <= mask.spacing_mm.max()
    level &= np.linalg.norm(points_ras - located_ras, axis=1) < RENAL_REACH_MM / 2
    return np.append(points_ras[level, :2].mean(axis=0), located_ras[2]) if level.any() else None


def _vote(heights: Volume, aorta: np.ndarray) -> np.ndarray | None:
    """Each slice near the renals says how far above them it lies; the level is the median of their votes."""
    slices = np.flatnonzero(aorta.any(axis=(1, 2)))
    above = np.array([heights.voxels[k][aorta[k]].mean() for k in slices])
    votes = np.abs(above) < VOTES_WITHIN
    if not votes.any():
        return None
    slice_mm = heights.spacing_mm[2]
    level = np.median(slices[votes] - above[votes] * RENAL_REACH_MM / slice_mm)
    if (min(level - slices[0], slices[-1] - level) + 0.5) * slice_mm < CLEARANCE_MM:
        return None
    j, i = np.argwhere(aorta[slices[np.abs(slices - level).argmin()]]).mean(axis=0)
    return heights.to_ras([i, j, level])
