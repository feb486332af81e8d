"""The figures for one film: the product's readings, and what occlusion, a correction or another pose does to it."""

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
from shapeseg_training.chest.dataset import Case
from shapeseg_training.chest.scores import Figures, Reference

Fit = Callable[..., ChestResult]
OTHER_POSES = (Pose(negative=True), Pose(1), Pose(2), Pose(3, negative=True), Pose(mirrored=True))


def readings(case: Case, reference: Reference, result: ChestResult) -> Figures:
    """The error that the product expects, and that of its ratio."""
    expected_px = np.mean([result.uncertainty_px[part.span].mean() for part in reference.structures])
    figures = {f"expected_{reference.unit}": float(reference.scale * expected_px)}
    stated = case.number("cardiothoracic_ratio")
    if stated or not np.isnan(reference.landmarks_px[: HEART.span.stop]).any():
        ratio = stated or measure(reference.landmarks_px, Pose()).cardiothoracic_ratio
        figures["ratio_error"] = abs(result.cardiothoracic_ratio - ratio)
    return figures


def blank_square(pixels: np.ndarray, fraction: float, name: str) -> np.ndarray:
    """A black square of that fraction of the film's side, at a place that depends only on the film's name."""
    side = round(fraction * min(pixels.shape))
    place = np.random.default_rng(zlib.crc32(name.encode(errors="surrogateescape"))).random(2)
    top, left = (place * (np.array(pixels.shape) - side)).astype(int)
    blanked = pixels.copy()
    blanked[top : top + side, left : left + side] = 0
    return blanked


def occlusion(clean: Figures, blanked: Figures, fraction: float) -> Figures:
    figures = {name: value for name, value in blanked.items() if name.startswith(("dice", "surface", "missed"))}
    figures["dice_lost"] = clean["dice"] - blanked["dice"]
    return {at_occlusion(name, fraction): value for name, value in figures.items()}


def at_occlusion(name: str, fraction: float) -> str:
    return f"{name}_at_{fraction:g}" if fraction else name


def corrections(reference: Reference, result: ChestResult, fit: Fit) -> Figures:
    """Each structure's worst landmark is put right. These are the mean errors of that structure's other landmarks."""
    errors, truth_px = defaultdict(list), reference.landmarks_px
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
