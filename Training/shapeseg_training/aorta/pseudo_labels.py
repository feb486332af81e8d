"""Gaussian pseudo labels (Ma et al., Algorithm 1): a Gaussian on the ellipse that best fits each cross-section."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skimage.measure import find_contours

ON_OUTLINE = np.exp(-0.5)
MIN_FITTED_PIXELS = 6
# A crescent's best fit can be far larger than the crescent.
MAX_AXIS_OVER_MOMENTS = 2.0


class Ellipse(NamedTuple):
    centre_xy: np.ndarray
    semi_axes: np.ndarray
    angle_rad: float


def fit_ellipse(component: np.ndarray) -> Ellipse:
    """Halíř-Flusser on the outline, or the second moments of a component too small or thin for it."""
    pixels_xy = np.argwhere(component)[:, ::-1]
    variances, directions = np.linalg.eigh(np.cov(pixels_xy.T, bias=True) + np.eye(2) / 12)
    moments = Ellipse(pixels_xy.mean(axis=0), 2 * np.sqrt(variances), np.arctan2(directions[1, 0], directions[0, 0]))
    if len(pixels_xy) < MIN_FITTED_PIXELS or moments.semi_axes.min() < 1:
        return moments
    outline_xy = max(find_contours(np.pad(component, 1), 0.5), key=len)[:-1, ::-1] - 1
    centre_xy, axes, angle_deg = cv2.fitEllipseDirect(outline_xy.astype(np.float32))
    fit = Ellipse(np.array(centre_xy), np.array(axes) / 2, np.radians(angle_deg))
    return (
        fit
        if 0 < min(fit.semi_axes) <= max(fit.semi_axes) < MAX_AXIS_OVER_MOMENTS * max(moments.semi_axes)
        else moments
    )


def gaussian(ellipse: Ellipse, shape: tuple[int, ...], sigma_factor: float = 1.0) -> np.ndarray:
    """1 at the centre and, with a factor of 1, exp(-1/2) on the outline."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    x, y = x - ellipse.centre_xy[0], y - ellipse.centre_xy[1]
    cos, sin = np.cos(ellipse.angle_rad), np.sin(ellipse.angle_rad)
    along, across = sigma_factor * ellipse.semi_axes
    return np.exp(-(((x * cos + y * sin) / along) ** 2 + ((y * cos - x * sin) / across) ** 2) / 2)


def pseudo_labels(mask: np.ndarray, sigma_factor: float = 1.0) -> np.ndarray:
    """For a stack of slices: on each, the maximum over its connected components' Gaussians."""
    result = np.zeros(mask.shape, np.float32)
    for pseudo, strong in zip(result, mask, strict=True):
        components, _ = ndimage.label(strong)
        for index, box in enumerate(ndimage.find_objects(components), start=1):
            ellipse = fit_ellipse(components[box] == index)
            placed = ellipse._replace(centre_xy=ellipse.centre_xy + np.array([box[1].start, box[0].start]))
            np.maximum(pseudo, gaussian(placed, strong.shape, sigma_factor), out=pseudo)
    return result
