"""Rough paths along the middle of a shape, found on a graph of coarse voxels."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from shapeseg.aorta.geodesics import NEIGHBOURS, neighbour_pairs
from shapeseg.aorta.vessels import arc_lengths, unit
from shapeseg.volume import Volume

BESIDE_MM = 50.0
"""The axes of two vessels that touch lie closer than this."""
WAIST_MM = 1.0


@dataclass(frozen=True, eq=False)
class Path:
    points_ras: np.ndarray
    depth_mm: np.ndarray
    """From each point to the nearest wall."""

    def __getitem__(self, part: slice | np.ndarray) -> "Path":
        return Path(self.points_ras[part], self.depth_mm[part])

    def __add__(self, other: "Path") -> "Path":
        return Path(np.r_[self.points_ras, other.points_ras], np.r_[self.depth_mm, other.depth_mm])

    @property
    def distance_mm(self) -> np.ndarray:
        return arc_lengths(self.points_ras)

    def to(self, point_ras: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.points_ras - point_ras, axis=1)

    def trimmed(self) -> "Path":
        """Without its last stretch, which leaves the axis for the farthest corner of the shape."""
        near = self.to(self.points_ras[-1]) <= 1.8 * self.depth_mm
        near &= self.distance_mm[-1] - self.distance_mm <= 3 * self.depth_mm
        return self[: max(int(near.argmax()), len(near) * 2 // 3, 1) + 1]


class Graph:
    """The voxels of a shape as nodes, joined so that the cheapest way between two keeps far from the wall."""

    def __init__(self, shape: Volume, caution: float = 3) -> None:
        """A step costs its depth to the power of minus `caution`."""
        (tight,) = ndimage.find_objects(shape.voxels.view(np.uint8))
        shape = shape.crop(tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in tight))
        step_mm = float(shape.spacing_mm.mean())
        depths_mm = ndimage.distance_transform_edt(shape.voxels, shape.spacing_mm[::-1]) - step_mm / 4
        self._depths = Volume(depths_mm * shape.voxels, shape.ijk_to_ras)
        self.nodes = Path(shape.to_ras(np.argwhere(shape.voxels)[:, ::-1]), depths_mm[shape.voxels])

        count = len(self.nodes.depth_mm)
        sources, targets, directions = neighbour_pairs(shape.voxels)
        lengths_mm = np.linalg.norm(NEIGHBOURS * shape.spacing_mm[::-1], axis=1)[directions]
        for source, target in self._bridges(shape.voxels):
            sources, targets = np.r_[sources, source], np.r_[targets, target]
            lengths_mm = np.r_[lengths_mm, self.nodes.to(self.nodes.points_ras[source])[target]]
        tolls = self.nodes.depth_mm**-caution
        costs = lengths_mm * (tolls[sources] + tolls[targets])
        self._costs = coo_array((costs, (sources.astype(np.int32), targets.astype(np.int32))), (count, count)).tocsr()

    def depth_at(self, points_ras: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(self._depths.voxels, self._depths.to_ijk(points_ras).T[::-1], order=1)

    def deepest(self, among: np.ndarray) -> int:
        return int((self.nodes.depth_mm * among).argmax())

    def tree(self, root_ras: np.ndarray) -> np.ndarray:
        """Each node's next node on its way to the root, which is its own."""
        root = int(self.nodes.to(root_ras).argmin())
        parents = dijkstra(self._costs, directed=False, indices=root, return_predecessors=True)[1]
        parents[root] = root
        return parents

    def walk(self, parents: np.ndarray, tip: int) -> np.ndarray:
        """The nodes from a root to `tip`."""
        nodes = [tip]
        while parents[nodes[-1]] != nodes[-1]:
            nodes.append(parents[nodes[-1]])
        return np.array(nodes[::-1])

    def heaviest(self, parents: np.ndarray, counted: np.ndarray | bool = True) -> np.ndarray:
        """The nodes of the longest way from a root, where a wide vessel counts for more than a thin one."""
        points_ras = self.nodes.points_ras
        weights = np.linalg.norm(points_ras - points_ras[parents], axis=1) * np.minimum(self.nodes.depth_mm, 8) ** 2
        weights, above = weights * counted, parents
        for _ in range(12):
            weights, above = weights + weights[above], above[above]
        return self.walk(parents, int(weights.argmax()))

    def away_from(self, nodes: np.ndarray) -> np.ndarray:
        """Which nodes lie outside the vessel that runs along some."""
        balls = self.nodes[nodes[::-2]]
        return (cdist(self.nodes.points_ras, balls.points_ras) > 1.2 * balls.depth_mm + 2).all(axis=1)

    def main_line(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of the heaviest way between any two ends, and the tree from its first node."""
        far = self.heaviest(self.tree(self.nodes.points_ras[self.nodes.depth_mm.argmax()]))[-1]
        parents = self.tree(self.nodes.points_ras[far])
        return self.heaviest(parents), parents

    def in_wider_vessel(self, way: Path) -> Path:
        """The longest way may end by crossing into a thinner vessel that touches its own. This one doesn't."""
        end_ras, offsets_ras = way.points_ras[-1], self.nodes.points_ras - way.points_ras[-1]
        gaps_mm, rises_mm = np.linalg.norm(offsets_ras, axis=1), np.abs(offsets_ras[:, 2])
        beside = (gaps_mm < BESIDE_MM) & (rises_mm <= gaps_mm / 2)
        ridge = int(np.where(beside, self.nodes.depth_mm - rises_mm / 10, -np.inf).argmax())
        ridge_ras = self.nodes.points_ras[ridge]
        upstream_ras = way.points_ras[np.searchsorted(way.distance_mm, way.distance_mm[-1] - 2 * BESIDE_MM)]
        if gaps_mm[ridge] < self.nodes.depth_mm[ridge] / 2 or abs(unit(upstream_ras - ridge_ras)[2]) < 0.75:
            return way
        across_ras = ridge_ras + np.arange(gaps_mm[ridge] + BESIDE_MM / 2)[:, None] * unit(end_ras - ridge_ras)
        depths_mm = self.depth_at(across_ras)
        waists_mm = np.minimum.accumulate(depths_mm)
        if not (depths_mm - waists_mm > WAIST_MM)[waists_mm > WAIST_MM].any():
            return way
        return self.nodes[self.walk(self.tree(way.points_ras[0]), ridge)]

    def _bridges(self, shape: np.ndarray) -> list[tuple[int, int]]:
        """Pairs of nodes, near the axis on both sides of each gap, that join all pieces."""
        pieces = ndimage.label(shape, np.ones((3, 3, 3)))[0][shape]
        joined = pieces == np.bincount(pieces).argmax()
        bridges = []
        while not joined.all():
            near, far = np.flatnonzero(joined), np.flatnonzero(~joined)
            gaps_mm, nearest = KDTree(self.nodes.points_ras[near]).query(self.nodes.points_ras[far])
            best = (gaps_mm - 1.5 * self.nodes.depth_mm[far] + 100 * (gaps_mm > gaps_mm.min() + 12)).argmin()
            scores = self.nodes[near].to(self.nodes.points_ras[far[best]]) - 1.1 * self.nodes.depth_mm[near]
            scores[self.nodes[near].to(self.nodes.points_ras[near[nearest[best]]]) > 12] = np.inf
            bridges.append((int(near[scores.argmin()]), int(far[best])))
            joined |= pieces == pieces[far[best]]
        return bridges
