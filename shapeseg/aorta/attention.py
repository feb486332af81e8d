"""Morphological attention (Ma et al.): one block that any 2D or 3D decoder can put after each of its levels."""

import torch
from torch import nn


class MorphologicalAttention(nn.Module):
    """Gates features by a one-channel map, which training pulls towards the Gaussian pseudo label."""

    def __init__(self, channels: int, *, dimensions: int) -> None:
        super().__init__()
        self.reduce = {2: nn.Conv2d, 3: nn.Conv3d}[dimensions](channels, 1, kernel_size=1)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The gated features, and the attention map before its sigmoid."""
        logits = self.reduce(features)
        return features * logits.sigmoid(), logits
