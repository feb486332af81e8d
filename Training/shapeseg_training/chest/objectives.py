"""What each part of the network is asked to learn from a batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.cascade import PYRAMID, Cascade
from shapeseg.chest.network import VIEW_SIZE
from shapeseg.chest.paper import PaperRegressor
from shapeseg.chest.shape_model import shape_model
from shapeseg.chest.structures import LANDMARK_COUNT, OWNER, STRUCTURES
from shapeseg.chest.survey import Glance
from shapeseg.tensors import to_tensor
from shapeseg_training.chest.draws import Draws
from shapeseg_training.chest.losses import Outlines, length, weighted_mean

PIXELS = VIEW_SIZE / 2
SMOOTHNESS_WEIGHT = 0.2
STAGE_WEIGHTS = (0.4, 0.6, 1.0)


class ShapeBatch(NamedTuple):
    views: Tensor
    truth: Tensor
    weights: Tensor
    other_shapes: Tensor
    """Other films' landmarks, from which the paper's network starts."""


class SurveyBatch(NamedTuple):
    pictures: Tensor
    truth: Glance
    """Classes in place of logits."""
    box_weights: Tensor


def survey_loss(glance: Glance, batch: SurveyBatch) -> Tensor:
    truth = batch.truth
    chest, negative, mirrored = (
        functional.binary_cross_entropy_with_logits(logits, target * 0.99 + 0.005, reduction="none")
        for logits, target in zip(glance[:3], truth[:3], strict=True)
    )
    turns = functional.cross_entropy(glance.quarter_turns, truth.quarter_turns, reduction="none", label_smoothing=0.01)
    box_error = ((glance.box - truth.box).abs() / truth.box[:, 2:].repeat(1, 2)).mean(dim=1)
    pose = weighted_mean(negative + mirrored + turns, truth.chest)
    return chest.mean() + pose / 2 + 8 * weighted_mean(box_error, batch.box_weights)


class PaperObjective(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.outlines = Outlines()

    def forward(self, regressor: PaperRegressor, batch: ShapeBatch) -> Tensor:
        moves = regressor.displacements(regressor.features(batch.views), batch.other_shapes)
        smoothness = SMOOTHNESS_WEIGHT if regressor.head_name == "displacement" else 0.0
        loss = self.outlines.displacement_loss(batch.other_shapes, moves, batch.truth, batch.weights, smoothness)
        return PIXELS**2 * loss


class CascadeObjective(nn.Module):
    """Holds a mask head, which only teaches the features and is no part of the model."""

    balance: Tensor
    nearness: Tensor

    def __init__(self, *, fine_tuning: bool) -> None:
        super().__init__()
        self.outlines, self.fine_tuning = Outlines(), fine_tuning
        self.mask_head = nn.Conv2d(PYRAMID[2], len(STRUCTURES), 1)
        # Every structure counts alike, however many landmarks it has.
        balance = 1 / np.bincount(OWNER)[OWNER]
        nearness = np.stack([shape_model().nearness(reach) for reach in (0.12, 0.2, 0.35)])
        for name, values in {"balance": balance, "nearness": nearness}.items():
            self.register_buffer(name, to_tensor(values.astype(np.float32)), persistent=False)

    def forward(self, regressor: Cascade, batch: ShapeBatch) -> Tensor:
        features = regressor.features(batch.views)
        placed = regressor.place(features[0])
        with torch.no_grad():
            start, truth, pinned = self._rehearse_corrections(placed, batch)
        shapes, expected = regressor.refine(features, start, truth, pinned)

        weights = batch.weights * self.balance
        free = weights * ~pinned
        loss = 0.3 * weighted_mean(length(placed - batch.truth), weights)
        errors = self.outlines.shape_error(torch.cat(shapes), truth.repeat(len(shapes), 1, 1)).chunk(len(shapes))
        for stage_weight, error in zip(STAGE_WEIGHTS, errors, strict=True):
            loss = loss + stage_weight * weighted_mean(error, free)
        if self.fine_tuning:
            # A new mask head would unsettle the features, and errors learnt on a few films would silence the warnings.
            return PIXELS / 2 * loss
        # This likelihood is least where the expected distance is the mean of the real ones.
        surprise = self.outlines.distance(shapes[-1].detach(), truth) / expected + expected.log()
        masks = self.outlines.mask_loss(self.mask_head(features[1]), batch.truth, batch.weights)
        return PIXELS / 2 * loss + 0.2 * weighted_mean(surprise, free) + 2 * masks

    def _rehearse_corrections(self, placed: Tensor, batch: ShapeBatch) -> tuple[Tensor, Tensor, Tensor]:
        """A disturbed start, and on some films pins, mostly where the shape is worst.

        The network soon knows its training films, so some pins also move the truth, as a second opinion would.
        """
        draws = Draws(len(placed), placed.device)
        knocks = draws.normal(0.03, LANDMARK_COUNT, 2, 1) * draws.chance(0.02, LANDMARK_COUNT, 1, 1)
        drift = (self.nearness[1, :, :, None] * knocks[:, None, :, :, 0]).sum(dim=2)
        start = placed + drift * draws.uniform(0, 1, 1, 1) * draws.chance(0.5, 1, 1)

        urge = length(placed - batch.truth) * draws.uniform(0, 1, LANDMARK_COUNT) ** 3 * (batch.weights > 0)
        chosen = urge.topk(4).indices
        used = draws.chance(0.3, 1) & draws.chance(0.6, 4)
        pinned = torch.zeros_like(urge, dtype=torch.bool).scatter_(1, chosen, used)
        bumps = self.nearness[draws.uniform(0, 2.999, 4).long(), chosen]
        opinions = draws.normal(0.045, 4, 2) * draws.uniform(0, 1.5, 4, 1) * (used & draws.chance(0.6, 4))[..., None]
        return start, batch.truth + (bumps[..., None] * opinions[:, :, None]).sum(dim=1), pinned
