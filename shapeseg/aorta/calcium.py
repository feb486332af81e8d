"""Wall calcium on a scan without contrast."""

from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from shapeseg.aorta.labels import AORTA
from shapeseg.aorta.unsure import PART_NAMES, Unsure, part_reason
from shapeseg.aorta.vessels import Branch, Calcium, Vessels
from shapeseg.aorta.wall import values_at
from shapeseg.volume import Volume

CALCIUM_HU, METAL_HU = 130, 2000
ENHANCED_HU = 75
RIM_MM = 2.0
"""Calcium blooms past the outer wall by about this much."""
BONE_MARGIN_MM = 3.0
IN_PLANE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


def find_calcium(scan: Volume, labels: Volume, vessels: Vessels) -> Calcium | str:
    """The calcium of the aorta and the common iliacs, counted on the scan's own grid, or the reason why it can't be."""
    unsure = Unsure(vessels)
    if AORTA in unsure.labels:
        return part_reason(AORTA)
    scan = _around(scan.upright(), labels)
    aorta = vessels.aorta
    core_ras = (aorta.points_ras[:, None] + aorta.contours_ras[:, ::4]).reshape(-1, 3) / 2
    blood = ndimage.map_coordinates(scan.voxels, scan.to_ijk(core_ras).T[::-1], float, order=0, cval=np.nan)
    if np.isnan(blood).mean() > 0.2:
        return "The scan doesn't cover the mask."
    low_hu, blood_hu, high_hu = np.nanpercentile(blood, [16, 50, 84])
    noise_hu = (high_hu - low_hu) / 2
    if blood_hu > ENHANCED_HU:
        return f"The blood is enhanced ({blood_hu:.0f} HU), which hides calcium."
    doubts = []
    if blood_hu + 3 * noise_hu > CALCIUM_HU:
        doubts.append(f"Noise of {noise_hu:.0f} HU may pass for calcium.")

    pixel_mm2 = float(scan.spacing_mm[:2].prod())
    bright = scan.voxels >= CALCIUM_HU
    clipped = _is_clipped(scan.voxels[bright])
    bright &= _near_wall(labels, scan)
    foci = ndimage.label(bright, IN_PLANE)[0][bright]
    values_hu = scan.voxels[bright]
    points_ras = scan.to_ras(np.transpose(np.unravel_index(np.flatnonzero(bright), bright.shape)[::-1]))
    places = {branch: _place(branch, points_ras) for branch in vessels.branches.values()}
    outside_mm = np.min([place[0] for place in places.values()], axis=0)
    counted = outside_mm <= RIM_MM

    # A focus that spreads beyond the rim is a vertebra. Only what stands well clear of it is calcium.
    bone = (np.bincount(foci, ~counted) * pixel_mm2 > 15)[foci]
    if (beside := bone & ~counted & (outside_mm < RIM_MM + BONE_MARGIN_MM)).any():
        counted[bone & counted] = KDTree(points_ras[beside]).query(points_ras[bone & counted])[0] > BONE_MARGIN_MM
    tangled = [side for side, iliac in vessels.iliacs.items() if iliac.followed_mm < iliac.common.length_mm]
    withheld = [side for side in vessels.iliacs if side in (*unsure.labels, *tangled)]
    commons = [iliac.common for side, iliac in vessels.iliacs.items() if side not in withheld]
    counted &= np.any(
        [places[branch][0] <= RIM_MM for branch in (aorta, vessels.ascending, *commons) if branch], axis=0
    )
    left_out = [PART_NAMES[side] for side in withheld]
    for place in unsure.places:
        counted &= ~place.holds(points_ras)
        left_out.append(f"the wall near S = {place.center_ras[2]:z.0f} mm")
    peaks_hu = np.zeros(foci.max(initial=0) + 1)
    np.maximum.at(peaks_hu, foci[counted], values_hu[counted])
    if (metal := peaks_hu[foci] > METAL_HU)[counted].any():
        doubts.append("Metal was left out, but its streaks may pass for calcium.")
    counted &= ~metal & (np.bincount(foci, counted)[foci] * pixel_mm2 >= 1 - 1e-6)

    slice_mm = scan.voxel_mm3 / pixel_mm2
    agatston = float(np.clip(peaks_hu[foci[counted]] // 100, 1, 4).sum() * pixel_mm2 * slice_mm / 3)
    calcified = np.zeros(aorta.radii_mm.shape, bool)
    to_wall_mm, sections, rays = places[aorta]
    on_wall = counted & (to_wall_mm <= RIM_MM) & (to_wall_mm > -5)
    calcified[sections[on_wall], rays[on_wall]] = True
    calcified = ndimage.maximum_filter(calcified, (int(slice_mm) | 1, 1))
    calcified = ndimage.grey_closing(calcified, (1, 3), mode="wrap")
    volume_mm3 = float(counted.sum() * scan.voxel_mm3)
    return Calcium(
        volume_mm3, None if clipped else agatston, slice_mm, calcified, tuple(doubts), tuple(dict.fromkeys(left_out))
    )


def _around(scan: Volume, region: Volume) -> Volume:
    corners_ijk = scan.to_ijk(region.to_ras(list(product(*((0, size) for size in region.voxels.shape[::-1])))))
    margin = 8 / scan.spacing_mm
    last = np.array(scan.voxels.shape[::-1]) - 1
    low, high = (corners_ijk.min(axis=0) - margin).clip(0, last), (corners_ijk.max(axis=0) + margin).clip(0, last)
    box = scan.crop(tuple(slice(int(a), int(b) + 1) for a, b in zip(low[::-1], high[::-1], strict=True)))
    return Volume(np.ascontiguousarray(box.voxels), box.ijk_to_ras)


def _near_wall(labels: Volume, scan: Volume) -> np.ndarray:
    """Roughly the vessels and 8 mm around them, which spares placing the whole spine."""
    steps = np.maximum(np.round(3 / scan.spacing_mm[::-1]), 1).astype(int)
    blocks = np.moveaxis(np.indices(-(-np.array(scan.voxels.shape) // steps)), 0, -1) * steps + steps // 2
    near = values_at(labels, scan.to_ras(blocks[..., ::-1])) > 0
    near = ndimage.maximum_filter(near, 2 * np.ceil(8 / (steps * scan.spacing_mm[::-1])).astype(int) + 1)
    for axis in (2, 1, 0):
        near = near.take(np.arange(scan.voxels.shape[axis]) // steps[axis], axis)
    return near


def _is_clipped(bright_hu: np.ndarray) -> bool:
    """Bone that piles up at one value under the score's top weight was clipped, and so was the calcium."""
    if not bright_hu.size or not bright_hu.min() < bright_hu.max() < 400:
        return False
    return bool(np.mean(bright_hu == bright_hu.max()) > 0.02)


def _place(branch: Branch, points_ras: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point: how far outside the wall it lies (infinite if far), and its nearest section and ray."""
    reach_mm = branch.radii_mm.max() + RIM_MM + BONE_MARGIN_MM
    gaps_mm, sections = KDTree(branch.points_ras).query(points_ras, distance_upper_bound=reach_mm)
    near = np.isfinite(gaps_mm)
    rays, outside_mm = np.zeros(len(near), int), np.full(len(near), np.inf)
    rays[near], outside_mm[near] = branch.against_wall(points_ras[near], sections[near])
    return outside_mm, sections, rays
