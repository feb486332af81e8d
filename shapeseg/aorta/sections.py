"""Cuts across a vessel, as rays from a point of its centerline to its wall."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from shapeseg.aorta.end_sac import Neck
from shapeseg.aorta.lobes import is_figure_of_eight
from shapeseg.aorta.paths import Path
from shapeseg.aorta.vessels import Attachment, Branch, arc_lengths, callipers, ray_directions, unit
from shapeseg.aorta.wall import Wall

RAYS = 64
HARMONICS = 8
FORK_MM = 9.0
"""An iliac's line takes about this long to reach its own axis."""
BRANCH_WIDTH_MM, BRANCH_HEIGHT_MM = 17, 4.0
"""A bump that is narrower and higher than this is a side branch, not wall."""
LONGEST_SPLIT_MM = 15
WINDING = 2.0
"""Two points of a vessel lie on different turns if the way along it is this many times the straight one."""


@dataclass(frozen=True, eq=False)
class Tube:
    """What bounds one vessel."""

    wall: Wall
    forks_at_end: bool = False
    ends_with_label: bool = True
    """False for an aorta whose mask carries on into the iliacs."""
    parent: Branch | None = None
    twin: Path | None = None
    """The other iliac, which may touch this one."""
    shares_wall: bool = False
    """No label parts it from its twin."""
    attachments: tuple[Attachment, ...] = ()
    """What was taken out of the wall."""
    necks: tuple[Neck, ...] = ()
    """Those whose direction the sections keep to the mask's end."""

    @property
    def forks_at_start(self) -> bool:
        return self.parent is not None


@dataclass(frozen=True, eq=False)
class Cuts:
    frames_ras: np.ndarray
    radii_mm: np.ndarray
    at_edge: np.ndarray
    in_gap: np.ndarray
    partial: np.ndarray
    """True where the rays don't describe this vessel's wall, for the two reasons above or another."""


def cut(tube: Tube, points_ras: np.ndarray, normals_ras: np.ndarray, depth_mm: np.ndarray, rays: int) -> Cuts:
    # The direction that the vessel follows least gives in-plane axes that hardly turn from one section to the next.
    aside_ras = np.linalg.eigh(normals_ras.T @ normals_ras)[1][:, 0]
    second = unit(np.cross(normals_ras, aside_ras))
    frames_ras = np.stack([np.cross(second, normals_ras), second, normals_ras], axis=1)
    directions_ras = ray_directions(rays) @ frames_ras[:, :2]
    radii_mm, leaves_scan = tube.wall.cast(points_ras, directions_ras)
    shared = np.zeros(len(points_ras), bool)
    if tube.twin is not None:
        to_partition_mm, shared = _against_twin(points_ras, directions_ras, depth_mm, tube.twin)
        if tube.shares_wall:
            radii_mm = np.minimum(radii_mm, to_partition_mm)
    if tube.forks_at_start:
        radii_mm = np.minimum(radii_mm, _against_itself(points_ras, directions_ras, depth_mm))

    empty, at_edge = radii_mm.max(axis=1) == 0, leaves_scan.max(axis=1)
    partial = empty | at_edge
    distance_mm = arc_lengths(points_ras)
    spokes_ras = radii_mm[..., None] * directions_ras
    for forks, order in ((tube.forks_at_start, slice(None)), (tube.forks_at_end, slice(None, None, -1))):
        if forks:
            continue
        # The mask's end face is often oblique: wall that vanishes just beyond a section is that face.
        near = np.abs(distance_mm - distance_mm[order][0]) <= 2 * depth_mm[order][:10].max()
        outwards_ras = normals_ras[near, None] * (2.5 if order.step else -2.5)
        fades = ~tube.wall.inside(points_ras[near, None] + 0.8 * spokes_ras[near] + outwards_ras).all(axis=1)
        partial[near] |= np.logical_and.accumulate((fades | partial[near])[order])[order]
    if tube.parent is not None:
        # An iliac's first sections still reach into the aorta or the other iliac.
        below_mm = (points_ras[:, None] + spokes_ras - tube.parent.points_ras[-1]) @ tube.parent.frames_ras[-1, 2]
        shared |= (below_mm.min(axis=1) < 0) | (distance_mm < FORK_MM)
        partial |= np.logical_and.accumulate(shared & (distance_mm < 25))
    # The line may graze the crotch at the bifurcation, which is no gap.
    solid = ~empty & (distance_mm >= 1.5 * FORK_MM * tube.forks_at_start)
    in_gap = empty & np.logical_or.accumulate(solid) & np.logical_or.accumulate(solid[::-1])[::-1]
    return Cuts(frames_ras, radii_mm, at_edge, in_gap, partial)


