"""The centerline: a smooth curve through the centroids of the sections that are normal to it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.linalg import solveh_banded

from shapeseg.aorta.attachments import set_apart
from shapeseg.aorta.diaphragm import has_arch
from shapeseg.aorta.end_sac import is_truer, straight_through_sac
from shapeseg.aorta.paths import Path
from shapeseg.aorta.sections import FORK_MM, RAYS, Tube, cut, make_branch
from shapeseg.aorta.vessels import Branch, ray_directions, unit
from shapeseg.aorta.wall import values_at
from shapeseg.volume import Volume

ROUNDS = 5
ROUND_STEP_MM, ROUND_RAYS = 2.0, 16
NECK_BLEND_MM = 10.0
# In local radii.
CURVE_SMOOTHING, NORMAL_SMOOTHING = 0.3, 0.6


def bared(tube: Tube, rough: Path, mask: Volume) -> Tube:
    """Without the pouches and the other vessels on its wall. A rough path keeps clear of both, unlike a centroid."""
    path = _evenly(_to_the_ends(tube, _calmed(rough), mask), ROUND_STEP_MM)
    return set_apart(tube, path.points_ras, cut(tube, path.points_ras, _normals(tube, path), path.depth_mm, RAYS))


def follow(tube: Tube, rough: Path, mask: Volume) -> Branch:
    """Centres a rough path in its vessel, takes it to the ends of `mask`, and cuts a section every millimetre."""
    branch = _centred(tube, rough, mask)
    # An ascending aorta may be as wide as a sac, but it doesn't run straight on from the arch.
    for flow, is_open in ((1, not tube.forks_at_end), (-1, not tube.forks_at_start and not has_arch(branch))):
        if is_open and (found := straight_through_sac(branch, flow, mask)):
            path, neck = found
            held = replace(tube, necks=(*tube.necks, neck))
            if is_truer(other := _centred(held, path, mask), branch, neck):
                tube, branch = held, other
    return branch


def _centred(tube: Tube, rough: Path, mask: Volume) -> Branch:
    slice_mm = float(mask.spacing_mm.max())
    anchors_ras = rough.points_ras[[0, -1]]
    path = _calmed(rough)
    for _ in range(ROUNDS):
        path = _evenly(_to_the_ends(tube, path, mask), ROUND_STEP_MM)
        cuts = cut(tube, path.points_ras, _normals(tube, path), path.depth_mm, ROUND_RAYS)
        typical_mm = np.median(cuts.radii_mm, axis=1)
        # A ray that escapes into a side branch must not drag the centre after it.
        radii_mm = np.minimum(cuts.radii_mm, 1.7 * typical_mm[:, None])
        shifts_mm = (radii_mm**3 @ ray_directions(ROUND_RAYS)) / (1.5 * (radii_mm**2).sum(axis=1)[:, None] + 1e-9)
        targets_ras = path.points_ras + np.einsum("ni,nij->nj", shifts_mm, cuts.frames_ras[:, :2])
        good = ~cuts.partial
        if good.sum() < 2:
            break
        weights = np.where(good, 1.0, np.where(cuts.in_gap, 0.02, 1e-4))
        targets_ras[~good] = path.points_ras[~good]
        for end, forks in ((0, tube.forks_at_start), (-1, tube.forks_at_end)):
            if forks:
                targets_ras[end], weights[end] = anchors_ras[end], 1.0
        radius_mm = np.interp(path.distance_mm, path.distance_mm[good], typical_mm[good])
        radius_mm = ndimage.gaussian_filter1d(radius_mm, 1.5, mode="nearest")
        width_mm = np.maximum(CURVE_SMOOTHING * radius_mm, max(2.5, 0.7 * slice_mm))
        path = Path(_smooth(path, targets_ras, weights, width_mm), radius_mm)

    path = _to_the_ends(tube, path, mask)
    if tube.parent is not None:
        pull = np.exp(-((path.distance_mm / 4) ** 2))[:, None]
        path = Path(path.points_ras + pull * (tube.parent.points_ras[-1] - path.points_ras[0]), path.depth_mm)
    path = _evenly(path, 1.0)
    return make_branch(
        tube, path.points_ras, cut(tube, path.points_ras, _normals(tube, path), path.depth_mm, RAYS), slice_mm
    )


def _calmed(rough: Path) -> Path:
    path = _evenly(rough, ROUND_STEP_MM)
    radius_mm = ndimage.maximum_filter1d(path.depth_mm, 5)
    return Path(_smooth(path, path.points_ras, np.ones(len(radius_mm)), np.maximum(radius_mm * 0.6, 4.0)), radius_mm)


def _evenly(path: Path, step_mm: float) -> Path:
    old_mm = path.distance_mm
    new_mm = np.linspace(0, old_mm[-1], max(round(old_mm[-1] / step_mm), 3) + 1)
    columns = np.c_[path.points_ras, path.depth_mm].T
    resampled = np.stack([np.interp(new_mm, old_mm, column) for column in columns], axis=1)
    return Path(resampled[:, :3], resampled[:, 3])


def _smooth(path: Path, targets: np.ndarray, weights: np.ndarray, width_mm: np.ndarray) -> np.ndarray:
    """A smoothing spline for an evenly spaced path. It doesn't cut bends short, and runs straight without weights."""
    step_mm = max(path.distance_mm[-1] / (len(weights) - 1), 0.1)
    stiffness = (width_mm[1:-1] / step_mm) ** 4
    bands = np.zeros((3, len(weights)))
    bands[0] = weights + np.convolve(stiffness, [1, 4, 1])
    bands[1, :-1] = np.convolve(stiffness, [-2, -2])
    bands[2, :-2] = stiffness
    middle = targets.mean(axis=0)
    return solveh_banded(bands, weights[:, None] * (targets - middle), lower=True) + middle


