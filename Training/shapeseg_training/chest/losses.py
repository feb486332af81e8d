"""The paper's loss, and the cascade's. Shapes are B × 166 × 2; `weights` is B × 166, and zero where unlabelled."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.structures import LANDMARK_COUNT, NEXT, OWNER, STRUCTURES
from shapeseg.tensors import to_tensor

# A mask says exactly where the outline is, but only roughly where along it a landmark lies.
CORRESPONDENCE_WEIGHT = 0.25


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1e-6)


def length(vectors: Tensor) -> Tensor:
    """Rounded near zero, where a length has no gradient."""
    return (vectors.square().sum(dim=-1) + 1e-6).sqrt()


class Outlines(nn.Module):
    """Losses that need to know which landmark follows which."""

    following: Tensor
    around: Tensor
    owner: Tensor

    def __init__(self) -> None:
        super().__init__()
        previous = np.argsort(NEXT)
        around = [previous[previous], previous, np.arange(LANDMARK_COUNT), NEXT, NEXT[NEXT]]
        for name, indices in {"following": NEXT, "around": np.column_stack(around), "owner": OWNER}.items():
            self.register_buffer(name, to_tensor(indices.astype(np.int64)), persistent=False)

    def displacement_loss(
        self, initial: Tensor, displacements: Tensor, truth: Tensor, weights: Tensor, smoothness: float
    ) -> Tensor:
        """The paper's Eq. 1. Differences run round each closed outline, never from one structure to the next."""
        error = (truth - (initial + displacements)).square().sum(dim=2)
        roughness = (displacements[:, self.following] - displacements).square().sum(dim=2)
        return (1 - smoothness) * weighted_mean(error, weights) + smoothness * roughness.mean()

    def distance(self, points: Tensor, shape: Tensor) -> Tensor:
        """From each landmark to the four edges of `shape` round its own counterpart."""
        corners = shape.index_select(1, self.around.flatten()).unflatten(1, self.around.shape)
        edges, offsets = corners.diff(dim=2), points[:, :, None] - corners[:, :, :-1]
        along = ((offsets * edges).sum(dim=3) / (edges.square().sum(dim=3) + 1e-9)).clamp(0, 1).detach()
        return length(offsets - along[..., None] * edges).amin(dim=2)

    def shape_error(self, shape: Tensor, truth: Tensor) -> Tensor:
        """For each landmark: how far the outlines are apart, how far it is from its place, and how ragged that is."""
        apart = (self.distance(shape, truth) + self.distance(truth, shape)) / 2
        error = shape - truth
        ragged = length(error.index_select(1, self.following) - error)
        return apart + CORRESPONDENCE_WEIGHT * (length(error) + ragged)

    def coverage(self, shape: Tensor, size: int) -> Tensor:
        """B × 5 × size × size: how much of each pixel lies inside each outline."""
        start = (shape + 1) * size / 2
        x0, y0 = start[:, None].unbind(dim=3)
        x1, y1 = start[:, None, self.following].unbind(dim=3)
        rows = torch.arange(size, device=shape.device)[:, None]
        # Each edge adds the share of a row's height that it spans, to all pixels on its right.
        top, bottom = (y0 - rows).clamp(0, 1), (y1 - rows).clamp(0, 1)
        along = (((top + bottom) / 2 + rows - y0) / (y1 - y0)).nan_to_num().clamp(0, 1)
        x = (x0 + along * (x1 - x0)).clamp(0, size)
        cells, right = x.long() + self.owner * (size + 2), x.frac()
        steps = shape.new_zeros(len(shape), size, len(STRUCTURES) * (size + 2))
        steps.scatter_add_(2, cells, (bottom - top) * (1 - right)).scatter_add_(2, cells + 1, (bottom - top) * right)
        return steps.unflatten(2, (len(STRUCTURES), -1)).cumsum(dim=3)[..., :size].abs().clamp_max(1).transpose(1, 2)

    def mask_loss(self, logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """Cross-entropy and soft Dice against the filled outlines."""
        target, logits = self.coverage(truth, logits.shape[3]), logits.float()
        entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(dim=(2, 3))
        found = logits.sigmoid()
        dice = (2 * (found * target).sum(dim=(2, 3)) + 1) / ((found.square() + target.square()).sum(dim=(2, 3)) + 1)
        labelled = torch.stack([weights[:, structure.span.start] for structure in STRUCTURES], dim=1)
        return weighted_mean(3 * entropy + 1 - dice, labelled)
