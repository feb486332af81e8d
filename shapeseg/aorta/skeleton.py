"""Which parts of a mask are the aorta and the iliacs, and roughly where each runs."""

from dataclasses import dataclass

import numpy as np

from shapeseg.aorta.diaphragm import BELOW_ARCH_MM
from shapeseg.aorta.fork import SMALLEST_ILIAC_ML, Fork, found_fork, labelled_fork
from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF, LABELS, LEFT_ILIAC, RIGHT_ILIAC, Anatomy
from shapeseg.aorta.paths import Graph, Path
from shapeseg.aorta.pieces import around, coarsen, find_pieces, volume_ml, voxels_ras
from shapeseg.aorta.vessels import unit
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume

SMALLEST_AORTA_ML = 1.0
NEAR_ROOT_MM = 50.0
LIMB_MM = 30.0
"""Each limb of an arch falls by at least this."""


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Paths run with the flow."""

    aorta: Path
    fork: Fork | None
    ascending: Path | None
    root_ras: np.ndarray | None
    """The lowest point of a separate ascending aorta, even one that is too short to trace."""
    left_out_ml: float
    labels: Volume
    """The mask with our labels, without those that name neither the aorta nor an iliac."""


def find_skeleton(labels: Volume, anatomy: Anatomy | None = None) -> Skeleton:
    """`labels` is cropped and upright. Unless it follows our labels, label 1, or else all of it, is the vessel.

    `anatomy` says where the root is and whether there is a bifurcation. Without it the mask's shape does.
    """
    may_fork = anatomy is None or anatomy.bifurcation_in_view
    if not (labels.voxels == AORTA).any():
        labels = Volume((labels.voxels > 0).view(np.uint8), labels.ijk_to_ras)
    elif anatomy and not may_fork:
        # With no bifurcation, a sure "iliac" is more of the aorta, or a vessel beside it.
        sure = [label for label in LABELS if label == AORTA or label not in anatomy.unsure_labels]
        labels = Volume(np.isin(labels.voxels, sure, kind="sort").view(np.uint8), labels.ijk_to_ras)
    coarse = coarsen(labels)
    trunk, others = find_pieces(coarse, AORTA, SMALLEST_AORTA_ML / 4)
    if volume_ml(trunk) < SMALLEST_AORTA_ML:
        raise ShapeSegError(f"The mask holds no vessel: its largest piece is under {SMALLEST_AORTA_ML:g} ml.")
    known_root_ras = None if anatomy is None or anatomy.root_ras is None else np.array(anatomy.root_ras)
    pieces = [trunk, *others]
    trunk, ascending = _limbs_by_shape(trunk, others) if anatomy is None else _limbs(trunk, others, known_root_ras)
    graph = Graph(trunk)
    line, parents = graph.main_line()

    limbs = {label: find_pieces(coarse, label, SMALLEST_ILIAC_ML / 3) for label in (RIGHT_ILIAC, LEFT_ILIAC)}
    fork = None
    if may_fork:
        fork = labelled_fork({label: found[0] for label, found in limbs.items()}, graph, graph.nodes[line], labels)
        fork = _off_the_root(fork, known_root_ras) or _off_the_root(found_fork(graph, line, parents), known_root_ras)
    aorta = fork.aorta if fork else _unbranched(graph, line, trunk, None if ascending else known_root_ras)
    ascending_path, root_ras = (None, None) if ascending is None else _ascending(Graph(ascending))

    sides = list(fork.iliacs) if fork and fork.labelled else []
    left_out = [piece for piece in pieces if piece not in (trunk, ascending)] + [p for s in sides for p in limbs[s][1]]
    traced = [trunk, *(limbs[side][0] for side in sides), *([ascending] if ascending_path and ascending else [])]
    labels = around(labels, traced)
    known = [AORTA, *sides, *(EXTERNAL_ILIAC_OF[side] for side in sides)]
    kept = np.where(np.isin(labels.voxels, known, kind="sort"), labels.voxels, 0).astype(np.uint8)
    labels = Volume(kept, labels.ijk_to_ras)
    return Skeleton(aorta, fork, ascending_path, root_ras, sum(map(volume_ml, left_out)), labels)


def _limbs(largest: Volume, others: list[Volume], root_ras: np.ndarray | None) -> tuple[Volume, Volume | None]:
    """The piece with the descending aorta, and the one with the root if that is another."""
    if root_ras is None or not others:
        return largest, None
    gaps_mm = {piece: np.linalg.norm(voxels_ras(piece) - root_ras, axis=1).min() for piece in (largest, *others)}
    rooted = min(gaps_mm, key=gaps_mm.__getitem__)
    if gaps_mm[rooted] > NEAR_ROOT_MM:
        return largest, None
    if rooted is not largest:
        return largest, rooted
    # In a slab of the chest the ascending aorta is the larger piece.
    behind_mm = voxels_ras(largest)[:, 1].min() - voxels_ras(others[0])[:, 1].mean()
    return (others[0], largest) if behind_mm > 0 and _is_vessel(others[0], largest) else (largest, None)


def _limbs_by_shape(largest: Volume, others: list[Volume]) -> tuple[Volume, Volume | None]:
    if others and _is_vessel(others[0], largest) and _is_ascending(largest, others[0]):
        return others[0], largest
    return largest, next((piece for piece in others if _is_ascending(piece, largest)), None)


def _is_vessel(piece: Volume, largest: Volume) -> bool:
    return volume_ml(piece) > max(SMALLEST_AORTA_ML, volume_ml(largest) / 5)


def _off_the_root(fork: Fork | None, root_ras: np.ndarray | None) -> Fork | None:
    """The root has lobes too, and a network may take them for iliacs. No bifurcation lies so close under the arch."""
    if fork is None or (root_ras is not None and fork.aorta.to(root_ras)[-1] < NEAR_ROOT_MM):
        return None
    points_ras = fork.aorta.points_ras
    limbs_ras = points_ras[[0, -1]] - points_ras[points_ras[:, 2].argmax()]
    arched = limbs_ras[:, 2].max() < -LIMB_MM and unit(limbs_ras[0]) @ unit(limbs_ras[1]) > 0.2
    return None if arched and limbs_ras[1, 2] > -BELOW_ARCH_MM else fork


def _ascending(graph: Graph) -> tuple[Path | None, np.ndarray]:
    """Its path and its lowest point. A stub that is hardly longer than wide has no direction to measure across."""
    heights_mm = graph.nodes.points_ras[:, 2]
    top_ras = graph.nodes.points_ras[graph.deepest(heights_mm > heights_mm.max() - 2)]
    path = graph.nodes[graph.heaviest(graph.tree(top_ras))].trimmed()[::-1]
    return path if np.ptp(heights_mm) > 3 * graph.nodes.depth_mm.max() else None, graph.nodes.points_ras[
        heights_mm.argmin()
    ]


def _is_ascending(piece: Volume, trunk: Volume) -> bool:
    """It is cut by the top of the scan, as the descending aorta is, and lies in front of that."""
    if not (piece.voxels[-1].any() and trunk.voxels[-1].any()):
        return False
    top_ras = trunk.to_ras([*np.argwhere(trunk.voxels[-1]).mean(axis=0)[::-1], len(trunk.voxels) - 1])
    offset_ras = voxels_ras(piece).mean(axis=0) - top_ras
    return bool(15 < offset_ras[1] < 140 and abs(offset_ras[0]) < 100)


def _unbranched(graph: Graph, nodes: np.ndarray, trunk: Volume, root_ras: np.ndarray | None) -> Path:
    slices = np.nonzero(trunk.voxels)[0]
    top, bottom = slices == len(trunk.voxels) - 1, slices == 0
    if top.any() and bottom.any() and len(trunk.voxels) * trunk.spacing_mm[2] < 4 * graph.nodes.depth_mm.max():
        # In a thin slab the longest way runs across the vessel, not along it.
        return graph.nodes[graph.walk(graph.tree(graph.nodes.points_ras[graph.deepest(top)]), graph.deepest(bottom))]
    line = graph.in_wider_vessel(graph.in_wider_vessel(graph.nodes[nodes].trimmed())[::-1].trimmed())
    if root_ras is not None and (to_ends_mm := line.to(root_ras)[[0, -1]]).min() < NEAR_ROOT_MM:
        return line[::-1] if to_ends_mm.argmin() else line
    if line.points_ras[0, 2] < line.points_ras[-1, 2]:
        line = line[::-1]
    # A chest scan may end above the aortic root: then the limb in front comes first.
    drops_mm = line.points_ras[:, 2].max() - line.points_ras[[0, -1], 2]
    in_chest = drops_mm[0] > 0.6 * drops_mm[1] or (drops_mm[0] > LIMB_MM and drops_mm[1] < BELOW_ARCH_MM)
    backwards = in_chest and line.points_ras[-1, 1] > line.points_ras[0, 1] + 20
    return line[::-1] if backwards else line
