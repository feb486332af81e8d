"""Aneurysms and winding iliacs for evaluation only, made by recipes that share no step with training's.

For a sac, every circle that touches the artery's back wall at one point is inflated so that the area outside it is
kept. Nothing behind that point moves, the neighbours are squeezed flat against the wall, and the sac holds plain blood.
For a bend, a ball of tissue is twisted about an axis from back to front, and takes the real artery along.
"""

import numpy as np
from scipy import ndimage

from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.labels import AORTA, LEFT_EXTERNAL_ILIAC, LEFT_ILIAC, RIGHT_EXTERNAL_ILIAC, RIGHT_ILIAC
from shapeseg.tensors import to_array
from shapeseg.volume import Volume
from shapeseg_training.aorta.contrast import measure_noise
from shapeseg_training.aorta.dataset import resample_labels

BEHIND_MM = 0.5
TWIST_DEG, TWIST_REACH_MM, THICKEST_SLICE_MM = 70.0, 55.0, 3.1


def grow_sac(scan: Volume, labels: Volume, diameter_mm: float) -> tuple[Volume, Volume]:
    """The scan and its labels, upright, with a sac that starts at the aorta's lowest slice."""
    scan, labels = scan.upright(), labels.upright()
    return _inflated(scan, labels, (AORTA,), diameter_mm, 30 + 1.2 * diameter_mm)


def grow_iliac(scan: Volume, labels: Volume, diameter_mm: float) -> tuple[Volume, Volume]:
    """The scan and its labels, upright, with an aneurysm at the start of the right iliac."""
    scan, labels = scan.upright(), labels.upright()
    length_mm = 20 + 1.2 * diameter_mm
    top = np.flatnonzero((labels.voxels == RIGHT_ILIAC).any(axis=(1, 2)))[-1]
    first = max(0, top - round(length_mm / scan.spacing_mm[2]))
    return _inflated(scan, labels, (RIGHT_ILIAC, RIGHT_EXTERNAL_ILIAC), diameter_mm, length_mm, first)


def wind_iliac(scan: Volume, labels: Volume) -> tuple[Volume, Volume]:
    """The scan and its labels, upright, with a left iliac that runs in the slice plane."""
    scan, labels = scan.upright(), labels.upright()
    # An artery that lies flat would fall between thick slices, so those are divided first.
    # Halfway between two slices only what both labels share would be left, hence thirds.
    parts = 3 if scan.spacing_mm[2] > THICKEST_SLICE_MM else 1
    count = (len(scan.voxels) - 1) * parts + 1
    grid = Grid((count, *scan.voxels.shape[1:]), scan.ijk_to_ras / [1, 1, parts, 1])
    scan = Volume(to_array(resample(scan, grid).round()).astype(np.int16), grid.ijk_to_ras)
    labels = Volume(resample_labels(labels, grid), grid.ijk_to_ras)
    left_kji = np.argwhere(np.isin(labels.voxels, (LEFT_ILIAC, LEFT_EXTERNAL_ILIAC)))
    level = max(left_kji[:, 0].min(), left_kji[:, 0].max() - round(0.9 * TWIST_REACH_MM / scan.spacing_mm[2]))
    return _twisted(scan, labels, left_kji[left_kji[:, 0] == level].mean(axis=0))


