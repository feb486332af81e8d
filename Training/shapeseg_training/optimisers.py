"""Each way of descending: an optimiser, its learning-rate curve and its gradient clipping."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

WARM_UP_STEPS = 60
# Keuth and Heinrich wait 30 of their 500 epochs. A run with few validations waits two, as one may be noise.
PLATEAU_SHARE_OF_RUN, PLATEAU_MIN_VALIDATIONS = 30 / 500, 2


class Position(NamedTuple):
    """Where a run stands. The rate depends on nothing else, so resuming needs no scheduler's state."""

    step: int
    steps: int
    fraction_done: float
    scores: list[float]
    validations: int


@dataclass(frozen=True)
class Optimiser:
    build: Callable[[list[torch.nn.Parameter], float], torch.optim.Optimizer]
    """From the parameters and the weight decay."""
    rate_factor: Callable[[Position], float]
    max_gradient_norm: float | None = None


def _adamw(parameters: list[torch.nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=parameters[0].is_cuda)


def _adam(parameters: list[torch.nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, betas=(0.9, 0.999), weight_decay=weight_decay, fused=parameters[0].is_cuda)


def _nesterov(parameters: list[torch.nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
    return torch.optim.SGD(parameters, momentum=0.99, nesterov=True, weight_decay=weight_decay)


def _warm_up_and_cosine(at: Position) -> float:
    warm_up = min(1.0, (at.step + 1) / min(WARM_UP_STEPS, at.steps / 10))
    return warm_up * (1 + math.cos(math.pi * at.fraction_done)) / 2


def _tenth_at_each_plateau(at: Position) -> float:
    patience = max(PLATEAU_MIN_VALIDATIONS, round(PLATEAU_SHARE_OF_RUN * at.validations))
    factor, best, stale = 1.0, -math.inf, 0
    for score in at.scores:
        best, stale = (score, 0) if score > best else (best, stale + 1)
        if stale == patience:
            factor, stale = factor / 10, 0
    return factor


OPTIMISERS = {
    "adamw": Optimiser(_adamw, _warm_up_and_cosine, max_gradient_norm=1.0),
    # Ma et al.: 1 - 0.001 · epoch, over 300 epochs.
    "ma": Optimiser(_adam, lambda at: 1 - 0.3 * at.fraction_done),
    "keuth": Optimiser(_adam, _tenth_at_each_plateau),
    "nnunet": Optimiser(_nesterov, lambda at: (1 - at.fraction_done) ** 0.9, max_gradient_norm=12.0),
}
