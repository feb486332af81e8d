"""The rough axis of each labelled iliac, from which augmentation makes other courses."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from shapeseg.aorta.labels import EXTERNAL_ILIAC_OF, RIGHT_ILIAC
from shapeseg.aorta.vessels import arc_lengths

STEP_MM = 1.0


@dataclass(frozen=True, eq=False)
class IliacCourse:
    side: int
    """1 for the right and -1 for the left."""
    centres_mm: np.ndarray
    """n × 3, STEP_MM apart, from the end of the aorta."""
    radii_mm: np.ndarray
    common_mm: float
    """How far along it the common iliac ends."""


def trace_iliacs(labels: np.ndarray, slice_mm: float, bifurcation_mm: np.ndarray) -> tuple[IliacCourse, ...]:
    """Through the deepest point of each slice, which serves for the fairly straight arteries of most scans."""
    courses = []
    for common, external in EXTERNAL_ILIAC_OF.items():
        artery = np.isin(labels, (common, external))
        slices = [k for k in np.flatnonzero(artery.any(axis=(1, 2)))[::-1] if k * slice_mm < bifurcation_mm[2]]
        if len(slices) < 2:
            continue
        rows = []
        for k in slices:
            depth_mm = cv2.distanceTransform(artery[k].view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
            y, x = np.argwhere(depth_mm > depth_mm.max() - 0.8).mean(axis=0)
            rows.append((x, y, k * slice_mm, depth_mm.max(), (labels[k] == common).any()))
        table = np.array([(*bifurcation_mm, rows[0][3], 1), *rows], float)
        along_mm = arc_lengths(table[:, :3])
        even = [np.interp(np.arange(0, along_mm[-1], STEP_MM), along_mm, column) for column in table.T[:4]]
        smooth = ndimage.gaussian_filter1d(np.array(even).T, 3 / STEP_MM, axis=0, mode="nearest")
        common_mm = float(along_mm[table[:, 4] > 0].max())
        courses.append(IliacCourse(1 if common == RIGHT_ILIAC else -1, smooth[:, :3], smooth[:, 3], common_mm))
    return tuple(courses)
