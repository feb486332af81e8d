"""Making each side one connected vessel that starts at the aorta, and naming its common and external part."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from shapeseg.aorta.geodesics import cheapest_ways
from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF

TOUCHING = np.ones((3, 3, 3), bool)
FAINT_LOGIT = -5.0  # an artery is followed through a gap while the outliner sees this much of it
# In voxels: a gap is crossed only for so much more artery beyond it, and never a longer one.
GAP_WORTH, LONGEST_GAPS = 1.5, 15
FORK_SLICES = 20  # the iliacs leave the aorta within this many slices of its end
OTHER_SIDE_TOLL = 8.0
SPECK_VOXELS, FARTHEST_PATCH = 100, 15
WIDEST_OVER_RADIUS, SURE_LOGIT = 1.25, 6.0


@dataclass(frozen=True, eq=False)
class Named:
    labels: np.ndarray
    bridged: np.ndarray
    """Voxels that the outliner didn't mark, and that join two stretches of an iliac."""


def name_parts(logits: np.ndarray, parts: np.ndarray, external_logits: np.ndarray | None, trunk: np.ndarray) -> Named:
    """On the outliner's grid. `parts` tells aorta, right and left; `trunk` is the vessel that both networks see."""
    aorta = _aorta_proper(trunk, parts)
    labels, bridged = aorta * np.uint8(AORTA), np.zeros_like(aorta)
    if not aorta.any():
        return Named(labels, bridged)
    end = int(aorta.any(axis=(1, 2)).argmax())
    below = np.s_[: end + FORK_SLICES]
    axes = _follow_both(labels[below], bridged[below], logits[below], parts[below])
    # What the trunk holds besides is misnamed, and takes its neighbour's name.
    _spread(labels, trunk & (labels == 0))
    for side, axis_kji in axes.items():
        _prune(labels[below], side, axis_kji, logits[below])
    if external_logits is not None:
        for common, external in EXTERNAL_ILIAC_OF.items():
            labels[_external_part(labels, common, external_logits)] = external
    return Named(labels, bridged)


