"""The figures for one film: accuracy, and what occlusion, a correction or another pose does to it."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shapeseg.chest.drag import drag
from shapeseg.chest.film import Pose
from shapeseg.chest.measurements import measure
from shapeseg.chest.result import ChestResult
from shapeseg.chest.structures import HEART, LANDMARK_COUNT
from shapeseg.errors import ShapeSegError
from shapeseg.io.landmark_table import to_number
from shapeseg_training.chest.dataset import Case
from shapeseg_training.chest.scores import Reference

Fit = Callable[..., ChestResult]
Figures = dict[str, float]
OTHER_POSES = (Pose(negative=True), Pose(1), Pose(2), Pose(3, negative=True), Pose(mirrored=True))


def accuracy(case: Case, reference: Reference, truth_px: np.ndarray, result: ChestResult) -> Figures:
    scores, unit = defaultdict(list), reference.unit
    for part in reference.structures:
        distance = reference.distance(part, result.landmarks)
        scores[f"{part.organ}_dice"].append(reference.dice(part, result.landmarks))
        scores[f"{part.organ}_{unit}"].append(distance)
        scores[f"surface_{unit}"].append(distance)
        misses = np.linalg.norm(result.landmarks - truth_px, axis=1)[part.span]
        scores[f"landmark_{unit}"].append(reference.scale * misses.mean())
        scores[f"expected_{unit}"].append(reference.scale * result.uncertainty_px[part.span].mean())
    stated = case.facts.get("cardiothoracic_ratio")
    if stated or not np.isnan(truth_px[: HEART.span.stop]).any():
        ratio = to_number(stated) if stated else measure(truth_px, Pose()).cardiothoracic_ratio
        scores["ratio_error"].append(abs(result.cardiothoracic_ratio - ratio))
    return {name: float(np.mean(values)) for name, values in scores.items()}


def blank_square(pixels: np.ndarray, fraction: float, name: str) -> np.ndarray:
    """A black square of that fraction of the film's side, at a place that depends only on the film's name."""
    side = round(fraction * min(pixels.shape))
    place = np.random.default_rng(zlib.crc32(name.encode())).random(2)
    top, left = (place * (np.array(pixels.shape) - side)).astype(int)
    blanked = pixels.copy()
    blanked[top : top + side, left : left + side] = 0
    return blanked


def occlusion(case: Case, reference: Reference, result: ChestResult, fit: Fit, fraction: float) -> Figures:
    """A film that is then refused counts as Dice 0."""
    try:
        blanked = fit(replace(case.film, pixels=blank_square(case.film.pixels, fraction, case.path.stem)))
        score = reference.mean_dice(blanked.landmarks)
    except ShapeSegError:
        score = 0.0
    return {f"dice_lost_at_{fraction:g}": reference.mean_dice(result.landmarks) - score}


def corrections(reference: Reference, truth_px: np.ndarray, result: ChestResult, fit: Fit) -> Figures:
    """Each structure's worst landmark is put right. These are the mean errors of that structure's other landmarks."""
    errors = defaultdict(list)
    for part in reference.structures:
        worst = int(np.linalg.norm(result.landmarks - truth_px, axis=1)[part.span].argmax())
        index = part.span.start + worst
        steps = {
            "before": result.landmarks,
            "dragged": drag(result.landmarks, index, truth_px[index], np.zeros(LANDMARK_COUNT, bool), result.pose),
            "refitted": fit(result.film, pins={index: truth_px[index]}).landmarks,
        }
        for step, landmarks in steps.items():
            misses = reference.scale * np.linalg.norm(landmarks - truth_px, axis=1)[part.span]
            errors[f"landmark_{step}"].append(np.delete(misses, worst).mean())
            errors[f"outline_{step}"].append(np.delete(reference.landmark_distances(part, landmarks), worst).mean())
    return {f"{name}_{reference.unit}": float(np.mean(values)) for name, values in sorted(errors.items())}


def poses(result: ChestResult, fit: Fit) -> Figures:
    """The farthest that any landmark moves when the film is stored another way."""
    pixels, shifts = result.film.pixels.astype(np.float32), []
    for pose in OTHER_POSES:
        other = fit(replace(result.film, pixels=pose.upright(-pixels if pose.negative else pixels)))
        shifts.append(np.abs(other.landmarks - pose.to_upright(result.landmarks, pixels.shape)).max())
    return {"pose_shift_px": float(max(shifts[:-1])), "mirror_shift_px": float(shifts[-1])}
