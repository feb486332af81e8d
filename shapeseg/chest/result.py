"""What a fit gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeseg.chest.film import Film, Pose
from shapeseg.chest.measurements import ChestMeasurements, measure


@dataclass(frozen=True, eq=False)
class ChestResult:
    film: Film
    landmarks: np.ndarray
    """166 × 2: (x, y) in the stored film's pixels."""
    uncertainty_px: np.ndarray
    """166: how far each landmark is expected to lie from the true outline."""
    pose: Pose
    warnings: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()
    """The names of the structures that the warnings put in doubt."""

    @cached_property
    def measurements(self) -> ChestMeasurements:
        return measure(
            self.landmarks, self.pose, pixel_mm=self.film.pixel_mm, view=self.film.view, doubtful=self.doubtful
        )

    @property
    def cardiothoracic_ratio(self) -> float:
        return self.measurements.cardiothoracic_ratio
