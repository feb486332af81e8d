"""Any chest model or baseline as a function of an upright film: the network alone, with no survey to refuse it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch.nn import functional

from shapeseg.chest.network import ChestNetwork, load_network
from shapeseg.chest.paper import PaperRegressor
from shapeseg.chest.working_image import WORKING_SIZE, working_image
from shapeseg.model_file import read_tensors
from shapeseg.tensors import to_array, to_tensor
from shapeseg_training.chest.baselines.model import KIND, MeanShape, load_baseline
from shapeseg_training.chest.scores import Segmentation

Method = Callable[[np.ndarray], list[Segmentation]]
"""From a film's pixels. The paper's shape networks give a fit for each initial shape, and all others one."""


def is_baseline(path: Path) -> bool:
    try:
        return read_tensors(path)[1].get("kind") == KIND
    except (SafetensorError, OSError, ValueError):
        # Loading it as a chest model says what is wrong.
        return False


def load_method(path: Path, device: torch.device) -> Method:
    network = load_baseline(path).method if is_baseline(path) else load_network(path)
    return partial(segment, network.to(device), device)


@torch.inference_mode()
def segment(network: Any, device: torch.device, pixels: np.ndarray) -> list[Segmentation]:
    working = working_image(pixels)
    film = to_tensor(working.values, device)[None, None]
    if isinstance(network, MeanShape):
        shapes = network.landmarks[None]
    elif isinstance(network, ChestNetwork) and isinstance(network.regressor, PaperRegressor):
        shapes = network.regressor.fits(film)[:, 0]
    elif isinstance(network, ChestNetwork):
        shapes, _ = network.locate(film[0], network.survey(film).box)
    else:
        (left, top), (right, bottom) = np.rint(working.to_film(np.array([[-1], [1]])) + 0.5).astype(int).tolist()
        masks = network.masks(
            functional.avg_pool2d(film, WORKING_SIZE // network.view_px), (bottom - top, right - left)
        )
        padded = functional.pad(masks[0].byte(), (left, pixels.shape[1] - right, top, pixels.shape[0] - bottom))
        return [Segmentation.from_masks(to_array(padded).view(bool))]
    return [Segmentation.from_landmarks(working.to_film(shape), pixels.shape) for shape in to_array(shapes)]