def make_branch(tube: Tube, points_ras: np.ndarray, cuts: Cuts, slice_mm: float) -> Branch:
    """Takes side branches and the steps of the voxels out of cuts that are 1 mm apart."""
    partial = cuts.partial | ndimage.binary_dilation(cuts.in_gap, iterations=max(round(slice_mm), 3))
    radii_mm = cuts.radii_mm
    if not partial.all():
        nearest = ndimage.distance_transform_edt(partial, return_distances=False, return_indices=True)[0]
        radii_mm = smooth_wall(_without_side_branches(radii_mm[nearest]), slice_mm)
        # Blur draws a curved wall inwards, by half its variance along the wall times the curvature.
        along_wall_ras = np.roll(ray_directions(RAYS), RAYS // 4, axis=0) @ cuts.frames_ras[:, :2]
        variance_mm2 = ((along_wall_ras @ tube.wall.blur_ras) ** 2).sum(axis=2)
        radii_mm += variance_mm2 / (2 * np.maximum(radii_mm.mean(axis=1, keepdims=True), 3))
    if tube.forks_at_end:
        partial = partial | _two_lobed(radii_mm)
    elif cuts.at_edge[-1] and is_figure_of_eight(tube.wall.on_last_slice(points_ras[-1], RAYS)):
        partial = partial | _about_to_split(radii_mm, partial)
    radii_mm = tube.wall.over_pouches(points_ras, ray_directions(RAYS) @ cuts.frames_ras[:, :2], radii_mm)
    return Branch(points_ras, cuts.frames_ras, radii_mm, ~partial, cuts.at_edge, cuts.in_gap)


def axial_diameters(wall: Wall, aorta: Branch) -> np.ndarray:
    """The longest distance on the axial plane through each centre, where that plane cuts across the vessel."""
    steep = np.flatnonzero(aorta.whole & (np.abs(aorta.frames_ras[:, 2, 2]) > 0.3))
    flat = ray_directions(RAYS // 2)
    rays = aorta.points_ras[steep], np.tile(np.c_[flat, 0 * flat[:, 0]], (len(steep), 1, 1))
    radii_mm, leaves_scan = wall.cast(*rays)
    diameters_mm = np.full(len(aorta.whole), np.nan)
    if steep.size:
        radii_mm = wall.over_pouches(*rays, smooth_wall(_without_side_branches(radii_mm), 0.0))
        lengths_mm = np.linalg.norm(np.diff(callipers(radii_mm[..., None] * flat)[0], axis=1)[:, 0], axis=1)
        diameters_mm[steep] = np.where(leaves_scan.any(axis=1), np.nan, lengths_mm)
    return diameters_mm


def smooth_wall(radii_mm: np.ndarray, slice_mm: float) -> np.ndarray:
    spectrum = np.fft.rfft(radii_mm, axis=1)
    spectrum /= 1 + (np.arange(spectrum.shape[1]) / HARMONICS) ** 8
    radii_mm = np.fft.irfft(spectrum, radii_mm.shape[1], axis=1)
    # Adding back the smoothed residue keeps the height of a sac, which one blur would lower.
    sigma = float(np.clip(0.8 * slice_mm, 1.5, 3.0))
    once = ndimage.gaussian_filter1d(radii_mm, sigma, axis=0, mode="nearest")
    return np.maximum(once + ndimage.gaussian_filter1d(radii_mm - once, sigma, axis=0, mode="nearest"), 0)


def _without_side_branches(radii_mm: np.ndarray) -> np.ndarray:
    """Levels the spikes that are narrow both along and around the vessel, where rays ran into a branch."""
    around = radii_mm.shape[1] // 5 | 1
    along_mm = ndimage.grey_opening(radii_mm, (BRANCH_WIDTH_MM, 1), mode="nearest")
    around_mm = ndimage.grey_opening(radii_mm, (1, around), mode="wrap")
    # The tip of a long, lopsided sac is narrow too, but its sides don't run along the rays as a branch's do.
    rise_mm = radii_mm - ndimage.minimum_filter1d(radii_mm, 3, axis=1, mode="wrap")
    sheer = rise_mm > 2 * around_mm * 2 * np.pi / radii_mm.shape[1]
    spikes = sheer & (radii_mm - np.maximum(along_mm, around_mm) > BRANCH_HEIGHT_MM)
    # A branch flares where it leaves the wall.
    near = ndimage.maximum_filter(spikes, (BRANCH_WIDTH_MM, around), mode=("nearest", "wrap"))
    return np.where(near, along_mm, radii_mm)


def _against_twin(
    points_ras: np.ndarray, directions_ras: np.ndarray, depth_mm: np.ndarray, twin: Path
) -> tuple[np.ndarray, np.ndarray]:
    """How far each ray runs to the plane that parts this iliac from the other, and where the two overlap."""
    gaps_mm, nearest = KDTree(twin.points_ras).query(points_ras)
    towards = np.einsum("nmi,ni->nm", directions_ras, unit(twin.points_ras[nearest] - points_ras))
    share_mm = np.maximum(gaps_mm * depth_mm / (depth_mm + twin.depth_mm[nearest]), 1.1 * depth_mm)
    overlap = gaps_mm < np.median(depth_mm) + np.median(twin.depth_mm)
    return share_mm[:, None] / np.maximum(towards, 1e-6), overlap


def _against_itself(points_ras: np.ndarray, directions_ras: np.ndarray, depth_mm: np.ndarray) -> np.ndarray:
    """How far each ray runs to the plane that parts it from another turn of a winding vessel."""
    gaps_mm, distance_mm = cdist(points_ras, points_ras), arc_lengths(points_ras)
    gaps_mm[np.abs(distance_mm - distance_mm[:, None]) <= WINDING * gaps_mm] = np.inf
    nearest = gaps_mm.argmin(axis=1)
    towards = np.einsum("nmi,ni->nm", directions_ras, unit(points_ras[nearest] - points_ras))
    share_mm = gaps_mm.min(axis=1) * depth_mm / (depth_mm + depth_mm[nearest])
    return share_mm[:, None] / np.maximum(towards, 1e-6)


def _about_to_split(radii_mm: np.ndarray, partial: np.ndarray) -> np.ndarray:
    """The last sections before the scan ends on two vessels, as far as they are flatter than those above."""
    last = int(np.flatnonzero(~partial).max(initial=0))
    first = max(last - LONGEST_SPLIT_MM, 0)
    major_mm, minor_mm = (
        np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
        for ends in callipers(radii_mm[first : last + 1, :, None] * ray_directions(RAYS))
    )
    flatness = major_mm / np.maximum(minor_mm, 1)
    stretching = flatness > 1.05 * flatness.min()
    return np.arange(len(partial)) > last - np.logical_and.accumulate(stretching[::-1]).sum()


def _two_lobed(radii_mm: np.ndarray) -> np.ndarray:
    """The last sections of the aorta, which already widen into both iliacs."""
    widths_mm = radii_mm[:, : RAYS // 2] + radii_mm[:, RAYS // 2 :]
    flat = widths_mm.min(axis=1) < 0.72 * widths_mm.max(axis=1)
    last = np.arange(len(flat))[::-1]
    lobed = np.logical_and.accumulate((flat | (last < 2))[::-1])[::-1]
    # An aorta that is oval for longer than a fork lasts is just oval.
    return lobed if lobed.sum() <= 20 else last < 3
