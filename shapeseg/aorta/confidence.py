"""How far each part's outline can be trusted, and where the aorta's wall may be off."""

import numpy as np
from scipy import ndimage, special
from scipy.spatial import KDTree

from shapeseg.aorta.calibration import Calibration
from shapeseg.aorta.iliacs import TOUCHING, Named
from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF, LABELS
from shapeseg.volume import Volume

RIM_VOXELS = 2
MOST_BRIDGED_VOXELS = 14
END_VOXELS = 4  # an artery that stops this near the scan's last slice has left the scan
FAR_OFF_VOXELS, LEAST_PLACE_VOXELS = 2.5, 12
LOCATOR_SURE_LOGIT, RULED_OUT_LOGIT = 3.0, -5.0
AROUND_VOXELS = 10
STUMP_ML, STUMP_RADIUS_MM = 12.0, 24.0
LEAST_EXTERNAL_VOXELS = 60


def confidences(labels: np.ndarray, logits: np.ndarray) -> dict[int, float]:
    """For each part, the Dice that the outliner itself expects."""
    result = {}
    for label, box in zip(LABELS, ndimage.find_objects(labels), strict=False):
        if box:
            box = tuple(slice(max(0, side.start - RIM_VOXELS), side.stop + RIM_VOXELS) for side in box)
            inside, chances = labels[box] == label, special.expit(logits[box])
            rim = ndimage.binary_dilation(inside, iterations=RIM_VOXELS) & (labels[box] == 0)
            result[label] = float(2 * chances[inside].sum() / (inside.sum() + chances[inside | rim].sum()))
    return result


def unsure_labels(named: Named, logits: np.ndarray, first_slice: int, calibration: Calibration) -> list[int]:
    """`first_slice` is where the arrays start in the scan, counted from its lowest slice."""
    least = dict.fromkeys(EXTERNAL_ILIAC_OF, calibration.least_iliac_confidence)
    least |= dict.fromkeys(EXTERNAL_ILIAC_OF.values(), calibration.least_external_confidence)
    least[AORTA] = calibration.least_aorta_confidence
    found = confidences(named.labels, logits)
    unsure = {label for label, confidence in found.items() if confidence < least[label]}
    unsure |= {label for label in found if (named.labels[named.bridged] == label).sum() > MOST_BRIDGED_VOXELS}
    for common, external in EXTERNAL_ILIAC_OF.items():
        # No artery stops in mid-body, so this one was lost, and perhaps before its common part ends.
        if common in found and (named.labels == external).sum() < LEAST_EXTERNAL_VOXELS:
            lowest = first_slice + np.isin(named.labels, (common, external)).any(axis=(1, 2)).argmax()
            unsure |= {common} if lowest > END_VOXELS else set()
    return sorted(unsure)


def unsure_places_ras(
    labels: Volume, logits: np.ndarray, located: np.ndarray, calibration: Calibration
) -> list[list[float]]:
    """Where either network would as soon have drawn the aorta's wall several millimetres away.

    `located` holds the locator's logits for the aorta.
    """
    (box,) = ndimage.find_objects((labels.voxels == AORTA).view(np.uint8))
    box = (
        slice(box[0].start, None),
        *(slice(max(0, side.start - AROUND_VOXELS), side.stop + AROUND_VOXELS) for side in box[1:]),
    )
    labels, logits, located = labels.crop(box), logits[box], located[box]
    vessel, aorta = labels.voxels > 0, labels.voxels == AORTA
    tempting = (
        (logits > -calibration.doubtful_logit) | ((located > LOCATOR_SURE_LOGIT) & (logits > RULED_OUT_LOGIT))
    ) & ~(vessel & ~aorta)
    pieces, _ = ndimage.label(tempting | aorta)
    more = _far_from(vessel, np.isin(pieces, np.unique(pieces[aorta])))
    firm = vessel & (logits > calibration.doubtful_logit) & (located > -LOCATOR_SURE_LOGIT)
    less = _far_from(firm, aorta)
    places, _ = ndimage.label(more | less, TOUCHING)
    balls = []
    for voxels_kji in ndimage.value_indices(places, ignore_value=0).values():
        if len(voxels_kji[0]) >= LEAST_PLACE_VOXELS:
            points_ras = labels.to_ras(np.transpose(voxels_kji[::-1]))
            centre_ras = points_ras.mean(axis=0)
            radius_mm = np.linalg.norm(points_ras - centre_ras, axis=1).max() + FAR_OFF_VOXELS * labels.spacing_mm[0]
            balls.append(np.r_[centre_ras, radius_mm].round(1).tolist())
    return balls + _stumps_ras(Volume(aorta, labels.ijk_to_ras))


def _stumps_ras(aorta: Volume) -> list[list[float]]:
    """Of a root that only the scan's top slices show, the networks find a part at best."""
    pieces, count = ndimage.label(aorta.voxels)
    stumps = (np.argwhere(pieces == number)[:, ::-1] for number in np.unique(pieces[-1]) if number and count > 1)
    return [
        [*aorta.to_ras(voxels_ijk.mean(axis=0)).round(1).tolist(), STUMP_RADIUS_MM]
        for voxels_ijk in stumps
        if len(voxels_ijk) * aorta.voxel_mm3 / 1000 < STUMP_ML
    ]


def _far_from(mask: np.ndarray, among: np.ndarray) -> np.ndarray:
    far = among & ~mask
    far[far] = KDTree(np.argwhere(mask), balanced_tree=False).query(np.argwhere(far))[0] > FAR_OFF_VOXELS
    return far
