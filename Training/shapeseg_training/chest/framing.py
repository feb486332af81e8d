"""Augmenting geometry: how a film is framed, tilted and bent. Lengths are in half sizes of the lungs' box."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from shapeseg.chest.network import VIEW_MARGINS, view_grid
from shapeseg.chest.point_cloud import sample
from shapeseg.chest.structures import HEART, LUNGS
from shapeseg_training.chest.draws import Draws

FIELD_SIZE, FIELD_EXTENT = 32, 2.0


class Frames(NamedTuple):
    """B × 2 each: a view's half size, and its centre's offset from the lungs' centre."""

    zoom: Tensor
    shift: Tensor


class Views(NamedTuple):
    pictures: Tensor
    landmarks: Tensor
    on_film: Tensor
    """Which pixels lie on the film."""
    body: Tensor
    """B × 2 × H × W: each pixel's place in the lungs' box."""


def lung_boxes(landmarks: Tensor) -> Tensor:
    """B × 4: centre and half size."""
    low, high = landmarks[:, LUNGS].aminmax(dim=1)
    return torch.cat([low + high, high - low], dim=1) / 2


def close_frames(draws: Draws) -> Frames:
    """As the cascade sees a film, allowing for the survey's errors."""
    zoom = sum(VIEW_MARGINS) / len(VIEW_MARGINS) * draws.factor(0.92, 1.1, 1) * draws.normal(0.04, 2).exp()
    return Frames(zoom, draws.normal(0.045, 2) * (1 + draws.chance(0.15, 1)))


def film_frames(draws: Draws) -> Frames:
    """As hospitals frame a chest: from cut at the edges to lost in the middle."""
    size = torch.where(draws.chance(0.6, 1), draws.factor(1.0, 1.7, 1), draws.factor(1.2, 3.0, 1))
    zoom = (size * draws.normal(0.14, 2).exp()).clamp_min(0.88)
    return Frames(zoom, (zoom - 0.8) * draws.uniform(-0.75, 0.75, 2))


def part_frames(draws: Draws) -> Frames:
    """Too little of a chest to outline: one lung, which is much like a lateral view, or some small part."""
    side = draws.chance(0.5, 1) * 2 - 1
    width = draws.uniform(0.45, 0.75, 1)
    one_lung = draws.chance(0.5, 1)
    zoom = torch.where(one_lung, torch.cat([width, draws.uniform(0.9, 1.5, 1)], dim=1), draws.uniform(0.25, 0.55, 2))
    shift = torch.cat([side * (width + draws.uniform(-0.12, 0.1, 1)), draws.normal(0.15, 1)], dim=1)
    return Frames(zoom, torch.where(one_lung, shift, draws.uniform(-1.3, 1.3, 2)))


def frame(films: Tensor, landmarks: Tensor, frames: Frames) -> Views:
    """Views of B × 1 × H × W films, each tilted and bent at random, with the landmarks where they went."""
    draws = Draws(len(films), films.device)
    angle = draws.normal(0.06, 1) * (1 + 2 * draws.chance(0.2, 1))
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=2).view(-1, 2, 2)
    centre, half = lung_boxes(landmarks @ turn)[:, None].split(2, dim=2)
    in_box = (landmarks @ turn - centre) / half
    field = _bends(draws, in_box[:, HEART.span].mean(dim=1))

    def bend(points: Tensor) -> Tensor:
        return sample(field, (points[:, None] / FIELD_EXTENT).clamp(-0.95, 0.95))[:, 0]

    grid = view_grid(films.device)
    body = grid.view(1, -1, 2) * frames.zoom[:, None] + frames.shift[:, None]
    on_box = (body + bend(body)) * half + centre
    source = (on_box[..., :1] * turn[:, None, :, 0] + on_box[..., 1:] * turn[:, None, :, 1]).view(-1, *grid.shape)
    pictures = functional.grid_sample(films, source, padding_mode="border", align_corners=False)
    # The field says where each pixel comes from, so the landmarks need its inverse.
    bent = in_box
    for _ in range(8):
        bent = in_box - bend(bent)
    on_film = (source.abs() < 1).all(dim=3)[:, None]
    in_view = (bent - frames.shift[:, None]) / frames.zoom[:, None]
    return Views(pictures, in_view, on_film, body.mT.reshape(len(films), 2, *grid.shape[:2]))


def _bends(draws: Draws, heart_centres: Tensor) -> Tensor:
    """Smooth random bends, and a heart that grows or shrinks."""
    steps = torch.linspace(-FIELD_EXTENT, FIELD_EXTENT, FIELD_SIZE, device=draws.device)
    from_heart = torch.stack(torch.meshgrid(steps, steps, indexing="xy")) - heart_centres[..., None, None]
    falloff = (-from_heart.square().sum(dim=1, keepdim=True) / 0.5).exp()
    growth = draws.uniform(-0.15, 0.35) * draws.uniform(0.4, 1, 2, 1, 1) * draws.chance(0.5)
    broad = draws.field(5, FIELD_SIZE, 2) * draws.uniform(0, 0.09)
    return broad + draws.field(11, FIELD_SIZE, 2) * draws.uniform(0, 0.025) - growth * from_heart * falloff