def _normals(tube: Tube, path: Path) -> np.ndarray:
    # An iliac's line first steps aside from the bifurcation, which is not the way its vessel runs.
    # So may the aorta's last, to reach the middle between two iliacs that leave it unevenly.
    from_fork_mm = path.distance_mm if tube.forks_at_start else path.distance_mm[-1] - path.distance_mm
    stepping_aside = (from_fork_mm < min(FORK_MM, path.distance_mm[-1] / 2)) & (
        tube.forks_at_start or tube.forks_at_end
    )
    window = round(80 * len(path.depth_mm) / max(path.distance_mm[-1], 1)) | 1
    bulge = path.depth_mm / np.maximum(ndimage.minimum_filter1d(path.depth_mm, window), 1)
    # Planes must keep up with a sharp bend in a plain tube, yet not fan out across a sac, so a sac has little say.
    weights = np.where(stepping_aside, 1e-4, np.maximum(bulge, 1) ** -3.5)
    calm_ras = _smooth(path, path.points_ras, weights, NORMAL_SMOOTHING * path.depth_mm)
    normals_ras = unit(np.gradient(calm_ras, axis=0))
    for neck in tube.necks:
        beyond_mm = neck.beyond_mm(path.points_ras)
        share = (1 + beyond_mm / NECK_BLEND_MM).clip(0, 1)[:, None]
        normals_ras = unit(normals_ras * (1 - share) + share * neck.flow * neck.heading_ras)
    return normals_ras


def _to_the_ends(tube: Tube, path: Path, mask: Volume) -> Path:
    headings_ras = {neck.flow: neck.heading_ras for neck in tube.necks}
    if not tube.forks_at_start:
        path = _to_the_end(path[::-1], mask, headings_ras.get(-1))[::-1]
    if not tube.ends_with_label:
        return path
    if tube.forks_at_end:
        headings_ras[1] = _normals(tube, path)[-1]
    return _to_the_end(path, mask, headings_ras.get(1))


def _to_the_end(path: Path, mask: Volume, heading_ras: np.ndarray | None) -> Path:
    """Lengthens or shortens a path to where the core of its vessel leaves the mask."""
    radius_mm = path.depth_mm[-1]
    kept = path[: max(int(np.searchsorted(path.distance_mm, path.distance_mm[-1] - 4)), 2)]
    if heading_ras is None:
        heading_ras = unit(path.points_ras[-1] - kept.points_ras[-2])
    aside_ras = np.linalg.svd(heading_ras[None])[2][1:]
    starts_ras = kept.points_ras[-1] + 0.35 * radius_mm * ray_directions(8) @ aside_ras
    reach_mm = np.arange(0.25, 12 + 2 * radius_mm, 0.5)
    inside = values_at(mask, starts_ras[:, None] + reach_mm[:, None] * heading_ras)
    length_mm = 0.5 * np.logical_and.accumulate(inside, axis=1).sum(axis=1).mean()
    return kept + Path(kept.points_ras[-1:] + max(length_mm, 0.01) * heading_ras, kept.depth_mm[-1:])
