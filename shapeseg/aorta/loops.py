"""The rough path of a labelled iliac, the long way round its loops."""

from itertools import combinations

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from shapeseg.aorta.paths import Graph, Path
from shapeseg.aorta.wall import regridded, values_at
from shapeseg.volume import Volume

CAUTION = 8
"""So high that a whole loop is cheaper than a short cut where its turns touch."""
MOST_TWIGS, SHORTEST_TWIG_MM = 3, 15.0


def wind_through(limb: Volume, vessel: Volume, origin_ras: np.ndarray) -> tuple[Path, np.ndarray | None]:
    """The path through a coarse piece of a vessel's mask, and where it still cuts a loop short, if it does."""
    path, short_cut_ras = _longest(limb, origin_ras)
    return (path, None) if short_cut_ras is None else _longest(_finer(limb, vessel), origin_ras)


def _longest(limb: Volume, origin_ras: np.ndarray) -> tuple[Path, np.ndarray | None]:
    graph = Graph(limb, CAUTION)
    parents = graph.tree(origin_ras)
    way = graph.heaviest(parents)
    line = graph.nodes[way]
    depth_mm = float(np.median(line.depth_mm))
    meeting_mm = 2.5 * depth_mm + 4
    twigs = _twigs(graph, parents.copy(), way, depth_mm)
    # Two ways that set out apart and meet again are the halves of a loop.
    for twig in twigs:
        gaps_mm = twig.to(line.points_ras[-1])
        if gaps_mm.min() < meeting_mm < gaps_mm[-1]:
            # The longer half is the vessel's own, and the other went on from a short cut.
            return (line.trimmed() + twig[gaps_mm.argmin() :]).trimmed(), None
    halves = any(one.to(other.points_ras[-1]).min() < meeting_mm for one, other in combinations([line, *twigs], 2))
    if halves or any(_runs_on(twig, graph, parents, depth_mm) for twig in twigs):
        gaps_mm = cdist(line.points_ras, np.concatenate([twig.points_ras for twig in twigs])).min(axis=1)
        return line.trimmed(), line.points_ras[np.argmax(gaps_mm < meeting_mm)]
    return line.trimmed(), None


def _runs_on(twig: Path, graph: Graph, parents: np.ndarray, depth_mm: float) -> bool:
    """A branch is a dead end. Beside the tip of a loop's half lie nodes that are reached from the other side."""
    before_ras = twig.points_ras[np.searchsorted(twig.distance_mm, twig.distance_mm[-1] - 4 * depth_mm)]
    beside = (graph.nodes.to(twig.points_ras[-1]) < 2 * depth_mm) & (graph.nodes.depth_mm > 0.7 * depth_mm)
    ways = (graph.nodes[graph.walk(parents, int(node))] for node in np.flatnonzero(beside))
    return any(way.to(before_ras).min() > 1.5 * depth_mm for way in ways)


def _twigs(graph: Graph, parents: np.ndarray, way: np.ndarray, depth_mm: float) -> list[Path]:
    """The ways through what a first way leaves out, if that is about as wide."""
    twigs, unexplored = [], np.ones(len(parents), bool)
    for _ in range(MOST_TWIGS):
        parents[way] = way
        unexplored &= graph.away_from(way)
        way = graph.heaviest(parents, unexplored)
        clear = graph.nodes[way[unexplored[way]]]
        if clear.distance_mm[-1] < SHORTEST_TWIG_MM or np.median(clear.depth_mm) < depth_mm / 2:
            break
        twigs.append(graph.nodes[way])
    return twigs


def _finer(limb: Volume, vessel: Volume) -> Volume:
    """The same piece at half the step, on which the crease between two turns shows."""
    (tight,) = ndimage.find_objects(limb.voxels.view(np.uint8))
    limb = limb.crop(tuple(slice(max(part.start - 2, 0), part.stop + 2) for part in tight))
    near = ndimage.maximum_filter(limb.voxels, 3).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    fine = regridded(limb, near, np.full(3, -0.25), np.full(3, 0.5))
    near[near.copy()] = values_at(vessel, fine.to_ras(np.argwhere(near)[:, ::-1]))
    return fine
