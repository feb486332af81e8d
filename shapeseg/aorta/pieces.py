"""The connected pieces of a mask, on a coarse grid."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF
from shapeseg.aorta.vessels import unit
from shapeseg.aorta.wall import regridded
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume

MOST_NODES, MOST_PIECES = 25_000, 30
LARGEST_AORTA_ML = 4000.0
WIDEST_GAP_MM = 40.0


def coarsen(labels: Volume) -> Volume:
    volume_mm3 = np.count_nonzero(labels.voxels == AORTA) * labels.voxel_mm3
    if volume_mm3 > LARGEST_AORTA_ML * 1000:
        raise ShapeSegError(f"The mask fills {volume_mm3 / 1e6:.1f} litres, which is too much for an aorta.")
    step = max(2.0, (volume_mm3 / MOST_NODES) ** (1 / 3)) / labels.spacing_mm[::-1]
    # A whole number of steps spans the grid, so that what touches its edge still does.
    size = np.array(labels.voxels.shape)
    counts = np.maximum(np.round(size / step), 2).astype(int)
    step = size / counts
    indices = [np.round((np.arange(n) + 0.5) * s - 0.5).astype(int) for n, s in zip(counts, step, strict=True)]
    return regridded(labels, labels.voxels[np.ix_(*indices)], (step - 1) / 2, step)


def vessel_of(labels: Volume, label: int) -> Volume:
    """The mask of the aorta, or of a common iliac with the external iliac that continues it."""
    mask = labels.voxels == label
    if label in EXTERNAL_ILIAC_OF:
        mask |= labels.voxels == EXTERNAL_ILIAC_OF[label]
    return Volume(mask, labels.ijk_to_ras)


def volume_ml(shape: Volume) -> float:
    return np.count_nonzero(shape.voxels) * shape.voxel_mm3 / 1000


def voxels_ras(shape: Volume) -> np.ndarray:
    return shape.to_ras(np.argwhere(shape.voxels)[:, ::-1])


def find_pieces(coarse: Volume, label: int, smallest_ml: float) -> tuple[Volume, list[Volume]]:
    """The piece with most of a label and those that continue it beyond a gap, and the other pieces but specks."""
    numbers, count = ndimage.label(vessel_of(coarse, label).voxels, np.ones((3, 3, 3)))
    sizes_ml = np.bincount(numbers.ravel(), minlength=count + 2)[1:] * coarse.voxel_mm3 / 1000
    first = np.bincount(numbers[coarse.voxels == label], minlength=count + 2)[1:].argmax()
    main = Volume(numbers == first + 1, coarse.ijk_to_ras)
    order = [n for n in np.argsort(-sizes_ml)[:MOST_PIECES] if n != first and sizes_ml[n] >= smallest_ml]
    others = [Volume(numbers == n + 1, coarse.ijk_to_ras) for n in order]
    while joining := [piece for piece in others if _continues(piece, main, label)]:
        main = Volume(np.any([piece.voxels for piece in (main, *joining)], axis=0), coarse.ijk_to_ras)
        others = [piece for piece in others if piece not in joining]
    return main, others


def _continues(piece: Volume, main: Volume, label: int) -> bool:
    ours, theirs = voxels_ras(main), voxels_ras(piece)
    overlap_mm = min(ours[:, 2].max(), theirs[:, 2].max()) - max(ours[:, 2].min(), theirs[:, 2].min())
    # The limbs of the arch lie side by side, so a piece may also continue one of them below a gap.
    gaps_mm, nearest = KDTree(ours).query(theirs, distance_upper_bound=WIDEST_GAP_MM)
    if np.isinf(gaps_mm.min()):
        return False
    facing = gaps_mm <= gaps_mm.min() + 2
    direction = unit((theirs[facing] - ours[nearest[facing]]).mean(axis=0))
    if label != AORTA:
        return bool(gaps_mm.min() < 15)
    slice_area_mm2 = piece.voxels.sum(axis=(1, 2)).max() * piece.spacing_mm[:2].prod()
    return bool(slice_area_mm2 > 60 and (abs(direction[2]) > 0.8 or (overlap_mm < 4 and abs(direction[2]) > 0.5)))


def around(labels: Volume, pieces: list[Volume]) -> Volume:
    """Far islands would otherwise make the grid of all later steps large."""
    points_kji = labels.to_ijk(np.concatenate([voxels_ras(piece) for piece in pieces]))[:, ::-1]
    margin = 10 / labels.spacing_mm[::-1] + 2
    low, high = (points_kji.min(axis=0) - margin).clip(0), points_kji.max(axis=0) + margin + 1
    return labels.crop(tuple(map(slice, low.astype(int), high.astype(int))))
