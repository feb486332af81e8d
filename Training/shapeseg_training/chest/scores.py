"""How good one film's landmarks are. Every method is scored by these definitions."""

import numpy as np

from shapeseg.chest.outlines import fill, nearest_on_outline
from shapeseg.chest.structures import STRUCTURES, Structure
from shapeseg.io.landmark_table import to_number
from shapeseg_training.chest.dataset import Case
from shapeseg_training.chest.mask_fitting import mask_outline, resample
from shapeseg_training.metrics import dice

OUTLINE_SAMPLES = 600


def surface_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean distance from each closed outline to the other, evenly along it, averaged over the two directions."""
    pairs = (first, second), (second, first)
    return float(np.mean([nearest_on_outline(resample(one, OUTLINE_SAMPLES), other)[2] for one, other in pairs]))


class Reference:
    """A case's labels: the mask where there is one, and otherwise the landmarks' outline."""

    def __init__(self, case: Case) -> None:
        self.outlines: dict[str, np.ndarray] = {}
        self._masks = dict(case.masks)
        for structure in STRUCTURES:
            given = case.given_px[structure.span]
            if structure.name in case.masks:
                self.outlines[structure.name] = mask_outline(case.masks[structure.name], OUTLINE_SAMPLES)
            elif not np.isnan(given).any():
                self.outlines[structure.name] = given
                self._masks[structure.name] = fill(given, case.film.pixels.shape)
        self.structures = [structure for structure in STRUCTURES if structure.name in self.outlines]
        # Without a pixel size, distances stay in pixels.
        stated = case.facts.get("pixel_mm_estimate")
        self.scale = to_number(stated) if stated else float(np.mean(case.film.pixel_mm or 1.0))
        self.unit = "mm" if stated or case.film.pixel_mm else "px"

    def dice(self, structure: Structure, landmarks_px: np.ndarray) -> float:
        mask = self._masks[structure.name]
        return dice(fill(landmarks_px[structure.span], mask.shape), mask)

    def mean_dice(self, landmarks_px: np.ndarray) -> float:
        return float(np.mean([self.dice(structure, landmarks_px) for structure in self.structures]))

    def distance(self, structure: Structure, landmarks_px: np.ndarray) -> float:
        return self.scale * surface_distance(landmarks_px[structure.span], self.outlines[structure.name])

    def landmark_distances(self, structure: Structure, landmarks_px: np.ndarray) -> np.ndarray:
        """From each of the structure's landmarks to its true outline."""
        return self.scale * nearest_on_outline(landmarks_px[structure.span], self.outlines[structure.name])[2]
