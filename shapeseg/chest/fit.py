"""From a film to its 166 landmarks."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from shapeseg.chest import doubts
from shapeseg.chest.film import Film
from shapeseg.chest.network import ChestNetwork, load_network
from shapeseg.chest.outlines import untangle
from shapeseg.chest.result import ChestResult
from shapeseg.chest.structures import LANDMARK_COUNT
from shapeseg.chest.working_image import working_image
from shapeseg.devices import with_cpu_fallback
from shapeseg.errors import ShapeSegError
from shapeseg.model_file import shipped_model
from shapeseg.progress import Progress, silent
from shapeseg.tensors import to_array, to_tensor


def fit(
    film: Film,
    *,
    pins: Mapping[int, ArrayLike] | None = None,
    model: Path | str | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> ChestResult:
    """`pins` fixes landmarks, by number, at (x, y) on the film, and the network fits the rest round them.

    The result depends on nothing but the arguments.
    """
    result, notices = with_cpu_fallback(device, partial(_fit_on, film, pins or {}, model, progress))
    return replace(result, warnings=(*result.warnings, *notices))


@torch.inference_mode()
def _fit_on(
    film: Film, pins: Mapping[int, ArrayLike], model: Path | str | None, progress: Progress, place: torch.device
) -> ChestResult:
    pins_px, pinned = _pin_arrays(pins)
    progress(0.0, "Loading the model")
    path = Path(model or shipped_model("chest"))
    network = _network(path, path.stat().st_mtime_ns if path.is_file() else 0, place)

    progress(0.3, "Finding the chest")
    working = working_image(film.pixels)
    findings = network.survey.examine(to_tensor(working.values, place))
    doubts.check_chest(findings.chest_probability)
    pose = replace(findings.pose, mirrored=findings.mirrored_probability > doubts.MIN_MIRRORED_PROBABILITY)
    upright_values = pose.upright(1 - working.values if pose.negative else working.values)
    upright = to_tensor(upright_values, place)
    box = network.survey(upright[None, None]).box if pose.mirrored else findings.box[None]

    progress(0.5, "Fitting the outlines")
    upright_pins = (working.from_film(pins_px) @ pose.axes.T).astype(np.float32)
    found = network.locate(
        upright[None], box, to_tensor(upright_pins, place)[None], to_tensor(pinned.view(np.uint8), place)[None] > 0
    )
    landmarks, errors = (to_array(tensor[0]).astype(float) for tensor in found)
    if not np.isfinite([landmarks, errors]).all():
        raise ShapeSegError(f"The model '{path.name}' gave no usable landmarks for this film.")
    # Only the shipped model's expected errors are calibrated, and a pin that is far off raises them.
    if not (model or pins):
        doubts.check_outlines(landmarks, errors)
    errors[pinned] = 0
    landmarks_px = np.where(pinned[:, None], pins_px, working.to_film(landmarks @ pose.axes))
    uncertainty_px = (errors @ np.abs(pose.axes) * working.half_px).mean(axis=1)
    warnings, doubtful = doubts.judge(upright_values, landmarks, errors, findings)
    return ChestResult(film, untangle(landmarks_px, pinned), uncertainty_px, pose, warnings, doubtful)


@lru_cache(maxsize=2)
def _network(path: Path, modified_ns: int, device: torch.device) -> ChestNetwork:
    """`modified_ns` is only there so that a model file that was trained further is read again."""
    return load_network(path).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _pin_arrays(pins: Mapping[int, ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
    pins_px, pinned = np.zeros((LANDMARK_COUNT, 2)), np.zeros(LANDMARK_COUNT, bool)
    for index, point in pins.items():
        if index not in range(LANDMARK_COUNT) or np.shape(point) != (2,) or not np.all(np.abs(point) < 1e6):
            raise ShapeSegError(f"A pin needs a landmark's number, from 0 to {LANDMARK_COUNT - 1}, and its x and y.")
        pins_px[index], pinned[index] = point, True
    return pins_px, pinned
