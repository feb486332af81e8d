"""The decoder that all five backbones share, and so the one place where supervision enters."""

from collections.abc import Sequence

import torch
from torch import nn

from shapeseg.aorta.attention import MorphologicalAttention

SUPERVISIONS = ("plain", "ds", "ma")
VESSEL_PRIOR_LOGIT = -3.0  # few pixels are vessel, and a short run would spend many steps on learning that


class Decoder(nn.Module):
    """`stages`, finest first, each take the coarser features and a skip. `widths` has one more, for the bottom."""

    def __init__(self, stages: Sequence[nn.Module], widths: Sequence[int], dimensions: int, supervision: str) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.gated = supervision == "ma"
        tapped = {"plain": [], "ds": widths[1:], "ma": widths[1:]}[supervision]
        self.taps = nn.ModuleList(MorphologicalAttention(width, dimensions=dimensions) for width in tapped)
        self.head = {2: nn.Conv2d, 3: nn.Conv3d}[dimensions](widths[0], 1, kernel_size=1)
        self.head.bias = nn.Parameter(torch.tensor([VESSEL_PRIOR_LOGIT]))

    def forward(self, levels: list[torch.Tensor]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """From the encoder's levels, finest first, to the logits and those of the supervised levels below them."""
        *skips, features = levels
        sides: list[torch.Tensor] = []
        for level, skip in reversed(list(enumerate(skips))):
            if self.taps:
                # Deep supervision reads the same one-channel map, and only leaves the features as they are.
                attended, logits = self.taps[level](features)
                features = attended if self.gated else features
                sides.insert(0, logits)
            features = self.stages[level](features, skip)
        return self.head(features), sides
