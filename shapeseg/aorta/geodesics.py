"""The cheapest ways through a mask's voxels."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def neighbour_pairs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each two voxels that touch, by their order in the mask, and which of the NEIGHBOURS joins them."""
    numbers = np.full(np.add(mask.shape, 2), -1, np.int32)
    numbers[1:-1, 1:-1, 1:-1][mask] = np.arange(np.count_nonzero(mask))
    offsets = NEIGHBOURS @ numbers.strides // numbers.itemsize
    neighbours = numbers.ravel()[np.flatnonzero(numbers >= 0)[:, None] + offsets]
    sources, directions = np.nonzero(neighbours >= 0)
    return sources.astype(np.int32), neighbours[sources, directions], directions


@dataclass(frozen=True, eq=False)
class Ways:
    """One value for each voxel of the mask."""

    cost: np.ndarray
    """Infinite where there is no way."""
    previous: np.ndarray
    """The next voxel towards the start, or the voxel itself."""

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum along each way, without its start."""
        above = self.previous
        totals = values * (above != np.arange(len(above)))
        while (above != above[above]).any():
            totals, above = totals + totals[above], above[above]
        return totals

    def to(self, voxel: int) -> np.ndarray:
        way = [voxel]
        while self.previous[way[-1]] != way[-1]:
            way.append(self.previous[way[-1]])
        return np.array(way)


def cheapest_ways(mask: np.ndarray, starts: np.ndarray, tolls: np.ndarray | float = 1.0) -> Ways:
    """`starts` and `tolls`, the cost of one voxel's length, have a value for each voxel of the mask."""
    sources, targets, directions = neighbour_pairs(mask)
    count = len(starts)
    tolls = np.broadcast_to(tolls, count)
    costs = np.linalg.norm(NEIGHBOURS, axis=1)[directions] * (tolls[sources] + tolls[targets]) / 2
    graph = coo_array((costs, (sources, targets)), (count, count)).tocsr()
    cost, previous, _ = dijkstra(graph, False, np.flatnonzero(starts), return_predecessors=True, min_only=True)
    return Ways(cost, np.where(previous < 0, np.arange(count), previous))
