"""The mean chest and its modes of variation, from the SCR database's outlines. It holds no one's own shape."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from shapeseg.chest.structures import LUNGS, OWNER

SHAPE_MODEL_PATH = Path(__file__).parents[1] / "weights" / "chest_shapes.npz"


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """In the frame in which the lungs span -1 to 1 along x and y."""

    mean: np.ndarray
    """166 × 2."""
    modes: np.ndarray
    """Modes × 166 × 2, each scaled to one standard deviation."""

    @property
    def covariance(self) -> np.ndarray:
        """166 × 2 × 166 × 2."""
        return np.tensordot(self.modes, self.modes, (0, 0))

    def nearness(self, reach: float) -> np.ndarray:
        """166 × 166: 1 from a landmark to itself, fading over `reach`, and 0 to another structure's."""
        distance = np.linalg.norm(self.mean[:, None] - self.mean, axis=2) * np.sqrt(3) / reach
        return (1 + distance) * np.exp(-distance) * (OWNER[:, None] == OWNER)


@cache
def shape_model() -> ShapeModel:
    with np.load(SHAPE_MODEL_PATH) as file:
        return ShapeModel(file["mean"].astype(float), file["modes"].astype(float))


def lung_box(landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and half the size of the box round both lungs, for one shape or a stack of them."""
    low, high = landmarks[..., LUNGS, :].min(axis=-2), landmarks[..., LUNGS, :].max(axis=-2)
    return (low + high) / 2, (high - low) / 2