def _twisted(scan: Volume, labels: Volume, centre_kji: np.ndarray) -> tuple[Volume, Volume]:
    spacing_mm = scan.spacing_mm[::-1]
    reach = TWIST_REACH_MM / spacing_mm
    box = tuple(map(slice, (centre_kji - reach).astype(int).clip(0), (centre_kji + reach).astype(int) + 1))
    offset_kji = centre_kji - [side.start for side in box]
    z, y, x = np.moveaxis((np.moveaxis(np.indices(scan.voxels[box].shape), 0, -1) - offset_kji) * spacing_mm, -1, 0)
    angle = np.radians(TWIST_DEG) * np.cos(np.pi / 2 * np.minimum(1, np.sqrt(x**2 + y**2 + z**2) / TWIST_REACH_MM)) ** 2
    turned_mm = np.stack([z * np.cos(angle) + x * np.sin(angle), y, x * np.cos(angle) - z * np.sin(angle)], axis=-1)
    source = np.moveaxis(turned_mm / spacing_mm + offset_kji, -1, 0)
    hu, marks = scan.voxels.copy(), labels.voxels.copy()
    hu[box] = ndimage.map_coordinates(hu[box], source, order=3, mode="nearest")
    shares = np.array(
        [ndimage.map_coordinates(1.0 * (marks[box] == n), source, order=1, mode="nearest") for n in range(6)]
    )
    marks[box] = np.where(shares[0] < 0.5, 1 + shares[1:].argmax(axis=0), 0)
    return Volume(hu, scan.ijk_to_ras), Volume(marks, scan.ijk_to_ras)


def _inflated(
    scan: Volume, labels: Volume, parts: tuple[int, ...], diameter_mm: float, length_mm: float, first_slice: int = 0
) -> tuple[Volume, Volume]:
    """The sac starts at the artery's lowest slice from `first_slice` on."""
    hu, marks = scan.voxels.astype(np.float32), labels.voxels.copy()
    pixel_mm, slice_mm = scan.spacing_mm[1::-1, None, None], scan.spacing_mm[2]
    artery = np.isin(marks, parts)
    core = ndimage.binary_erosion(marks == AORTA, np.ones((1, 7, 7)))
    blood_hu, noise_hu = np.median(hu[core]), measure_noise(hu, core)

    slices = first_slice + np.flatnonzero(artery[first_slice:].any(axis=(1, 2)))
    slices = slices[(slices - slices[0]) * slice_mm < length_mm]
    centres_mm = np.array([ndimage.center_of_mass(artery[k]) for k in slices]) * pixel_mm.ravel()
    radii_mm = np.sqrt(artery[slices].sum(axis=(1, 2)) * pixel_mm.prod() / np.pi)
    centres_mm, radii_mm = (
        ndimage.gaussian_filter1d(v, 8 / slice_mm, axis=0, mode="nearest") for v in (centres_mm, radii_mm)
    )
    profile = np.sin(np.pi * (slices - slices[0]) * slice_mm / length_mm) ** 1.5

    rng = np.random.default_rng(0)
    at_mm = np.indices(hu.shape[1:]) * pixel_mm
    for k, centre_mm, native_mm, share in zip(slices, centres_mm, radii_mm, profile / profile.max(), strict=True):
        radius_mm = native_mm + share * (diameter_mm / 2 - native_mm)
        back_mm = (centre_mm - [native_mm + BEHIND_MM, 0])[:, None, None]
        ray_mm = at_mm - back_mm
        circle_mm = (ray_mm**2).sum(axis=0) / (2 * np.maximum(ray_mm[0], 1e-6)) + 1e-6
        kept_mm = np.sqrt(np.maximum(circle_mm**2 - radius_mm**2, 0) + native_mm**2)
        source = (back_mm + ray_mm * np.minimum(1, kept_mm / circle_mm)) / pixel_mm
        depth_mm = radius_mm - np.hypot(ray_mm[0] - radius_mm, ray_mm[1])
        inside = np.clip(0.5 + depth_mm / pixel_mm.mean(), 0, 1)
        noise = ndimage.gaussian_filter(rng.normal(size=inside.shape), 0.7)
        # The warp smooths the scan's own noise, so what is lost is put back.
        fresh = np.maximum(inside, 0.75 * np.sqrt(1 - np.minimum(1, kept_mm / circle_mm)))
        warped = ndimage.map_coordinates(hu[k], source, order=1, mode="nearest")
        hu[k] = warped + inside * (blood_hu - warped) + fresh * noise * (noise_hu / noise.std())
        part = np.bincount(marks[k][artery[k]]).argmax()
        marks[k] = np.where(depth_mm > 0, part, ndimage.map_coordinates(marks[k], source, order=0))
    return Volume(hu.round().astype(np.int16), scan.ijk_to_ras), Volume(marks, scan.ijk_to_ras)