def _aorta_proper(trunk: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Without the patches of that name that lie below an iliac, as in its aneurysm."""
    pieces, _ = ndimage.label(trunk & (parts == AORTA))
    aorta, largest = pieces > 0, np.bincount(pieces.ravel(), pieces.ravel() > 0).argmax()
    boxes = ndimage.find_objects(pieces)
    for number, box in enumerate(boxes, start=1):
        # All that lies above this piece and below the largest one, or just above this piece.
        between = slice(box[0].stop, boxes[largest - 1][0].start + 1)
        above = (slice(box[0].stop, box[0].stop + 1), *box[1:])
        speck = box[0].stop < len(trunk) and (pieces[box] == number).sum() < SPECK_VOXELS
        if number != largest and (
            speck or any((trunk[part] & (parts[part] != AORTA)).any() for part in (between, above))
        ):
            aorta[box] &= pieces[box] != number
    return aorta


def _follow_both(
    labels: np.ndarray, bridged: np.ndarray, logits: np.ndarray, parts: np.ndarray
) -> dict[int, np.ndarray]:
    """Fills in `labels` and `bridged`, and returns the voxels along each side's axis."""
    aorta = labels == AORTA
    marked = (logits > 0) & ~aorta
    pieces = np.zeros(labels.shape, np.int32)
    for part in (AORTA, *EXTERNAL_ILIAC_OF):
        numbers, _ = ndimage.label(marked & (parts == part), TOUCHING)
        pieces += (numbers > 0) * pieces.max() + numbers
    shell = aorta & ~ndimage.binary_erosion(aorta, border_value=1)
    passable = ((logits > FAINT_LOGIT) & ~aorta) | shell
    voxels_kji, doubt = np.argwhere(passable), np.maximum(-logits[passable], 0)
    # The way keeps to the middle of the artery.
    tolls = 1 / np.maximum(_depths(marked | aorta, voxels_kji), 1) ** 2 + 2 * (doubt > 0) + doubt
    axes = {}
    for side in EXTERNAL_ILIAC_OF:
        own = (marked & (parts == side))[passable]
        if not own.any():
            continue
        other = parts[passable] == sum(EXTERNAL_ILIAC_OF) - side
        ways = cheapest_ways(passable, shell[passable], tolls + OTHER_SIDE_TOLL * other)
        gaps = ways.total(~own * 1.0)
        worth = np.where(own & (gaps <= LONGEST_GAPS), ways.total(own * 1.0) - GAP_WORTH * gaps, 0)
        if worth.max() <= 0:
            continue
        way = np.zeros_like(aorta)
        axes[side] = voxels_kji[ways.to(int(worth.argmax()))]
        way[tuple(axes[side].T)] = True
        crossed = np.isin(pieces, pieces[way & marked])
        labels[crossed & ((labels == 0) | (parts == side))] = side
        gap = ndimage.binary_dilation(way & ~marked & ~aorta) & (labels == 0)
        labels[gap], bridged[gap] = side, True
    # An iliac that never gets clearly below the aorta's end is a patch of its wall, or a branch.
    end = int(aorta.any(axis=(1, 2)).argmax())
    for side in EXTERNAL_ILIAC_OF:
        if not (labels[: max(0, end - 1)] == side).any():
            labels[labels == side] = 0
    bridged &= labels > 0
    return axes


def _depths(mask: np.ndarray, voxels_kji: np.ndarray) -> np.ndarray:
    """From each of these voxels to the nearest one outside the mask."""
    inside = mask[tuple(voxels_kji.T)]
    depths = np.zeros(len(voxels_kji))
    depths[inside] = KDTree(np.argwhere(ndimage.binary_dilation(mask) & ~mask)).query(voxels_kji[inside])[0]
    return depths


def _prune(labels: np.ndarray, side: int, axis_kji: np.ndarray, logits: np.ndarray) -> None:
    """Takes off what sticks out of the artery, such as a branch or bowel, unless the outliner is sure of it."""
    voxels_kji = np.argwhere(labels == side)
    if not len(voxels_kji):
        return
    radii = ndimage.maximum_filter1d(_depths(labels > 0, axis_kji), 3)
    near = (cdist(voxels_kji, axis_kji) <= WIDEST_OVER_RADIUS * radii + 1).any(axis=1)
    sure = logits[tuple(voxels_kji.T)] > SURE_LOGIT
    if sure.any():
        near |= KDTree(voxels_kji[sure]).query(voxels_kji)[0] < 2
    labels[tuple(voxels_kji[~near].T)] = 0
    pieces, _ = ndimage.label(labels == side, TOUCHING)
    numbers = pieces[tuple(voxels_kji.T)]
    labels[tuple(voxels_kji[~np.isin(numbers, pieces[tuple(axis_kji.T)])].T)] = 0


def _spread(labels: np.ndarray, unnamed: np.ndarray) -> None:
    if not unnamed.any():
        return
    mask = unnamed | (ndimage.binary_dilation(unnamed) & (labels > 0))
    names = labels[mask]
    if names.any():
        ways = cheapest_ways(mask, names > 0)
        origin = ways.previous
        while (origin != origin[origin]).any():
            origin = origin[origin]
        # An iliac that couldn't be followed must not pass for more aorta.
        labels[mask] = names[origin] * ((names[origin] != AORTA) | (ways.cost <= FARTHEST_PATCH))


def _external_part(labels: np.ndarray, common: int, external_logits: np.ndarray) -> np.ndarray:
    """All beyond the one cut across the artery that best agrees with the network."""
    artery = labels == common
    if not artery.any():
        return artery
    starts = ndimage.binary_dilation(labels == AORTA, TOUCHING, mask=artery)[artery]
    if not starts.any():
        starts[-1] = True
    along = cheapest_ways(artery, starts).cost
    order = np.argsort(along, kind="stable")
    cut = (2 * special.expit(external_logits[artery][order]) - 1).cumsum().argmin()
    beyond = artery.copy()
    beyond[artery] = along > along[order[cut]]
    return beyond
