"""Which parts of a mask are the aorta and the iliacs, and roughly where each runs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.paths import Graph, Path
from shapeseg.aorta.vessels import unit
from shapeseg.aorta.wall import regridded
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume

MOST_NODES = 25_000
SMALLEST_AORTA_ML, LARGEST_AORTA_ML = 1.0, 4000.0
SMALLEST_ILIAC_ML = 0.15
WIDEST_GAP_MM = 40.0
MOST_PIECES, MOST_TWIGS = 30, 16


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
    coarse = _coarsen(labels)
    trunk, others = _pieces(coarse, AORTA, SMALLEST_AORTA_ML / 4)
    if _volume_ml(trunk) < SMALLEST_AORTA_ML:
        raise ShapeSegError(f"The mask holds no vessel: its largest piece is under {SMALLEST_AORTA_ML:g} ml.")
    graph = Graph(trunk)
    line, parents = graph.main_line()

    fork = _labelled_fork(coarse, graph, graph.nodes[line])
    kept = [AORTA, *(fork[1] if fork else ())]
    aorta, iliacs = fork or _found_fork(graph, line, parents) or (_unbranched(graph, line, trunk), {})
    ascending = next((piece for piece in others if _is_ascending(piece, trunk, aorta)), None)
    ascending_path = root_ras = None
    if ascending is not None:
        beside = Graph(ascending)
        heights_mm = beside.nodes.points_ras[:, 2]
        root_ras = beside.nodes.points_ras[heights_mm.argmin()]
        # A stub that is wider than it is long has no direction to measure across.
        if np.ptp(heights_mm) > 3 * beside.nodes.depth_mm.max():
            top = beside.deepest(heights_mm > heights_mm.max() - 2)
            ascending_path = beside.nodes[beside.heaviest(beside.tree(beside.nodes.points_ras[top]))].trimmed()[::-1]
    left_out_ml = sum(_volume_ml(piece) for piece in others if piece is not ascending)
    voxels = np.where(np.isin(labels.voxels, kept, kind="sort"), labels.voxels, 0).astype(np.uint8)
    labels = Volume(voxels, labels.ijk_to_ras)
    return Skeleton(aorta, iliacs, fork is not None, ascending_path, root_ras, left_out_ml, labels)


def _coarsen(labels: Volume) -> Volume:
    volume_mm3 = np.count_nonzero(labels.voxels == AORTA) * labels.voxel_mm3
    if volume_mm3 > LARGEST_AORTA_ML * 1000:
        raise ShapeSegError(f"The mask fills {volume_mm3 / 1e6:.1f} litres, which is too much for an aorta.")
    step = max(2.0, (volume_mm3 / MOST_NODES) ** (1 / 3)) / labels.spacing_mm[::-1]
    # Evenly from the first voxel to the last, so that what touches the grid's edge still does.
    size = np.array(labels.voxels.shape)
    counts = np.maximum(np.round(size / step), 2).astype(int)
    step = size / counts
    indices = [np.round((np.arange(n) + 0.5) * s - 0.5).astype(int) for n, s in zip(counts, step, strict=True)]
    return regridded(labels, labels.voxels[np.ix_(*indices)], (step - 1) / 2, step)


def _volume_ml(shape: Volume) -> float:
    return np.count_nonzero(shape.voxels) * shape.voxel_mm3 / 1000


def _voxels_ras(shape: Volume) -> np.ndarray:
    return shape.to_ras(np.argwhere(shape.voxels)[:, ::-1])


def _pieces(coarse: Volume, label: int, smallest_ml: float) -> tuple[Volume, list[Volume]]:
    """The largest piece of a label with those that continue it beyond a gap, and the other pieces but specks."""
    numbers, count = ndimage.label(coarse.voxels == label, np.ones((3, 3, 3)))
    sizes_ml = np.bincount(numbers.ravel(), minlength=count + 2)[1:] * coarse.voxel_mm3 / 1000
    order = np.argsort(-sizes_ml)[:MOST_PIECES]
    main = Volume(numbers == order[0] + 1, coarse.ijk_to_ras)
    others = [Volume(numbers == n + 1, coarse.ijk_to_ras) for n in order[1:] if sizes_ml[n] >= smallest_ml]
    while joining := [piece for piece in others if _continues(piece, main, label)]:
        main = Volume(np.any([piece.voxels for piece in (main, *joining)], axis=0), coarse.ijk_to_ras)
        others = [piece for piece in others if piece not in joining]
    return main, others


def _continues(piece: Volume, main: Volume, label: int) -> bool:
    ours, theirs = _voxels_ras(main), _voxels_ras(piece)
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


def _is_ascending(piece: Volume, trunk: Volume, aorta: Path) -> bool:
    """It is cut by the top of the scan, as the descending aorta is, and lies in front of that."""
    if not (piece.voxels[-1].any() and trunk.voxels[-1].any()):
        return False
    offset_ras = _voxels_ras(piece).mean(axis=0) - aorta.points_ras[0]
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


def _labelled_fork(coarse: Volume, graph: Graph, line: Path) -> tuple[Path, dict[int, Path]] | None:
    """The paths by labels 2 and 3, if those leave one end of label 1."""
    trunk = KDTree(graph.nodes.points_ras)
    limbs, origins_ras, contacts_ras = {}, {}, []
    for label in (RIGHT_ILIAC, LEFT_ILIAC):
        limb = _pieces(coarse, label, SMALLEST_ILIAC_ML / 3)[0]
        if _volume_ml(limb) < SMALLEST_ILIAC_ML:
            continue
        points_ras = _voxels_ras(limb)
        gaps_mm, nearest = trunk.query(points_ras, distance_upper_bound=20)
        if np.isinf(gaps_mm.min()):
            continue
        touching = gaps_mm <= gaps_mm.min() + coarse.spacing_mm.max() / 2
        limbs[label], origins_ras[label] = limb, points_ras[touching].mean(axis=0)
        contacts_ras.append(graph.nodes.points_ras[nearest[touching]].mean(axis=0))
    if not limbs:
        return None
    fork_ras = np.mean(contacts_ras, axis=0)
    nearest = int(line.to(fork_ras).argmin())
    if line.distance_mm[nearest] < line.distance_mm[-1] / 2:
        line, nearest = line[::-1], len(line.depth_mm) - 1 - nearest
    stump_mm = line[nearest:].to(line.points_ras[-1])[0]
    if stump_mm > 25 + 1.5 * line.depth_mm[max(nearest - 8, 0) :].max():
        return None

    aorta = graph.nodes[graph.heaviest(graph.tree(fork_ras))].trimmed()[::-1]
    fork = Path(fork_ras[None], aorta.depth_mm[-4:].max(keepdims=True))
    iliacs = {}
    for label, limb in limbs.items():
        inside = Graph(limb)
        iliacs[label] = fork + inside.nodes[inside.heaviest(inside.tree(origins_ras[label]))].trimmed()
    return aorta[:-1] + fork, iliacs


def _found_fork(graph: Graph, line: np.ndarray, parents: np.ndarray) -> tuple[Path, dict[int, Path]] | None:
    """The paths by shape alone, if a wide vessel somewhere splits into two like ones that carry on its way."""
    best_score, ends = 0.0, None
    parents = parents.copy()
    parents[line] = line
    unexplored = graph.away_from(line)
    for _ in range(MOST_TWIGS):
        twig = graph.heaviest(parents, unexplored)
        if unexplored[twig].sum() < 2:
            break
        parents[twig] = twig
        unexplored &= graph.away_from(twig)
        if twig[0] not in line:
            continue
        joint = int(np.flatnonzero(line == twig[0])[0])
        arms = [graph.nodes[nodes].trimmed() for nodes in (line[joint::-1], line[joint:], twig)]
        score, ordered = _as_fork(arms)
        if score > best_score:
            best_score, ends = score, [arm.points_ras[-1] for arm in ordered]
    if ends is None:
        return None

    parents = graph.tree(ends[0])
    one, other = (graph.nodes[graph.walk(parents, int(graph.nodes.to(end).argmin()))] for end in ends[1:])
    across, middles = _between(one, other, graph)
    # The vessel has split where a waist forms between the two paths.
    split = int(np.argmax(middles.depth_mm < 0.75 * np.minimum(one.depth_mm, other.depth_mm[across])))
    # The lines branch a little higher, where the two paths part, unless a sac has parted them long before.
    apart_mm = np.linalg.norm(one.points_ras - other.points_ras[across], axis=1)[: split + 1]
    limb_mm = min(np.median(one.depth_mm[split:]), np.median(other.depth_mm[across[split] :]))
    to_split_mm = middles.distance_mm[split] - middles.distance_mm[: split + 1]
    split = int(np.flatnonzero((apart_mm <= 0.8 * limb_mm) | (to_split_mm > 2 * limb_mm)).max(initial=0))
    if split < 2:
        return None
    fork = middles[split : split + 1]
    limbs = [fork + one[split:], fork + other[across[split] :]]
    limbs.sort(key=lambda limb: -limb[limb.distance_mm < 50].points_ras[:, 0].mean())
    return middles[: split + 1], dict(zip((RIGHT_ILIAC, LEFT_ILIAC), limbs, strict=True))


def _between(one: Path, other: Path, graph: Graph) -> tuple[np.ndarray, Path]:
    """For each point of one path, the nearest point of the other and the middle between them."""
    across = KDTree(other.points_ras).query(one.points_ras)[1]
    middles_ras = (one.points_ras + other.points_ras[across]) / 2
    return across, Path(middles_ras, graph.depth_at(middles_ras))


def _as_fork(arms: list[Path]) -> tuple[float, list[Path]]:
    """How much three arms from one joint look like the aortic bifurcation (0: not at all), and the trunk first."""
    clear = []
    for index, arm in enumerate(arms):
        # What lies inside another arm's vessel says nothing about this one.
        rest = arms[index - 1] + arms[index - 2]
        gaps_mm, nearest = KDTree(rest.points_ras).query(arm.points_ras)
        own = arm[gaps_mm > rest.depth_mm[nearest] + 2]
        if len(own.depth_mm) < 3:
            return 0.0, arms
        clear.append(own[own.distance_mm < 45])
    widths_mm = np.array([np.median(arm.depth_mm) for arm in clear])
    thin, wide, trunk = np.argsort(widths_mm)
    headings = [unit(arm.points_ras[-1] - arms[0].points_ras[0]) for arm in clear]
    onwards = all(headings[limb] @ headings[trunk] < 0.1 for limb in (thin, wide))
    diverge = headings[thin] @ headings[wide] > -0.5
    alike = widths_mm[thin] > max(0.55 * np.percentile(clear[wide].depth_mm, 20), 2.0)
    if not (onwards and diverge and alike and widths_mm[thin] < 0.95 * widths_mm[trunk]):
        return 0.0, arms
    score = widths_mm[thin] ** 2 / widths_mm[wide] * np.sqrt(widths_mm[trunk] * clear[thin].distance_mm[-1])
    return float(score), [arms[trunk], arms[wide], arms[thin]]
