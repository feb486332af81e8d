"""Which parts of a mask are the aorta and the iliacs, and roughly where each runs."""

from dataclasses import dataclass

import numpy as np

from shapeseg.aorta.fork import SMALLEST_ILIAC_ML, found_fork, labelled_fork
from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.paths import Graph, Path
from shapeseg.aorta.pieces import around, coarsen, find_pieces, volume_ml, voxels_ras
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume

SMALLEST_AORTA_ML = 1.0


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Paths run with the flow. The aorta's ends at the bifurcation, if there is one, and the iliacs' start there."""

    aorta: Path
    iliacs: dict[int, Path]
    """By the label of their side."""
    iliacs_labelled: bool
    ascending: Path | None
    root_ras: np.ndarray | None
    """The lowest point of a separate ascending aorta, even one that is too short to trace."""
    left_out_ml: float
    labels: Volume
    """The mask with our labels, without those that name neither the aorta nor an iliac."""


def find_skeleton(labels: Volume) -> Skeleton:
    """`labels` is cropped and upright. Unless it follows our labels, label 1, or else all of it, is the vessel."""
    if not (labels.voxels == AORTA).any():
        labels = Volume((labels.voxels > 0).view(np.uint8), labels.ijk_to_ras)
    coarse = coarsen(labels)
    trunk, others = find_pieces(coarse, AORTA, SMALLEST_AORTA_ML / 4)
    if volume_ml(trunk) < SMALLEST_AORTA_ML:
        raise ShapeSegError(f"The mask holds no vessel: its largest piece is under {SMALLEST_AORTA_ML:g} ml.")
    graph = Graph(trunk)
    line, parents = graph.main_line()

    limbs = {label: find_pieces(coarse, label, SMALLEST_ILIAC_ML / 3) for label in (RIGHT_ILIAC, LEFT_ILIAC)}
    fork = labelled_fork({label: pieces[0] for label, pieces in limbs.items()}, graph, graph.nodes[line])
    aorta, iliacs = fork or found_fork(graph, line, parents) or (_unbranched(graph, line, trunk), {})
    ascending = next((piece for piece in others if _is_ascending(piece, trunk, aorta)), None)
    ascending_path, root_ras = (None, None) if ascending is None else _ascending(Graph(ascending))

    sides = list(iliacs) if fork else []
    left_out = [piece for piece in others if piece is not ascending] + [p for side in sides for p in limbs[side][1]]
    traced = [trunk, *(limbs[side][0] for side in sides), *([ascending] if ascending_path and ascending else [])]
    labels = around(labels, traced)
    known = [AORTA, *sides, *(EXTERNAL_ILIAC_OF[side] for side in sides)]
    kept = np.where(np.isin(labels.voxels, known, kind="sort"), labels.voxels, 0).astype(np.uint8)
    labels = Volume(kept, labels.ijk_to_ras)
    return Skeleton(aorta, iliacs, fork is not None, ascending_path, root_ras, sum(map(volume_ml, left_out)), labels)


def _ascending(graph: Graph) -> tuple[Path | None, np.ndarray]:
    """Its path and its lowest point. A stub that is hardly longer than wide has no direction to measure across."""
    heights_mm = graph.nodes.points_ras[:, 2]
    top_ras = graph.nodes.points_ras[graph.deepest(heights_mm > heights_mm.max() - 2)]
    path = graph.nodes[graph.heaviest(graph.tree(top_ras))].trimmed()[::-1]
    return path if np.ptp(heights_mm) > 3 * graph.nodes.depth_mm.max() else None, graph.nodes.points_ras[
        heights_mm.argmin()
    ]


def _is_ascending(piece: Volume, trunk: Volume, aorta: Path) -> bool:
    """It is cut by the top of the scan, as the descending aorta is, and lies in front of that."""
    if not (piece.voxels[-1].any() and trunk.voxels[-1].any()):
        return False
    offset_ras = voxels_ras(piece).mean(axis=0) - aorta.points_ras[0]
    return bool(15 < offset_ras[1] < 140 and abs(offset_ras[0]) < 100)


def _unbranched(graph: Graph, nodes: np.ndarray, trunk: Volume) -> Path:
    slices = np.nonzero(trunk.voxels)[0]
    top, bottom = slices == len(trunk.voxels) - 1, slices == 0
    if top.any() and bottom.any() and len(trunk.voxels) * trunk.spacing_mm[2] < 4 * graph.nodes.depth_mm.max():
        # In a thin slab the longest way runs across the vessel, not along it.
        return graph.nodes[graph.walk(graph.tree(graph.nodes.points_ras[graph.deepest(top)]), graph.deepest(bottom))]
    line = graph.nodes[nodes].trimmed()[::-1].trimmed()
    if line.points_ras[0, 2] < line.points_ras[-1, 2]:
        line = line[::-1]
    # A chest scan may end above the aortic root: then the limb in front comes first.
    drops_mm = line.points_ras[:, 2].max() - line.points_ras[[0, -1], 2]
    backwards = drops_mm[0] > 0.6 * drops_mm[1] and line.points_ras[-1, 1] > line.points_ras[0, 1] + 20
    return line[::-1] if backwards else line
