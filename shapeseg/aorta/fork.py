"""The bifurcation and the rough paths of the iliacs, by a mask's labels or by its shape."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from shapeseg.aorta.labels import LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.loops import wind_through
from shapeseg.aorta.paths import Graph, Path
from shapeseg.aorta.pieces import vessel_of, volume_ml, voxels_ras
from shapeseg.aorta.vessels import unit
from shapeseg.volume import Volume

SMALLEST_ILIAC_ML = 0.15
MOST_TWIGS = 16
APART_MM = 2.0


@dataclass(frozen=True, eq=False)
class Fork:
    """The aorta's path ends at the bifurcation, and those of the iliacs start there."""

    aorta: Path
    iliacs: dict[int, Path]
    """By the label of their side."""
    labelled: bool = False
    short_cuts_ras: dict[int, np.ndarray] = field(default_factory=dict)
    """Where an iliac's path cuts a loop short."""


def labelled_fork(pieces: dict[int, Volume], graph: Graph, line: Path, labels: Volume) -> Fork | None:
    """The paths by labels 2 and 3, if those leave one end of label 1."""
    trunk = KDTree(graph.nodes.points_ras)
    limbs, origins_ras, contacts_ras = {}, {}, []
    for label, limb in pieces.items():
        if volume_ml(limb) < SMALLEST_ILIAC_ML:
            continue
        points_ras = voxels_ras(limb)
        gaps_mm, nearest = trunk.query(points_ras, distance_upper_bound=20)
        if np.isinf(gaps_mm.min()):
            continue
        touching = gaps_mm <= gaps_mm.min() + limb.spacing_mm.max() / 2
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

    aorta = graph.in_wider_vessel(graph.nodes[graph.heaviest(graph.tree(fork_ras))].trimmed())[::-1]
    fork = Path(fork_ras[None], aorta.depth_mm[-4:].max(keepdims=True))
    iliacs, short_cuts_ras = {}, {}
    for label, limb in limbs.items():
        path, short_cut_ras = wind_through(limb, vessel_of(labels, label), origins_ras[label])
        iliacs[label] = fork + path
        if short_cut_ras is not None:
            short_cuts_ras[label] = short_cut_ras
    return Fork(aorta[:-1] + fork, iliacs, labelled=True, short_cuts_ras=short_cuts_ras)


def found_fork(graph: Graph, line: np.ndarray, parents: np.ndarray) -> Fork | None:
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
    # Two vessels that never come apart merely touch.
    clear_mm = np.linalg.norm(one.points_ras - other.points_ras[across], axis=1) - one.depth_mm - other.depth_mm[across]
    if split < 2 or not ((clear_mm > APART_MM) & (middles.depth_mm < 0.2 * limb_mm))[split:].any():
        return None
    fork = middles[split : split + 1]
    limbs = [fork + one[split:], fork + other[across[split] :]]
    limbs.sort(key=lambda limb: -limb[limb.distance_mm < 50].points_ras[:, 0].mean())
    return Fork(middles[: split + 1], dict(zip((RIGHT_ILIAC, LEFT_ILIAC), limbs, strict=True)))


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
    from_below = unit(arms[trunk].points_ras[-1] - arms[trunk].points_ras[0])[2] < -0.5
    alike = widths_mm[thin] > max(0.55 * np.percentile(clear[wide].depth_mm, 20), 2.0)
    if from_below or not (onwards and diverge and alike and widths_mm[thin] < 0.95 * widths_mm[trunk]):
        return 0.0, arms
    score = widths_mm[thin] ** 2 / widths_mm[wide] * np.sqrt(widths_mm[trunk] * clear[thin].distance_mm[-1])
    return float(score), [arms[trunk], arms[wide], arms[thin]]
