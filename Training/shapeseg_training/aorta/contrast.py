"""Taking the contrast out of a scan: blood, organs and muscle go to their unenhanced values, and bone stays."""

import cv2
import numpy as np
from scipy import ndimage

UNENHANCED_HU = 42.0
KNEE_HU = 15.0  # nothing darker than this has taken up contrast
ENHANCED_AORTA_HU = 70.0
DENSE_HU = 262.0
DISCS = {radius: cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2) for radius in (1, 2, 7)}


def denoise(hu: np.ndarray, noise_hu: float) -> np.ndarray:
    """Edge-preserving and in plane, so that a warp stretches anatomy and no noise."""
    return np.stack([cv2.bilateralFilter(plane.astype(np.float32), 5, 3 * noise_hu, 1.5) for plane in hu])


def measure_noise(hu: np.ndarray, inside: np.ndarray) -> float:
    """The standard deviation, from the median difference between pixels three apart."""
    steps = np.abs(hu[..., 3:] - hu[..., :-3])[inside[..., 3:] & inside[..., :-3]]
    return float(np.clip(np.median(steps) * 1.05, 5, 30)) if steps.size else 10.0


def find_spine(smooth_hu: np.ndarray, outside_mm: np.ndarray, axis_xy: np.ndarray) -> np.ndarray:
    """Vertebrae and the bones that they touch. `axis_xy` is the aorta's centre on each slice, in pixels.

    In this window marrow is as bright as enhanced blood, so bone is known by its dense shell and its place.
    """
    y, x = np.ogrid[: smooth_hu.shape[1], : smooth_hu.shape[2]]
    spine = np.zeros(smooth_hu.shape, bool)
    for k, (plane, (axis_x, axis_y)) in enumerate(zip(smooth_hu, axis_xy, strict=True)):
        behind = (y < axis_y + 8) & (np.abs(x - axis_x - 8) < 45) & (outside_mm[k] > 1)
        shell = cv2.morphologyEx(((plane > DENSE_HU - 40) & behind).astype(np.uint8), cv2.MORPH_CLOSE, DISCS[7])
        bright = cv2.morphologyEx(((plane > 105) & behind).astype(np.uint8), cv2.MORPH_OPEN, DISCS[2])
        pieces, _ = ndimage.label(bright + shell)
        dense = np.bincount(pieces[(plane > DENSE_HU - 40) & behind], minlength=pieces.max() + 1)
        is_bone = dense > np.maximum(25, 0.08 * np.bincount(pieces.ravel()))
        # Bright kidneys and veins lie beside the aorta, not behind it.
        is_bone &= np.bincount(pieces[(y < axis_y - 12) & (np.abs(x - axis_x - 6) < 14)], minlength=len(is_bone)) > 0
        is_bone[0] = False
        spine[k] = ndimage.binary_fill_holes(is_bone[pieces])
    return spine


def take_out(smooth_hu: np.ndarray, spine: np.ndarray, outside_mm: np.ndarray, aorta_hu: float) -> np.ndarray:
    """The scan as it would be without contrast. Calcium that outshines the blood is kept."""
    if aorta_hu < ENHANCED_AORTA_HU:
        return smooth_hu
    span = UNENHANCED_HU - KNEE_HU
    plain = np.where(smooth_hu > KNEE_HU, KNEE_HU + span * np.tanh((smooth_hu - KNEE_HU) / (1.6 * span)), smooth_hu)
    dense = smooth_hu > DENSE_HU if aorta_hu < DENSE_HU - 70 else (smooth_hu > DENSE_HU + 12) & (outside_mm > 20)
    keep = np.stack(
        [cv2.blur(cv2.dilate(plane, DISCS[1]).astype(np.float32), (2, 2)) for plane in (spine | dense).view(np.uint8)]
    )
    return plain + keep * (smooth_hu - plain)
