"""When a fit is refused, and when it comes with a warning."""

import numpy as np

from shapeseg.chest.outlines import fill
from shapeseg.chest.shape_model import lung_box
from shapeseg.chest.structures import HEART, LEFT_LUNG, RIGHT_LUNG, STRUCTURES, Structure
from shapeseg.chest.survey import Findings
from shapeseg.errors import ShapeSegError

MIN_CHEST_PROBABILITY = 0.5
SURE_CHEST_PROBABILITY = 0.9
MIN_MIRRORED_PROBABILITY = 0.9
MAYBE_MIRRORED_PROBABILITY = 0.5
# Expected errors, as shares of the chest's width: the mean over one structure.
DOUBTFUL_ERROR = {"lung": 0.02, "heart": 0.02, "clavicle": 0.007}
# The share of the heart that a lung's outline may cover.
MAX_OVERLAP = 0.1
# How far an outline may run past the picture's edge, as a share of the chest's width.
MAX_OVERHANG = 0.01

MIRRORED = (
    "The heart lies on the picture's left, so the film was read as mirrored; "
    "if the patient has situs inversus, left and right are swapped."
)


def check_chest(probability: float) -> None:
    if not probability >= MIN_CHEST_PROBABILITY:
        raise ShapeSegError(
            "The image does not look like a frontal chest radiograph; "
            "lateral views and other parts of the body can't be outlined."
        )


def _covers_heart(lung: Structure, landmarks: np.ndarray) -> bool:
    """For landmarks on the working image."""
    inside, heart = (fill((landmarks[part.span] + 1) * 64, (128, 128)) for part in (lung, HEART))
    return bool((inside & heart).sum() > MAX_OVERLAP * heart.sum())


def warnings_for(landmarks: np.ndarray, errors: np.ndarray, findings: Findings) -> list[str]:
    """From upright landmarks on the working image, which spans -1 to 1, and their errors along x and y."""
    half = lung_box(landmarks)[1]
    shares = (errors / (2 * half)).mean(axis=1)
    overhang = ((np.abs(landmarks) - 1) / (2 * half)).max(axis=1)
    doubtful = [part.title for part in STRUCTURES if shares[part.span].mean() > DOUBTFUL_ERROR[part.organ]]
    cut = [part.title for part in STRUCTURES if overhang[part.span].max() > MAX_OVERHANG]
    warnings = []
    if findings.mirrored_probability > MIN_MIRRORED_PROBABILITY:
        warnings.append(MIRRORED)
    elif findings.mirrored_probability > MAYBE_MIRRORED_PROBABILITY:
        warnings.append("The film may be mirrored, but was not read so; check the heart's outline and the sides.")
    if findings.chest_probability < SURE_CHEST_PROBABILITY:
        warnings.append("This is not a typical frontal chest radiograph; check every outline.")
    if doubtful:
        warnings.append(f"Hard to see on this film, so check before using the numbers: {', '.join(doubtful).lower()}.")
    if any(_covers_heart(lung, landmarks) for lung in (RIGHT_LUNG, LEFT_LUNG)):
        warnings.append("A lung's outline runs over the heart, so one of them is wrong.")
    if cut:
        warnings.append(f"Cut by the film's edge, and guessed beyond it: {', '.join(cut).lower()}.")
    return warnings
