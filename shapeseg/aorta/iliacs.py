"""Making each side one connected vessel that starts at the aorta, and naming its common and external part."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from shapeseg.aorta.geodesics import cheapest_ways
from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF

TOUCHING = np.ones((3, 3, 3), bool)
FAINT_LOGIT = -5.0  # an artery is followed through a gap while the outliner sees this much of it
# In voxels: a gap is crossed only for so much more artery beyond it, and never a longer one.
GAP_WORTH, LONGEST_GAPS = 1.5, 15
FORK_SLICES = 20  # the iliacs leave the aorta within this many slices of its end
OTHER_SIDE_TOLL = 8.0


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
    _follow_both(labels[below], bridged[below], logits[below], parts[below])
    # What the trunk holds besides is misnamed, and takes its neighbour's name.
    _spread(labels, trunk & (labels == 0))
    if external_logits is not None:
        for common, external in EXTERNAL_ILIAC_OF.items():
            labels[_external_part(labels, common, external_logits)] = external
    return Named(labels, bridged)


def _aorta_proper(trunk: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Without the patches of that name that lie in an iliac, as in its aneurysm."""
    pieces, _ = ndimage.label(trunk & (parts == AORTA))
    aorta, largest = pieces > 0, np.bincount(pieces.ravel(), pieces.ravel() > 0).argmax()
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        above = (slice(box[0].stop, box[0].stop + 1), *box[1:])
        if number != largest and (trunk[above] & (parts[above] != AORTA)).any():
            aorta[box] &= pieces[box] != number
    return aorta


def _follow_both(labels: np.ndarray, bridged: np.ndarray, logits: np.ndarray, parts: np.ndarray) -> None:
    aorta = labels == AORTA
    marked = (logits > 0) & ~aorta
    pieces = np.zeros(labels.shape, np.int32)
    for part in (AORTA, *EXTERNAL_ILIAC_OF):
        numbers, _ = ndimage.label(marked & (parts == part), TOUCHING)
        pieces += (numbers > 0) * pieces.max() + numbers
    shell = aorta & ~ndimage.binary_erosion(aorta, border_value=1)
    passable = ((logits > FAINT_LOGIT) & ~aorta) | shell
    voxels_kji, doubt = np.argwhere(passable), np.maximum(-logits[passable], 0)
    for side in EXTERNAL_ILIAC_OF:
        own = (marked & (parts == side))[passable]
        if not own.any():
            continue
        other = parts[passable] == sum(EXTERNAL_ILIAC_OF) - side
        ways = cheapest_ways(passable, shell[passable], 1 + 2 * (doubt > 0) + doubt + OTHER_SIDE_TOLL * other)
        gaps = ways.total(~own * 1.0)
        worth = np.where(own & (gaps <= LONGEST_GAPS), ways.total(own * 1.0) - GAP_WORTH * gaps, 0)
        if worth.max() <= 0:
            continue
        way = np.zeros_like(aorta)
        way[tuple(voxels_kji[ways.to(int(worth.argmax()))].T)] = True
        crossed = np.isin(pieces, pieces[way & marked])
        labels[crossed & ((labels == 0) | (parts == side))] = side
        gap = ndimage.binary_dilation(way & ~marked & ~aorta) & (labels == 0)
        labels[gap], bridged[gap] = side, True
    # An iliac that never gets below the aorta's end is a patch of its wall, or a branch.
    end = int(aorta.any(axis=(1, 2)).argmax())
    for side in EXTERNAL_ILIAC_OF:
        if not (labels[: end + 1] == side).any():
            labels[labels == side] = 0
    bridged &= labels > 0


def _spread(labels: np.ndarray, unnamed: np.ndarray) -> None:
    if not unnamed.any():
        return
    mask = unnamed | (ndimage.binary_dilation(unnamed) & (labels > 0))
    names = labels[mask]
    if names.any():
        origin = cheapest_ways(mask, names > 0).previous
        while (origin != origin[origin]).any():
            origin = origin[origin]
        labels[mask] = names[origin]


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
