"""nnU-Net's 2D network, loss and inference (Isensee et al. 2021), for a plan whose patch is the whole film."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from shapeseg_training.chest.baselines.nnunet_augmentation import augment

# Clavicles overlap lungs, so they have a network of their own.
GROUPS = (slice(0, 3), slice(3, 5))
SLOPE, DICE_SMOOTHING = 0.01, 1e-5
MIRRORS = ((), (2,), (3,), (2, 3))


class PlainUNet(nn.Module):
    """Halves down to 4 × 4 pixels, while the features double, up to 16 times the first."""

    def __init__(self, classes: int, view_px: int, features: int) -> None:
        super().__init__()
        widths = [features * min(2**level, 16) for level in range(int(math.log2(view_px / 4)) + 1)]
        self.encoder = nn.ModuleList(
            _stage(inputs, outputs, 2 if level else 1)
            for level, (inputs, outputs) in enumerate(zip([1, *widths], widths, strict=False))
        )
        rising = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.decoder = nn.ModuleList(_stage(2 * fine, fine, 1) for _, fine in rising)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for coarse, fine in rising)
        self.heads = nn.ModuleList(nn.Conv2d(fine, classes, 1) for _, fine in rising)
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1:
                nn.init.kaiming_normal_(parameter, a=SLOPE)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> list[Tensor]:
        """Logits at each of the decoder's sizes, the largest first."""
        skips, logits = [], []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for enlarge, stage, head, skip in zip(self.enlarge, self.decoder, self.heads, skips[-2::-1], strict=True):
            features = stage(torch.cat([enlarge(features), skip], dim=1))
            logits.append(head(features).float())
        return logits[::-1]


def _stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for convolution in (nn.Conv2d(inputs, outputs, 3, stride, 1), nn.Conv2d(outputs, outputs, 3, 1, 1)):
        layers += [convolution, nn.InstanceNorm2d(outputs, affine=True), nn.LeakyReLU(SLOPE, inplace=True)]
    return nn.Sequential(*layers)


class NnUNet(nn.Module):
    def __init__(self, view_px: int = 256, features: int = 32, mirroring: bool = True) -> None:
        super().__init__()
        self.view_px, self.mirroring = view_px, mirroring
        self.networks = nn.ModuleList(PlainUNet(1 + group.stop - group.start, view_px, features) for group in GROUPS)

    def augment(self, views: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        return augment(_z_scores(views), landmarks, mirroring=self.mirroring)

    def loss(self, views: Tensor, coverage: Tensor, labelled: Tensor) -> Tensor:
        """Deep supervision: each halving of the size halves the weight, and the smallest has none."""
        total = views.new_zeros(())
        for network, group in zip(self.networks, GROUPS, strict=True):
            levels = network(views)
            weights = [*(0.5**level for level in range(len(levels) - 1)), 0.0]
            for level, (weight, logits) in enumerate(zip(weights, levels, strict=True)):
                shares = functional.avg_pool2d(coverage[:, group], 2**level)
                total = total + weight / sum(weights) * dice_and_entropy(logits, shares, labelled[:, group])
        return total

    def masks(self, views: Tensor, size: tuple[int, ...]) -> Tensor:
        views, mirrors, masks = _z_scores(views), MIRRORS if self.mirroring else MIRRORS[:1], []
        for network in self.networks:
            logits = torch.stack([network(views.flip(axes))[0].flip(axes) for axes in mirrors]).mean(dim=0)
            classes = functional.interpolate(logits, size, mode="bilinear").max(dim=1).indices
            masks += [classes == label for label in range(1, logits.shape[1])]
        return torch.stack(masks, dim=1)


def dice_and_entropy(logits: Tensor, shares: Tensor, labelled: Tensor) -> Tensor:
    """Cross-entropy plus one less the batch's soft Dice. A structure without a label counts as background."""
    known = labelled[..., None, None] > 0
    shares, logs = shares * known, logits.log_softmax(dim=1)
    classes = torch.cat([1 - shares.sum(dim=1, keepdim=True), shares], dim=1).max(dim=1, keepdim=True).indices
    background = torch.cat([logs[:, :1], logs[:, 1:].masked_fill(known, -1e4)], dim=1).logsumexp(dim=1, keepdim=True)
    entropy = -torch.cat([background, logs[:, 1:]], dim=1).gather(1, classes).mean()
    found, true = logs[:, 1:].exp() * known, torch.zeros_like(logs).scatter_(1, classes, 1)[:, 1:]
    overlap, both = (found * true).sum(dim=(0, 2, 3)), (found + true).sum(dim=(0, 2, 3))
    return entropy + 1 - ((2 * overlap + DICE_SMOOTHING) / (both + DICE_SMOOTHING)).mean()


def _z_scores(views: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(views, dim=(2, 3), keepdim=True)
    return (views - mean) / deviation.clamp_min(1e-8)
