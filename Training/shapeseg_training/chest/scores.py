"""How good one film's outlines are. Every method is scored by these definitions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from shapeseg.chest import outlines
from shapeseg.chest.outlines import fill, nearest_on_outline
from shapeseg.chest.structures import STRUCTURES, Structure
from shapeseg_training.chest.dataset import Case
from shapeseg_training.chest.mask_fitting import mask_outline, resample
from shapeseg_training.metrics import dice

OUTLINE_SAMPLES = 600
Figures = dict[str, float]


def surface_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean distance from each closed outline to the other, evenly along it, averaged over the two directions."""
    means = [
        nearest_on_outline(resample(one, OUTLINE_SAMPLES).astype(np.float32), other.astype(np.float32))[2].mean()
        for one, other in ((first, second), (second, first))
    ]
    return float(np.mean(means))


def columns(rows: Iterable[Figures]) -> dict[str, list[float]]:
    found = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            found[name].append(value)
    return found


def means(rows: Iterable[Figures]) -> Figures:
    """Each figure's mean over the rows that have it."""
    return {name: float(np.mean(values)) for name, values in columns(rows).items()}


def split_outlines(landmarks: np.ndarray) -> dict[str, np.ndarray]:
    return {structure.name: landmarks[structure.span] for structure in STRUCTURES}


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What any method makes of a film, by structure. Those that it did not find are left out."""

    masks: dict[str, np.ndarray] = field(default_factory=dict)
    outlines_px: dict[str, np.ndarray] = field(default_factory=dict)
    landmarks_px: np.ndarray | None = None

    @staticmethod
    def from_landmarks(landmarks_px: np.ndarray, shape: tuple[int, ...]) -> "Segmentation":
        return Segmentation(outlines.masks(landmarks_px, shape), split_outlines(landmarks_px), landmarks_px)

    @staticmethod
    def from_masks(stack: np.ndarray) -> "Segmentation":
        """As with a label, the outline is the largest piece's. Stray pieces still count against Dice."""
        masks = {structure.name: mask for structure, mask in zip(STRUCTURES, stack, strict=True) if mask.any()}
        return Segmentation(masks, {name: mask_outline(mask, OUTLINE_SAMPLES) for name, mask in masks.items()})


class Reference:
    """A case's labels: the mask where there is one, and otherwise the landmarks' outline."""

    def __init__(self, case: Case) -> None:
        self.structures, self.landmarks_px = case.structures, case.landmarks_px()
        self._outlines, self._masks = split_outlines(case.given_px), dict(case.masks)
        for name in (structure.name for structure in self.structures):
            if name in case.masks:
                self._outlines[name] = mask_outline(case.masks[name], OUTLINE_SAMPLES)
            else:
                self._masks[name] = fill(self._outlines[name], case.film.pixels.shape)
        # Without a pixel size, distances stay in pixels.
        stated = case.number("pixel_mm_estimate")
        self.scale = stated or float(np.mean(case.film.pixel_mm or 1.0))
        self.unit = "mm" if stated or case.film.pixel_mm else "px"

    def score(self, found: list[Segmentation]) -> Figures:
        """Means over the structures, and over the fits if a method makes several."""
        return means(self._score(structure, one) for one in found for structure in self.structures)

    def landmark_distances(self, structure: Structure, landmarks_px: np.ndarray) -> np.ndarray:
        """From each of the structure's landmarks to its true outline."""
        return self.scale * nearest_on_outline(landmarks_px[structure.span], self._outlines[structure.name])[2]

    def _score(self, structure: Structure, found: Segmentation) -> Figures:
        """A structure that was not found has Dice 0 and no distance."""
        name, organ, unit = structure.name, structure.organ, self.unit
        if name not in found.masks:
            return {"dice": 0.0, f"{organ}_dice": 0.0, "missed": 1.0}
        overlap = dice(found.masks[name], self._masks[name])
        distance = self.scale * surface_distance(found.outlines_px[name], self._outlines[name])
        figures = {"dice": overlap, f"{organ}_dice": overlap, "missed": 0.0}
        figures |= {f"surface_{unit}": distance, f"{organ}_{unit}": distance}
        if found.landmarks_px is not None:
            misses = np.linalg.norm(found.landmarks_px - self.landmarks_px, axis=1)[structure.span]
            figures[f"landmark_{unit}"] = self.scale * misses.mean()
        return figures
