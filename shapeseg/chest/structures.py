"""The five outlines and their 166 landmarks, in the order of the SCR database. Sides are the patient's."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Structure:
    name: str
    span: slice
    """Its rows among the 166 landmarks."""
    colour: tuple[int, int, int]
    snomed: tuple[str, str]
    """Code and meaning."""
    side: tuple[str, str] | None = None

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def organ(self) -> str:
        return self.snomed[1].lower()

    @property
    def count(self) -> int:
        return self.span.stop - self.span.start


_LUNG, _CLAVICLE = ("39607008", "Lung"), ("51299004", "Clavicle")
_RIGHT, _LEFT = ("24028007", "Right"), ("7771000", "Left")

# Slicer's anatomical colours are all beige, and vanish on a film.
STRUCTURES = (
    RIGHT_LUNG := Structure("right_lung", slice(0, 44), (86, 180, 233), _LUNG, _RIGHT),
    LEFT_LUNG := Structure("left_lung", slice(44, 94), (0, 190, 140), _LUNG, _LEFT),
    HEART := Structure("heart", slice(94, 120), (235, 95, 70), ("80891009", "Heart")),
    RIGHT_CLAVICLE := Structure("right_clavicle", slice(120, 143), (240, 215, 66), _CLAVICLE, _RIGHT),
    LEFT_CLAVICLE := Structure("left_clavicle", slice(143, 166), (214, 131, 200), _CLAVICLE, _LEFT),
)
LANDMARK_COUNT = 166
LUNGS = slice(RIGHT_LUNG.span.start, LEFT_LUNG.span.stop)

# For each landmark: the index of its structure, and the landmark that follows it round that closed outline.
OWNER = np.repeat(np.arange(len(STRUCTURES)), [structure.count for structure in STRUCTURES])
NEXT = np.concatenate([np.roll(np.arange(LANDMARK_COUNT)[structure.span], -1) for structure in STRUCTURES])
