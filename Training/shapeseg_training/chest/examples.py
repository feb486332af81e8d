"""Films made ready for training: working images with their landmarks."""

import sys
import zlib
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from shapeseg.chest.outlines import fill
from shapeseg.chest.shape_model import shape_model
from shapeseg.chest.structures import LANDMARK_COUNT, LEFT_CLAVICLE, LEFT_LUNG, LUNGS, RIGHT_CLAVICLE, RIGHT_LUNG
from shapeseg.chest.working_image import working_image
from shapeseg.errors import ShapeSegError
from shapeseg.io.radiograph import read_film
from shapeseg.tensors import to_tensor
from shapeseg_training.chest.dataset import Case, pictures_in, read_cases

VALIDATION_FRACTION = 0.08
# Where the lungs lie on a typical film.
USUAL_CENTRE, USUAL_HALF = (0.0, -0.1), (0.72, 0.62)


@dataclass(frozen=True, eq=False)
class Example:
    """A working image with its landmarks. Those not `known` are a guess, good enough to frame the film by."""

    values: np.ndarray
    landmarks: np.ndarray
    known: np.ndarray
    patient: str = ""

    @property
    def checksum(self) -> int:
        """Lets a model file say which films it has learnt, without naming anyone."""
        return zlib.crc32(self.values.tobytes())


def stacked(examples: list[Example], name: str, device: torch.device) -> torch.Tensor:
    # torch 2.2 takes no booleans through DLPack.
    values = np.stack([getattr(example, name) for example in examples])
    return to_tensor(values.astype(np.uint8) if values.dtype == bool else values, device)


def labelled_examples(
    folder: Path, validation_fraction: float, *, complete_only: bool = False, learnt: Collection[int] = ()
) -> tuple[list[Example], list[Example]]:
    """For training and for validation, split by patient. Those with a film already `learnt` are held out last."""
    read = read_cases(folder, lambda case: _labelled(case) if case.complete or not complete_only else None)
    examples = [example for example in read if example]
    familiar = {example.patient for example in examples if example.checksum in learnt}
    labelled = {example.patient for example in examples if example.known.any()}
    patients = sorted(labelled, key=lambda name: (name in familiar, zlib.crc32(name.encode(errors="surrogateescape"))))
    if len(patients) < 2:
        films = "films with all five structures" if complete_only else "labelled films"
        raise ShapeSegError(f"'{folder}' needs {films} of at least two patients, to train and to validate on.")
    held_out = set(patients[: min(max(1, round(len(patients) * validation_fraction)), len(patients) - 1)])
    training = [example for example in examples if example.patient not in held_out]
    return training, [example for example in examples if example.patient in held_out and example.known.any()]


def unlabelled_examples(folder: Path | None) -> list[Example]:
    def read(path: Path) -> Example:
        try:
            return _example(working_image(read_film(path).pixels).values, np.full((LANDMARK_COUNT, 2), np.nan))
        except ShapeSegError as error:
            raise ShapeSegError(f"{path}: {error}") from error

    with ThreadPoolExecutor() as threads:
        return list(threads.map(read, pictures_in(folder))) if folder else []


def positive_pixels(pixels: np.ndarray, landmarks_px: np.ndarray) -> np.ndarray:
    """Checked and righted by its labels, as a training film is."""
    working = working_image(pixels)
    landmarks = working.from_film(landmarks_px)
    _check_sides(landmarks)
    return float(pixels.max()) - pixels if _is_negative(working.values, landmarks) else pixels


def _labelled(case: Case) -> Example:
    if not case.structures:
        print(f"{case.path.name} has neither masks nor landmarks, so it counts as unlabelled.", file=sys.stderr)
    working = working_image(case.film.pixels)
    landmarks = working.from_film(case.landmarks_px())
    _check_sides(landmarks)
    negative = _is_negative(working.values, landmarks)
    return _example(1 - working.values if negative else working.values, landmarks, case.patient)


def _check_sides(landmarks: np.ndarray) -> None:
    """Labels named by the picture's sides, or a turned film, would teach the network to swap left and right."""
    for right, left in ((RIGHT_LUNG, LEFT_LUNG), (RIGHT_CLAVICLE, LEFT_CLAVICLE)):
        across, down = landmarks[left.span].mean(axis=0) - landmarks[right.span].mean(axis=0)
        if across < abs(down):
            raise ShapeSegError(
                f"Its {right.name} is not on the picture's left: films must be upright, and sides are the patient's."
            )


def _is_negative(values: np.ndarray, landmarks: np.ndarray) -> bool:
    """Lungs are darker than what lies between them, unless the file stores a negative, as MONOCHROME1 does."""
    if np.isnan(landmarks[LUNGS]).any():
        return False
    right, left = (fill((landmarks[lung.span] + 1) * len(values) / 2, values.shape) for lung in (RIGHT_LUNG, LEFT_LUNG))
    between = (right.cumsum(axis=1) > 0) & (left.cumsum(axis=1) == 0) & left.any(axis=1, keepdims=True) & ~right
    return bool(between.any() and values[right | left].mean() > values[between].mean())


def _example(values: np.ndarray, landmarks: np.ndarray, patient: str = "") -> Example:
    mean, known = shape_model().mean, ~np.isnan(landmarks[:, 0])
    guess = mean * USUAL_HALF + USUAL_CENTRE
    if known.any():
        scale = np.sqrt(landmarks[known].var(axis=0).sum() / guess[known].var(axis=0).sum())
        guess = (guess - guess[known].mean(axis=0)) * scale + landmarks[known].mean(axis=0)
    landmarks = np.where(known[:, None], landmarks, guess).astype(np.float32)
    return Example(values.astype(np.float16), landmarks, known, patient)
