"""Running the two networks: the locator on the whole body, and the outliner on a region that follows the vessel."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.model import VESSEL, AortaModel
from shapeseg.aorta.paper import PaperNetwork
from shapeseg.aorta.unet import UNet
from shapeseg.progress import Progress
from shapeseg.tensors import to_array
from shapeseg.volume import Volume

BODY_HU = -60.0
BODY_SHARE = 0.03  # of the fullest row's tissue: less than this is couch, cables or clothes
SKIPPED_BELOW_MM = 1.6  # the locator reads every n-th voxel of a finer scan
OUTSIDE_LOGIT = -12.0
# In the outliner's output voxels, as (k, j, i).
SLAB_SLICES, SLAB_OVERLAP = 64, 12
MARGIN, LEAST_MARGIN = np.array([12, 10, 10]), np.array([4, 4, 4])
LEAST_SHAPE = np.array([32, 32, 32])
MAX_ROUNDS = 4
NOWHERE = np.empty((0, 3))

Network = UNet | PaperNetwork


@dataclass(frozen=True, eq=False)
class Prediction:
    """A network's outputs, as (channel, k, j, i)."""

    outputs: np.ndarray
    grid: Grid

    def channel(self, index: int) -> Volume:
        return Volume(self.outputs[index], self.grid.ijk_to_ras)


@dataclass(frozen=True, eq=False)
class Tile:
    start: np.ndarray
    stop: np.ndarray
    outputs: np.ndarray


def locate(scan: Volume, model: AortaModel) -> Prediction:
    """`scan` is upright."""
    step_ijk = np.maximum(1, (SKIPPED_BELOW_MM / scan.spacing_mm).round(3).astype(int))
    sparse = Volume(scan.voxels[tuple(slice(None, None, n) for n in step_ijk[::-1])], scan.ijk_to_ras * [*step_ijk, 1])
    grid = Grid.covering(scan, 2 * model.preprocessing.locator_pixel_mm)
    hu = resample(sparse, grid.halved_pixels(), model.device, window=model.preprocessing.window_hu)

    start, stop = np.zeros(3, int), np.array(grid.shape)
    for axis, others in ((1, (0, 2)), (2, (0, 1))):
        tissue = to_array((hu > BODY_HU).sum(dim=others))
        filled = np.flatnonzero(tissue >= BODY_SHARE * tissue.max())
        start[axis], stop[axis] = filled[0] // 2, filled[-1] // 2 + 1
    padded_start, padded_stop = _padded(start, stop, model.locator)
    before, after = (start - padded_start) * [1, 2, 2], (padded_stop - stop) * [1, 2, 2]
    body = hu[:, 2 * start[1] : 2 * stop[1], 2 * start[2] : 2 * stop[2]]
    body = functional.pad(body[None], np.c_[before, after][::-1].ravel().tolist(), mode="replicate")[0]
    outputs = _run(model.locator, body, model)
    return Prediction(outputs[:, *_box(start - padded_start, stop - padded_start)], grid.box(start, stop))


