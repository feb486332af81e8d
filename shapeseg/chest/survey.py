"""A first look at the whole film: is it a frontal chest, which way does it lie, and where are the lungs?"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.backbone import CutResNet, convolution, standardise
from shapeseg.chest.film import Pose

SURVEY_SIZE = 128


class Glance(NamedTuple):
    """Logits for each picture, and its lungs' box (centre, half size), which holds only if it is upright."""

    chest: Tensor
    negative: Tensor
    mirrored: Tensor
    quarter_turns: Tensor
    box: Tensor


class Findings(NamedTuple):
    chest_probability: float
    mirrored_probability: float
    pose: Pose
    """Never mirrored: that is the caller's decision."""
    box: Tensor


class Survey(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = CutResNet(2, (1, 1))
        self.head = nn.Sequential(
            convolution(128, 96, stride=2),
            convolution(96, 96, stride=2),
            nn.Flatten(),
            nn.Linear(96 * 16, 96),
            nn.ReLU(inplace=True),
            nn.Linear(96, 11),
        )

    def forward(self, pictures: Tensor) -> Glance:
        outputs = self.head(self.backbone(standardise(shrink(pictures)))[-1]).float()
        box = torch.cat([outputs[:, 7:9] / 4, 0.65 * (outputs[:, 9:] / 4).exp()], dim=1)
        return Glance(outputs[:, 0], outputs[:, 1], outputs[:, 2], outputs[:, 3:7], box)

    def examine(self, film: Tensor) -> Findings:
        """All eight turns and polarities of one film vote, so the findings don't depend on the one it came in."""
        small = shrink(film[None, None])
        turned = torch.cat([small.rot90(turns, (2, 3)) for turns in range(4)])
        glance = self(torch.cat([turned, 1 - turned]))
        negative = bool(glance.negative[:4].sum() > glance.negative[4:].sum())
        votes = torch.stack([logits.roll(index % 4) for index, logits in enumerate(glance.quarter_turns)])
        turns = int(votes.sum(dim=0).argmax())
        upright = turns + 4 * negative
        # The upright picture is the kind that the survey knows best.
        chest, mirrored = (float(((logits.mean() + logits[upright]) / 2).sigmoid()) for logits in glance[:3:2])
        return Findings(chest, mirrored, Pose(turns, negative=negative), glance.box[upright])


def shrink(pictures: Tensor) -> Tensor:
    return functional.avg_pool2d(pictures, pictures.shape[3] // SURVEY_SIZE)
