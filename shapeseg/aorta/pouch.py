"""A saccular aneurysm's far wall, which a ray from the centerline may reach only after leaving the vessel."""

import numpy as np
from scipy import ndimage

from shapeseg.volume import Volume

STEP_MM = 1.0
SMOOTHING = 0.22
"""In radii. It takes out the steps of the voxels, as smoothing the sections does for the rest of the wall."""


class Pouch:
    def __init__(self, field: Volume, blur_ras: np.ndarray) -> None:
        """The field is positive in the pouch alone, and was blurred by the columns of `blur_ras`."""
        body_ras = field.to_ras(np.argwhere(field.voxels > 0)[:, ::-1])
        self._middle_ras = body_ras.mean(axis=0)
        distances_mm = np.linalg.norm(body_ras - self._middle_ras, axis=1)
        self._size_mm = distances_mm.max() + 2 * STEP_MM
        radius_mm = 4 / 3 * distances_mm.mean()
        sigma_mm = SMOOTHING * radius_mm
        self._field = Volume(ndimage.gaussian_filter(field.voxels, sigma_mm / field.spacing_mm[::-1]), field.ijk_to_ras)
        # Blur draws a ball's wall inwards by its variance over the radius.
        self._shrunk_mm = ((blur_ras**2).sum() / 3 + sigma_mm**2) / radius_mm

    def lengthened(self, origins_ras: np.ndarray, directions_ras: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
        """The radii of n × m rays from n origins, where those that cross the pouch end at its far wall."""
        offsets_ras = self._middle_ras - origins_ras
        ahead_mm = np.einsum("nmi,ni->nm", directions_ras, offsets_ras)
        aimed = (offsets_ras**2).sum(axis=1)[:, None] - ahead_mm**2 < self._size_mm**2
        # A ray from a far stretch of a winding vessel may point at it too.
        rows, rays = np.nonzero(aimed & (ahead_mm > 0) & (ahead_mm - self._size_mm < radii_mm))
        reach_mm = ahead_mm[rows, rays, None] + np.arange(self._size_mm, -self._size_mm, -STEP_MM)
        probes_ras = origins_ras[rows, None] + reach_mm[..., None] * directions_ras[rows, rays, None]
        probes_kji = np.moveaxis(self._field.to_ijk(probes_ras)[..., ::-1], -1, 0)
        values = ndimage.map_coordinates(self._field.voxels, probes_kji, order=1, cval=-1)
        first = (values > 0).argmax(axis=1)
        hit = np.flatnonzero(first)
        inner, outer = values[hit, first[hit]], values[hit, first[hit] - 1]
        far_mm = np.zeros_like(radii_mm)
        far_mm[rows[hit], rays[hit]] = reach_mm[hit, first[hit]] + STEP_MM * inner / (inner - outer) + self._shrunk_mm
        return np.maximum(radii_mm, far_mm)
