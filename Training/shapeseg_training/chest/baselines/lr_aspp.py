"""The LR-ASPP head (Howard et al. 2019) on the shape networks' encoder, without its skip connection."""

from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.backbone import convolution
from shapeseg.chest.paper import FEATURES, PaperEncoder
from shapeseg.chest.structures import STRUCTURES
from shapeseg_training.chest.losses import weighted_mean

WIDTH = 128


class LrAspp(PaperEncoder):
    def __init__(self, view_px: int = 256) -> None:
        super().__init__(view_px)
        self.local = convolution(FEATURES, WIDTH, 1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(FEATURES, WIDTH, 1, bias=False), nn.Sigmoid())
        self.classify = nn.Conv2d(WIDTH, len(STRUCTURES), 1)

    def forward(self, views: Tensor, size: tuple[int, ...]) -> Tensor:
        features = self.features(views)
        logits = self.classify(self.local(features) * self.gate(features))
        return functional.interpolate(logits.float(), size, mode="bilinear")

    def augment(self, views: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        """The paper augments only for nnU-Net."""
        return views, landmarks

    def loss(self, views: Tensor, coverage: Tensor, labelled: Tensor) -> Tensor:
        """Weighted cross-entropy. The full odds against a structure would swell the clavicles; their root is used."""
        share = coverage.mean(dim=(2, 3), keepdim=True).clamp_min(1e-3)
        entropy = functional.binary_cross_entropy_with_logits(
            self(views, views.shape[2:]), coverage, pos_weight=((1 - share) / share).sqrt(), reduction="none"
        )
        return weighted_mean(entropy.mean(dim=(2, 3)), labelled)

    def masks(self, views: Tensor, size: tuple[int, ...]) -> Tensor:
        return self(views, size) > 0
