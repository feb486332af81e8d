"""The loss of Ma et al. (their Eq. 1), for any backbone in 2D or 3D."""

from dataclasses import dataclass

import torch
from torch.nn import functional

NORMS = {
    "linf": lambda errors: errors.abs().amax(dim=1),
    "l1": lambda errors: errors.abs().mean(dim=1),
    "l2": lambda errors: errors.square().mean(dim=1).add(1e-12).sqrt(),
}


@dataclass(frozen=True)
class MorphologicalLoss:
    norm: str = "linf"
    before_sigmoid: bool = False
    """The paper's figure compares the pseudo label with the attention logits; the default compares the map."""

    def __call__(
        self, logits: torch.Tensor, attention: list[torch.Tensor], strong: torch.Tensor, pseudo: torch.Tensor
    ) -> torch.Tensor:
        """All are (N, 1, ...). `attention` holds each level's logits, finest first; level 0 is the output."""
        terms = [dice_and_cross_entropy(logits, strong)]
        pool = functional.max_pool2d if pseudo.ndim == 4 else functional.max_pool3d
        for level in attention:
            pseudo = pool(pseudo, _ratio(pseudo, level))
            predicted = level.float() if self.before_sigmoid else level.float().sigmoid()
            terms.append(NORMS[self.norm]((predicted - pseudo).flatten(1)).mean())
        return _weighted(terms)


class DeepSupervisionLoss:
    """The paper's control: every level is scored against the strong label, averaged down to its size."""

    def __call__(
        self, logits: torch.Tensor, sides: list[torch.Tensor], strong: torch.Tensor, pseudo: torch.Tensor
    ) -> torch.Tensor:
        pool = functional.avg_pool2d if strong.ndim == 4 else functional.avg_pool3d
        return _weighted(
            [dice_and_cross_entropy(level, pool(strong, _ratio(strong, level))) for level in [logits, *sides]]
        )


def _ratio(label: torch.Tensor, level: torch.Tensor) -> list[int]:
    return [big // small for big, small in zip(label.shape[2:], level.shape[2:], strict=True)]


def _weighted(terms: list[torch.Tensor]) -> torch.Tensor:
    weights = [2.0**-level for level in range(len(terms))]
    return torch.stack([weight * term for weight, term in zip(weights, terms, strict=True)]).sum() / sum(weights)


def dice_and_cross_entropy(logits: torch.Tensor, strong: torch.Tensor) -> torch.Tensor:
    """Dice is taken per sample, so that a thin aorta counts as much as a large sac."""
    logits, strong = logits.float().flatten(1), strong.flatten(1)
    probability = logits.sigmoid()
    # Keeps the gradient of a sample with no vessel in it on the scale of the others'.
    smooth = 1e-3 * strong.shape[1]
    dice = (2 * (probability * strong).sum(dim=1) + smooth) / ((probability + strong).sum(dim=1) + smooth)
    return 1 - dice.mean() + functional.binary_cross_entropy_with_logits(logits, strong)