def outline(
    scan: Volume, found: Volume, model: AortaModel, progress: Progress, also_ras: np.ndarray = NOWHERE
) -> Prediction:
    """Outlines slab by slab round the locator's mask, and again more widely wherever the vessel nears a side.

    The region also holds the points `also_ras`.
    """
    grid = Grid.covering(scan, 2 * model.preprocessing.outliner_pixel_mm)
    seeds_kji = _voxels_in(found.to_ras(np.argwhere(found.voxels)[:, ::-1]), grid)
    wanted_kji = given_kji = np.concatenate([seeds_kji, _voxels_in(also_ras, grid)])
    first_slice = max(0, wanted_kji[:, 0].min() - MARGIN[0])
    stride = SLAB_SLICES - SLAB_OVERLAP
    tiles: dict[int, Tile] = {}
    done = 0.0
    for _ in range(MAX_ROUNDS):
        low, high = wanted_kji[:, 0].min() - first_slice, wanted_kji[:, 0].max() - first_slice
        boxes = {}
        for slab in range((low - LEAST_MARGIN[0]) // stride, (high + LEAST_MARGIN[0] - SLAB_OVERLAP) // stride + 1):
            bottom = first_slice + slab * stride
            if box := _new_box(wanted_kji, bottom, grid, tiles.get(slab), model.outliner):
                boxes[slab] = box
        if not boxes and tiles:
            break
        for count, (slab, (start, stop)) in enumerate(boxes.items()):
            done = max(done, count / len(boxes))
            progress(done, "Outlining the aorta")
            hu = resample(
                scan, grid.box(start, stop).halved_pixels(), model.device, window=model.preprocessing.window_hu
            )
            tiles[slab] = Tile(start, stop, _run(model.outliner, hu, model))
        start, outputs = _blend(list(tiles.values()), grid, VESSEL + 1)
        pieces, _ = ndimage.label(outputs[VESSEL] > 0)
        seeded = pieces[tuple((seeds_kji - start).clip(0, np.array(pieces.shape) - 1).T)]
        marked_kji = np.argwhere(pieces)
        wanted_kji = np.concatenate([given_kji, marked_kji[np.isin(pieces[pieces > 0], seeded)] + start])
    start, outputs = _blend(list(tiles.values()), grid, None)
    return Prediction(outputs, grid.box(start, start + outputs.shape[1:]))


def _voxels_in(points_ras: np.ndarray, grid: Grid) -> np.ndarray:
    points_ijk = Volume(np.empty(0), grid.ijk_to_ras).to_ijk(points_ras)
    return points_ijk[:, ::-1].round(3).round().astype(int).clip(0, np.array(grid.shape) - 1)


def _new_box(
    wanted_kji: np.ndarray, bottom: int, grid: Grid, tile: Tile | None, network: Network
) -> tuple[np.ndarray, np.ndarray] | None:
    """The box to outline in the slab that starts at `bottom`, unless the slab's tile already has room enough."""
    top = bottom + SLAB_SLICES
    near = wanted_kji[(wanted_kji[:, 0] >= bottom - LEAST_MARGIN[0]) & (wanted_kji[:, 0] < top + LEAST_MARGIN[0])]
    if not len(near):
        return None
    limits = np.array([max(bottom, 0), 0, 0]), np.array([min(top, grid.shape[0]), *grid.shape[1:]])
    low, high = near.min(axis=0), near.max(axis=0) + 1
    start, stop = np.clip([low - LEAST_MARGIN, high + LEAST_MARGIN], *limits)
    if (stop <= start).any() or (tile and (tile.start <= start).all() and (tile.stop >= stop).all()):
        return None
    start, stop = np.clip([low - MARGIN, high + MARGIN], *limits)
    return _padded(start, stop, network)


def _padded(start: np.ndarray, stop: np.ndarray, network: Network) -> tuple[np.ndarray, np.ndarray]:
    """The box grown evenly to a size that the network takes."""
    shape = -(-np.maximum(stop - start, LEAST_SHAPE) // network.size_multiple) * network.size_multiple
    start = start - (shape - (stop - start)) // 2
    return start, start + shape


def _box(start: np.ndarray, stop: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(a, b) for a, b in zip(start, stop, strict=True))


def _run(network: Network, hu: torch.Tensor, model: AortaModel) -> np.ndarray:
    with torch.inference_mode():
        image = model.preprocessing.normalise(hu)
        if isinstance(network, PaperNetwork):
            return to_array(network.outline(image, model.preprocessing.outliner_pixel_mm).contiguous())
        outputs, _ = network.quickly(image[None, None])
        return to_array(outputs[0].contiguous())


def _blend(tiles: list[Tile], grid: Grid, channels: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The first voxel of the box round all tiles, and their first channels in it, faded into each other."""
    start = np.maximum(0, np.min([tile.start for tile in tiles], axis=0))
    stop = np.minimum(grid.shape, np.max([tile.stop for tile in tiles], axis=0))
    outputs = np.zeros((len(tiles[0].outputs[:channels]), *(stop - start)), np.float32)
    outputs[VESSEL] = OUTSIDE_LOGIT
    total = np.zeros(stop - start, np.float32)
    for tile in tiles:
        low, high = np.maximum(tile.start, start), np.minimum(tile.stop, stop)
        slices = np.arange(low[0], high[0])
        from_end = np.minimum(slices - tile.start[0] + 1, tile.stop[0] - slices)
        weights = (np.minimum(from_end, SLAB_OVERLAP) ** 2).astype(np.float32)[:, None, None]
        place = _box(low - start, high - start)
        total[place] += weights
        # A running mean touches no voxel outside the tiles.
        change = tile.outputs[:channels, *_box(low - tile.start, high - tile.start)] - outputs[:, *place]
        change *= weights / total[place]
        outputs[:, *place] += change
    return start, outputs
