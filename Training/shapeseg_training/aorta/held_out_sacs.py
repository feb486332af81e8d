"""Sacs for evaluation only, grown by a recipe that shares no step with training's.

Every circle that touches the aorta's back wall at one point is inflated so that the area outside it is kept. Nothing
behind that point moves, the neighbours are squeezed flat against the wall, and the sac holds plain blood.
"""

import numpy as np
from scipy import ndimage

from shapeseg.aorta.labels import AORTA
from shapeseg.volume import Volume
from shapeseg_training.aorta.contrast import measure_noise

BEHIND_MM = 0.5


def grow_sac(scan: Volume, labels: Volume, diameter_mm: float) -> tuple[Volume, Volume]:
    """The scan and its labels, upright, with a sac that starts at the aorta's lowest slice."""
    scan, labels = scan.upright(), labels.upright()
    hu, marks = scan.voxels.astype(np.float32), labels.voxels.copy()
    pixel_mm, slice_mm = scan.spacing_mm[1::-1, None, None], scan.spacing_mm[2]
    aorta = marks == AORTA
    core = ndimage.binary_erosion(aorta, np.ones((1, 7, 7)))
    blood_hu, noise_hu = np.median(hu[core]), measure_noise(hu, core)

    slices = np.flatnonzero(aorta.any(axis=(1, 2)))
    length_mm = 30 + 1.2 * diameter_mm
    slices = slices[(slices - slices[0]) * slice_mm < length_mm]
    centres_mm = np.array([ndimage.center_of_mass(aorta[k]) for k in slices]) * pixel_mm.ravel()
    radii_mm = np.sqrt(aorta[slices].sum(axis=(1, 2)) * pixel_mm.prod() / np.pi)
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
        marks[k] = np.where(depth_mm > 0, AORTA, ndimage.map_coordinates(marks[k], source, order=0))
    return Volume(hu.round().astype(np.int16), scan.ijk_to_ras), Volume(marks, scan.ijk_to_ras)
