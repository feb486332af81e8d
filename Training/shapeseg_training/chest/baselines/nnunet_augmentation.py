"""nnU-Net's default augmentation for square 2D patches, with its ranges and probabilities, on the device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from shapeseg_training.chest.draws import Draws

BLUR_REACH_PX = 3
PIXELS = (2, 3)


def augment(views: Tensor, landmarks: Tensor, *, mirroring: bool) -> tuple[Tensor, Tensor]:
    draws = Draws(len(views), views.device)
    views, landmarks = _moved(views, landmarks, draws, mirroring)
    views = views + torch.randn_like(views) * draws.uniform(0, 0.1) * draws.chance(0.1)
    views = torch.where(draws.chance(0.1), _blurred(views, draws.uniform(0.5, 1)), views)
    views = torch.where(draws.chance(0.15), views * draws.uniform(0.75, 1.25), views)
    views = torch.where(draws.chance(0.15), _contrast(views, draws.uniform(0.75, 1.25)), views)
    views = torch.where(draws.chance(0.125), _coarsened(views), views)
    views = torch.where(draws.chance(0.1), -_gamma(-views, draws), views)
    return torch.where(draws.chance(0.3), _gamma(views, draws), views), landmarks


def _moved(views: Tensor, landmarks: Tensor, draws: Draws, mirroring: bool) -> tuple[Tensor, Tensor]:
    angle = draws.uniform(-math.pi, math.pi, 1) * draws.chance(0.2, 1)
    zoom = torch.where(draws.chance(0.2), draws.uniform(0.7, 1.4), 1.0)[:, 0]
    flips = 1 - 2 * draws.chance(0.5 * mirroring, 1, 2)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=2).view(-1, 2, 2) * flips
    grid = functional.affine_grid(functional.pad(turn * zoom, (0, 1)), list(views.shape), align_corners=False)
    return functional.grid_sample(views, grid, align_corners=False), landmarks @ turn / zoom


def _blurred(views: Tensor, sigmas_px: Tensor) -> Tensor:
    offsets = torch.arange(-BLUR_REACH_PX, BLUR_REACH_PX + 1, device=views.device)
    rows = (-((offsets / sigmas_px) ** 2) / 2).softmax(dim=3)
    blurred = functional.pad(views, [BLUR_REACH_PX] * 4, mode="reflect").transpose(0, 1)
    for kernels in (rows, rows.mT):
        blurred = functional.conv2d(blurred, kernels, groups=len(views))
    return blurred.transpose(0, 1)


def _contrast(views: Tensor, factors: Tensor) -> Tensor:
    mean = views.mean(dim=PIXELS, keepdim=True)
    return (mean + (views - mean) * factors).clamp(views.amin(PIXELS, True), views.amax(PIXELS, True))


def _coarsened(views: Tensor) -> Tensor:
    """By one factor for the whole batch."""
    small = functional.interpolate(views, scale_factor=float(torch.rand(()) + 1) / 2, mode="nearest-exact")
    return functional.interpolate(small, views.shape[2:], mode="bilinear")


def _gamma(views: Tensor, draws: Draws) -> Tensor:
    """Each view keeps its mean and deviation."""
    gamma = torch.where(draws.chance(0.5), draws.uniform(0.7, 1), draws.uniform(1, 1.5))
    bent = (views - views.amin(PIXELS, True)) ** gamma
    (deviation, mean), (bent_deviation, bent_mean) = (torch.std_mean(v, PIXELS, keepdim=True) for v in (views, bent))
    return (bent - bent_mean) * deviation / bent_deviation.clamp_min(1e-7) + mean
