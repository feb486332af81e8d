"""When a fit is refused, and when it comes with a warning."""

from collections.abc import Sequence
from typing import NamedTuple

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
# Over the lungs and the heart. Real films stay under 0.02, and under 0.035 with half their side blanked.
LOST_ERROR = 0.04
# The share of the heart that a lung's outline may cover.
MAX_OVERLAP = 0.1
# How far an outline may run past the picture's edge, as a share of the chest's width.
MAX_OVERHANG = 0.01
# A line is unexposed if its 64 samples, but for a few on a label, span no more than this share of all greys.
FLAT_GREYS, LABEL_SAMPLES = 0.02, 5

MIRRORED = (
    "The heart lies on the picture's left, so the film was read as mirrored; "
    "if the patient has situs inversus, left and right are swapped."
)
NOT_A_CHEST = (
    "The image does not look like a frontal chest radiograph; "
    "lateral views and other parts of the body can't be outlined."
)


class Doubts(NamedTuple):
    warnings: tuple[str, ...]
    structures: tuple[str, ...]
    """The names of those that the warnings put in doubt."""


def check_chest(probability: float) -> None:
    if not probability >= MIN_CHEST_PROBABILITY:
        raise ShapeSegError(NOT_A_CHEST)


def check_outlines(landmarks: np.ndarray, errors: np.ndarray) -> None:
    """The survey takes some patterns, such as a chessboard, for a chest, but the network then finds no outline."""
    if _error_shares(landmarks, errors)[: HEART.span.stop].mean() > LOST_ERROR:
        raise ShapeSegError(NOT_A_CHEST)


def _error_shares(landmarks: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return (errors / (2 * lung_box(landmarks)[1])).mean(axis=1)


def _covers_heart(lung: Structure, landmarks: np.ndarray) -> bool:
    """For landmarks on the working image."""
    inside, heart = (fill((landmarks[part.span] + 1) * 64, (128, 128)) for part in (lung, HEART))
    return bool((inside & heart).sum() > MAX_OVERLAP * heart.sum())


def _exposed_box(upright: np.ndarray) -> np.ndarray:
    """The working image's two corners, within any bands of one grey that collimation or a labelled border leave."""
    sides = []
    for lines in (upright.T, upright):
        samples = np.sort(lines[:, :: len(lines) // 64])
        varied = np.flatnonzero(samples[:, -1 - LABEL_SAMPLES] - samples[:, LABEL_SAMPLES] > FLAT_GREYS)
        sides.append((varied[0], varied[-1] + 1) if len(varied) else (0, len(lines)))
    return 2 * np.transpose(sides) / len(upright) - 1


def judge(upright: np.ndarray, landmarks: np.ndarray, errors: np.ndarray, findings: Findings) -> Doubts:
    """From the upright working image, which spans -1 to 1, the landmarks on it, and their errors along x and y."""
    shares, (low, high) = _error_shares(landmarks, errors), _exposed_box(upright)
    overhang = (np.maximum(low - landmarks, landmarks - high) / (2 * lung_box(landmarks)[1])).max(axis=1)
    faint = [part for part in STRUCTURES if shares[part.span].mean() > DOUBTFUL_ERROR[part.organ]]
    cut = [part for part in STRUCTURES if overhang[part.span].max() > MAX_OVERHANG]
    covering = [lung for lung in (RIGHT_LUNG, LEFT_LUNG) if _covers_heart(lung, landmarks)]
    # Each warning, with the outlines that it puts in doubt.
    found: dict[str, Sequence[Structure]] = {}
    if findings.mirrored_probability > MIN_MIRRORED_PROBABILITY:
        found[MIRRORED] = ()
    elif findings.mirrored_probability > MAYBE_MIRRORED_PROBABILITY:
        found["The film may be mirrored, but was not read so; check the heart's outline and the sides."] = STRUCTURES
    if findings.chest_probability < SURE_CHEST_PROBABILITY:
        found["This is not a typical frontal chest radiograph; check every outline."] = STRUCTURES
    if faint:
        found[f"Hard to see on this film, so check before using the numbers: {_listed(faint)}."] = faint
    if covering:
        found["A lung's outline runs over the heart, so one of them is wrong."] = [*covering, HEART]
    if cut:
        found[f"Cut by the film's edge, and guessed beyond it: {_listed(cut)}."] = cut
    return Doubts(tuple(found), tuple(part.name for part in STRUCTURES if any(part in some for some in found.values())))


def _listed(parts: Sequence[Structure]) -> str:
    return ", ".join(part.title.lower() for part in parts)
