"""Moving a landmark's neighbours while it is dragged. This needs no network."""

from functools import cache

import numpy as np

from shapeseg.chest.film import Pose
from shapeseg.chest.shape_model import shape_model
from shapeseg.chest.structures import LANDMARK_COUNT

# In half chest widths. A fit's errors are far more local than the differences between people.
REACH = 0.2
# Lets a point move in a direction in which the SCR shapes happen not to vary.
ISOTROPIC_VARIANCE = 0.05**2


def drag(landmarks_px: np.ndarray, index: int, to_px: np.ndarray, pinned: np.ndarray, pose: Pose) -> np.ndarray:
    """The likeliest landmarks once number `index` is at `to_px` and the `pinned` ones (166 booleans) have not moved.

    Pass the landmarks as they were when the drag began, at every step.
    """
    held = np.array(pinned, bool)
    held[index] = True
    shifts = np.zeros((LANDMARK_COUNT, 2))
    shifts[index] = (np.asarray(to_px) - landmarks_px[index]) @ pose.axes.T
    rows = np.repeat(held, 2)
    covariance = _local_covariance()[:, rows]
    followed = covariance @ np.linalg.solve(covariance[rows], shifts[held].ravel())
    moved = np.where(held[:, None], landmarks_px, landmarks_px + followed.reshape(-1, 2) @ pose.axes)
    moved[index] = to_px
    return moved


@cache
def _local_covariance() -> np.ndarray:
    model = shape_model()
    covariance = model.covariance + ISOTROPIC_VARIANCE * np.eye(2)[None, :, None, :]
    return (covariance * model.nearness(REACH)[:, None, :, None]).reshape(2 * LANDMARK_COUNT, -1)
