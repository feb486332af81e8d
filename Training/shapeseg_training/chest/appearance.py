"""Augmenting appearance: other hospitals' exposure and processing, disease, devices, and hidden parts."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from shapeseg.chest.network import VIEW_SIZE
from shapeseg_training.chest.draws import Draws
from shapeseg_training.chest.framing import Views

DEVICES = 3


def disguise(views: Views) -> Tensor:
    draws = Draws(len(views.pictures), views.pictures.device)
    pictures = _opacities(views.pictures, views.body, draws)
    pictures = (pictures + _lines(views.body, draws) + _ports(views.body, draws)).clamp(0, 1)
    pictures = _grain(_exposure(pictures, draws), draws)
    return _occlusion(_film_edges(pictures, views, draws), views.body, draws)


def clutter(draws: Draws) -> Tensor:
    """Pictures of nothing: clouds, blobs, gradients and noise, half of them as symmetric as a body."""
    layers = [draws.field(cells, VIEW_SIZE) * draws.uniform(0, 1) ** 4 for cells in (2, 4, 8, 24, VIEW_SIZE)]
    clouds = torch.stack(layers).sum(dim=0)
    clouds = clouds + clouds.flip(3) * draws.chance(0.5)
    return (clouds / clouds.std(dim=(2, 3), keepdim=True).clamp_min(1e-6) * draws.factor(0.7, 12)).sigmoid()


def _opacities(pictures: Tensor, body: Tensor, draws: Draws) -> Tensor:
    """Patchy consolidation, and the haze that rises from the bases of a patient lying down."""
    patches = (draws.field(6, VIEW_SIZE) + 0.35 * draws.field(28, VIEW_SIZE)).mul(2).sigmoid()
    slope = body[:, 1:] + draws.normal(0.5) * body[:, :1]
    haze = ((slope - draws.uniform(-0.2, 0.8)) * draws.uniform(2, 6)).sigmoid()
    cover = torch.maximum(*(shape * draws.uniform(0.1, 0.75) * draws.chance(0.25) for shape in (patches, haze)))
    return pictures + cover * (draws.uniform(0.65, 0.95) - pictures).clamp_min(0)


def _lines(body: Tensor, draws: Draws) -> Tensor:
    """Leads, tubes and catheters."""
    each = DEVICES, 1, 1
    along, across = _turned(body, draws)
    wave = draws.uniform(0, 0.5, *each) * (along * draws.uniform(0.5, 3, *each) + draws.uniform(0, 7, *each)).sin()
    distance = (across - wave - draws.uniform(-1, 1, *each)).abs()
    line = (1.3 - distance / draws.factor(0.006, 0.025, *each)).clamp(0, 1) * (along > draws.uniform(-2, 0.5, *each))
    present = draws.chance(0.35) & draws.chance(0.7, *each)
    return (line * (draws.uniform(0.05, 0.4, *each) * present)).sum(dim=1, keepdim=True)


def _ports(body: Tensor, draws: Draws) -> Tensor:
    """Ports, electrodes and pacemakers: bright ovals, some of them hollow."""
    each = DEVICES, 1, 1
    along, across = _turned(body, draws)
    size = draws.factor(0.03, 0.2, *each)
    x, y = along - draws.uniform(-1, 1, *each), across - draws.uniform(-1, 1, *each)
    radius = torch.hypot(x, y * draws.uniform(1, 1.6, *each))
    oval = (torch.minimum(size - radius, radius - size * draws.uniform(-1.5, 0.8, *each)) * 90).clamp(0, 1)
    present = draws.chance(0.35) & draws.chance(0.7, *each)
    return (oval * (draws.uniform(0.15, 0.8, *each) * present)).sum(dim=1, keepdim=True)


def _turned(body: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    angle = draws.uniform(0, 2 * math.pi, DEVICES, 1, 1)
    x, y = body.split(1, dim=1)
    return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()


def _exposure(pictures: Tensor, draws: Draws) -> Tensor:
    pictures = pictures.clamp_min(1e-4) ** draws.normal(0.35).exp()
    pictures = pictures + draws.uniform(-0.1, 0.1) * (pictures * 2 * math.pi + draws.uniform(0, 7)).sin()
    # Edge enhancement flattens the large structures.
    broad = functional.interpolate(functional.avg_pool2d(pictures, 32), size=VIEW_SIZE, mode="bilinear")
    pictures = pictures - (broad - 0.5) * draws.uniform(-0.2, 0.6) * draws.chance(0.4)
    pictures = pictures + draws.field(3, VIEW_SIZE) * draws.uniform(0, 0.1)
    burnt = draws.uniform(0, 0.25, 2, 1, 1) * draws.chance(0.15, 2, 1, 1)
    return pictures.clamp(burnt[:, :1] - 0.05, 1.05 - burnt[:, 1:])


def _grain(pictures: Tensor, draws: Draws) -> Tensor:
    soft = functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)
    pictures = pictures + (soft - pictures) * draws.uniform(-1.2, 1.1) * draws.chance(0.5)
    small = functional.interpolate(functional.avg_pool2d(soft, 2), size=VIEW_SIZE, mode="bilinear")
    pictures = torch.where(draws.chance(0.07), small, pictures)
    pictures = pictures + torch.randn_like(pictures) * draws.factor(0.002, 0.05) * draws.chance(0.5)
    levels = draws.factor(14, 80)
    return torch.where(draws.chance(0.1), (pictures * levels).round() / levels, pictures)


def _film_edges(pictures: Tensor, views: Views, draws: Draws) -> Tensor:
    """The film ends, at times inside the lungs. Beyond it is black, a grey shutter, or more of the same."""
    reach = draws.uniform(0.82, 1.25, 4, 1, 1) + 9 * draws.chance(0.9, 4, 1, 1)
    inside = ((views.body < reach[:, :2]) & (views.body > -reach[:, 2:])).all(dim=1, keepdim=True)
    inside = inside & (views.on_film | draws.chance(0.25))
    return torch.where(inside, pictures, draws.uniform(0, 1.2).clamp_max(1) * draws.chance(0.2))


def _occlusion(pictures: Tensor, body: Tensor, draws: Draws) -> Tensor:
    """A rectangle, mostly black, over up to three quarters of the chest's width."""
    offsets = body - draws.uniform(-1.05, 1.05, 2, 1, 1)
    half = draws.uniform(0.15, 0.75) * draws.factor(0.85, 1.18, 2, 1, 1)
    hidden = (offsets.abs() < half).all(dim=1, keepdim=True) & draws.chance(0.3)
    return torch.where(hidden, draws.uniform(0, 1.2).clamp_max(1) * draws.chance(0.35), pictures)
