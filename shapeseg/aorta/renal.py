"""The suggested renal level. The locator, which sees the kidneys, finds it roughly, and the ostia's network exactly."""

import numpy as np

from shapeseg.aorta.model import RENAL, RENAL_REACH_MM, AortaModel
from shapeseg.aorta.ostia import read_heatmaps
from shapeseg.aorta.pieces import voxels_ras
from shapeseg.aorta.plausibility import found_aorta
from shapeseg.aorta.region import Prediction
from shapeseg.volume import Volume

VOTES_WITHIN, LAST_VOTES_WITHIN = 0.5, 0.8  # of RENAL_REACH_MM
CLEARANCE_MM = 6.0  # from either end of the aorta
NEAR_OSTIUM_MM, HINTED_CHANCE = 15.0, 0.1
OSTIA_ABOVE_MM = 45.0  # a scan that ends this far above the renal level may still show the coeliac trunk


def rough_renal_ras(coarse: Prediction, found: Volume) -> np.ndarray | None:
    """Each slice near the renals says how far above them it lies; the level is the median of their votes.

    The point lies on the aorta, or straight above or below its end.
    """
    heights, aorta = coarse.channel(RENAL), found_aorta(coarse, found).voxels
    slices = np.flatnonzero(aorta.any(axis=(1, 2)))
    if not slices.size:
        return None
    above = np.array([heights.voxels[k][aorta[k]].mean() for k in slices])
    votes = np.abs(above) < VOTES_WITHIN
    if not votes.any():
        votes = np.abs(above) < LAST_VOTES_WITHIN
    if votes.any():
        level = np.median(slices[votes] - above[votes] * RENAL_REACH_MM / heights.spacing_mm[2])
    else:
        beyond = 2 * RENAL_REACH_MM / heights.spacing_mm[2]
        level = slices[0] - beyond if above.mean() > 0 else slices[-1] + beyond
    j, i = np.argwhere(aorta[slices[np.abs(slices - level).argmin()]]).mean(axis=0)
    return heights.to_ras([i, j, level])


def renal_landmarks(
    scan: Volume, rough_ras: np.ndarray | None, mask: Volume, model: AortaModel
) -> tuple[np.ndarray | None, dict[str, list[float]]]:
    """The point on the axis of `mask` at the renal level, if that is in view, and the ostia that are seen."""
    if rough_ras is None:
        return None, {}
    points_ras = voxels_ras(mask)
    points_ras = points_ras[np.linalg.norm(points_ras[:, :2] - rough_ras[:2], axis=1) < RENAL_REACH_MM / 2]
    if not len(points_ras) or np.abs(points_ras[:, 2] - rough_ras[2]).min() > OSTIA_ABOVE_MM:
        return None, {}
    level_mm, ostia_ras, clearance_mm = rough_ras[2], {}, CLEARANCE_MM
    if model.ostia is not None:
        heatmaps, calibration = read_heatmaps(scan, rough_ras, model), model.calibration
        seen = {name: peak for name, peak in heatmaps.ostia.items() if peak.chance >= calibration.least_ostium_chance}
        ostia_ras = {name: peak.point_ras.round(1).tolist() for name, peak in seen.items()}
        # Where a sac has swallowed the renal arteries, the level's heatmap may settle on the sac's upper end.
        renals = [peak for name, peak in heatmaps.ostia.items() if "renal" in name and peak.chance >= HINTED_CHANCE]
        apart_mm = [abs(peak.point_ras[2] - heatmaps.level.point_ras[2]) for peak in renals]
        if heatmaps.level.chance < calibration.least_level_chance or min(apart_mm, default=np.inf) > NEAR_OSTIUM_MM:
            return None, ostia_ras
        level_mm, clearance_mm = heatmaps.level.point_ras[2] + calibration.level_bias_mm, 0.0
    above_mm = points_ras[:, 2] - level_mm
    level = np.abs(above_mm) <= mask.spacing_mm.max()
    if min(above_mm.max(), -above_mm.min()) < clearance_mm or not level.any():
        return None, ostia_ras
    return np.append(points_ras[level, :2].mean(axis=0), level_mm), ostia_ras
