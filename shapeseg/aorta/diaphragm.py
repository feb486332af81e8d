"""Where the thoracic aorta ends and the abdominal one starts. Unless the networks say, landmarks stand in."""

import numpy as np
from scipy import ndimage

from shapeseg.aorta.doubts import ANEURYSM_MM
from shapeseg.aorta.labels import Anatomy
from shapeseg.aorta.vessels import Branch, Vessels, unit
from shapeseg.volume import Volume

# The usual straight distances from each landmark to the aortic hiatus.
ABOVE_BIFURCATION_MM, ABOVE_RENAL_MM = 160.0, 50.0
BELOW_LUNG_MM, BELOW_ARCH_MM, BELOW_ROOT_MM = 20.0, 180.0, 100.0
LUNG_HU = -400
SHORTEST_PART_MM = 20.0


def find_diaphragm(
    aorta: Branch, bifurcates: bool, root_ras: np.ndarray | None, scan: Volume | None, anatomy: Anatomy | None
) -> float | None:
    """How far along the aorta it lies, by the best landmark in view."""
    heights_mm = aorta.points_ras[:, 2]
    if anatomy and anatomy.abdomen_top_s_mm is not None:
        chest = heights_mm > anatomy.abdomen_top_s_mm
        # The root may lie lower than that, and the aorta only starts to descend at its highest point.
        if anatomy.root_ras is not None and root_ras is None:
            chest[: heights_mm.argmax() + 1] = True
    elif bifurcates:
        chest = np.linalg.norm(aorta.points_ras - aorta.points_ras[-1], axis=1) > ABOVE_BIFURCATION_MM
    elif scan is not None and (lung := _lowest_lung(aorta, scan)) is not None:
        chest = heights_mm > heights_mm[lung] - BELOW_LUNG_MM
    elif has_arch(aorta):
        chest = heights_mm > heights_mm.max() - BELOW_ARCH_MM
    elif root_ras is not None:
        chest = heights_mm > root_ras[2] - BELOW_ROOT_MM
    else:
        return None
    return float(aorta.distance_mm[chest].max(initial=0.0))


def abdomen_start(vessels: Vessels, renal_mm: float | None, confirmed: bool) -> tuple[float, bool]:
    """How far along the aorta the abdomen starts, and whether the renal level decided that."""
    aorta, start_mm = vessels.aorta, vessels.diaphragm_mm
    # A mere suggestion may lengthen the abdomen but never shorten it, which could hide a sac.
    by_renal = renal_mm is not None and (confirmed if start_mm is None else start_mm > renal_mm - 10)
    # No renal artery leaves the arch, or the aorta before it.
    if renal_mm is not None and has_arch(aorta):
        by_renal &= renal_mm - ABOVE_RENAL_MM > aorta.distance_mm[aorta.points_ras[:, 2].argmax()]
    if by_renal and renal_mm is not None:
        start_mm = renal_mm - ABOVE_RENAL_MM
    if not start_mm or (start_mm := _above_any_sac(aorta, start_mm)) < SHORTEST_PART_MM:
        return 0.0, False
    return (start_mm, bool(by_renal)) if start_mm < aorta.length_mm - SHORTEST_PART_MM else (aorta.length_mm, False)


def has_arch(aorta: Branch) -> bool:
    """It rises, turns back on itself, and descends."""
    apex_mm = aorta.distance_mm[aorta.points_ras[:, 2].argmax()]
    turn = unit(aorta.chord(0, apex_mm)) @ unit(aorta.chord(apex_mm + 40, aorta.length_mm))
    return bool(apex_mm > 25 and turn < -0.2)


def _lowest_lung(aorta: Branch, scan: Volume) -> int | None:
    """The last section with lung close behind it on the left, where there is no bowel, if tissue follows."""
    reach_mm = aorta.radii_mm.max(axis=1)[:, None, None] + np.tile([4, 9, 14], 2)[:, None]
    probes_ras = aorta.points_ras[:, None] + reach_mm * unit(np.array([[-1, -0.3, 0], [-0.7, -1, 0]])).repeat(3, axis=0)
    probes_kji = np.moveaxis(scan.to_ijk(probes_ras)[..., ::-1], -1, 0)
    air = ndimage.map_coordinates(scan.voxels, probes_kji, float, order=0).min(axis=1) < LUNG_HU
    lung = np.flatnonzero(ndimage.binary_opening(air, np.ones(15)))
    return int(lung[-1]) if lung.size and aorta.distance_mm[lung[-1]] < aorta.length_mm - 2 * SHORTEST_PART_MM else None


def _above_any_sac(aorta: Branch, start_mm: float) -> float:
    """An estimated level must not cut a sac in two, so a sac that reaches into the abdomen counts there whole."""
    above = np.flatnonzero(aorta.between(start_mm - 80, start_mm) & aorta.whole)
    if not above.size:
        return start_mm
    widths_mm = aorta.major_mm[above]
    if widths_mm[-1] < max(1.25 * widths_mm.min(), ANEURYSM_MM):
        return start_mm
    return float(aorta.distance_mm[above[widths_mm < 1.15 * widths_mm.min()][-1]])
