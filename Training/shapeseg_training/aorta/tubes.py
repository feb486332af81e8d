"""Putting planned chains of balls into one patch. All maps are (Z, Y, X), and are changed in place."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from shapeseg.tensors import to_tensor
from shapeseg_training.aorta.sac_warp import bell, ramp
from shapeseg_training.aorta.source import FAR_MM, Layer
from shapeseg_training.aorta.tube_plan import Artery, LookAlike

FAT_HU = (-105.0, -65.0)
GUT_WALL_HU = 45.0
TISSUES = slice(Layer.ORIGINAL_HU, Layer.UNENHANCED_HU + 1)


@dataclass(frozen=True, eq=False)
class Canvas:
    layers: torch.Tensor
    places_mm: torch.Tensor
    """(3, Z, Y, X): the place in the source that each pixel shows."""
    texture: torch.Tensor
    outside_drawn_mm: torch.Tensor
    """From the wall of the arteries that were drawn."""
    thrombus_mm: torch.Tensor
    pixel_mm: float

    def within(self, distance_mm: torch.Tensor) -> torch.Tensor:
        return (0.5 - distance_mm / (1.6 * self.pixel_mm)).clamp_(0, 1)


def draw_arteries(canvas: Canvas, arteries: list[Artery], sigma_factor: float, rng: np.random.Generator) -> None:
    layers = canvas.layers
    fat_hu = rng.uniform(*FAT_HU) + 8 * canvas.texture
    heights_mm = canvas.places_mm[2, :, :1, :1]
    for artery in arteries:
        if artery.side:
            low_mm, high_mm = artery.replaces_mm
            old = (artery.side * layers[Layer.SIDE] > 0.5) & (heights_mm > low_mm) & (heights_mm < high_mm)
            layers[TISSUES].lerp_(fat_hu, canvas.within(layers[Layer.OUTSIDE_MM] - 1.5) * old)
            layers[Layer.OUTSIDE_MM].masked_fill_(old, FAR_MM)
            layers[Layer.PSEUDO_LABEL].masked_fill_(old, 0)
    for artery in arteries:
        columns = artery.radii_mm, artery.thrombus_mm, artery.external
        outside_mm, radius_mm, thrombus_mm, external = _nearest_ball(canvas, artery.centres_mm, *columns)
        outside_mm = outside_mm.addcmul(canvas.texture, radius_mm, value=0.035)
        outside_mm = outside_mm.maximum(1 - 2 * layers[Layer.FROM_SPINE_MM])
        # An artery mostly lies in a sleeve of fat, which thins to nothing here and there.
        sleeve_mm = rng.uniform(-1, 2.5) + 1.3 * canvas.texture
        sleeve = canvas.within(outside_mm - sleeve_mm) * ramp(layers[Layer.OUTSIDE_MM] / 1.5)
        layers[TISSUES].lerp_(fat_hu, sleeve.mul_(ramp(layers[Layer.FROM_SPINE_MM])))
        nearer = outside_mm < layers[Layer.OUTSIDE_MM]
        # What lies inside the aorta stays the aorta's.
        named = nearer & ((layers[Layer.OUTSIDE_MM] > 0) | (layers[Layer.SIDE].abs() > 0.5))
        layers[Layer.SIDE].masked_fill_(named, artery.side)
        layers[Layer.ZONE] = torch.where(named, external, layers[Layer.ZONE])
        layers[Layer.OUTSIDE_MM].clamp_(max=outside_mm)
        layers[Layer.PSEUDO_LABEL].clamp_(min=bell(0.5 * ((1 + outside_mm / radius_mm) / sigma_factor) ** 2))
        canvas.thrombus_mm.copy_(torch.where(outside_mm < canvas.outside_drawn_mm, thrombus_mm, canvas.thrombus_mm))
        canvas.outside_drawn_mm.clamp_(max=outside_mm)


def draw_look_alike(canvas: Canvas, thing: LookAlike) -> None:
    layers = canvas.layers
    outside_mm = _nearest_ball(canvas, thing.centres_mm, thing.radii_mm)[0].add(canvas.texture, alpha=thing.lumps_mm)
    outside_mm = outside_mm.maximum(thing.gap_mm - layers[Layer.OUTSIDE_MM])
    filling_hu = GUT_WALL_HU + (thing.hu - GUT_WALL_HU) * canvas.within(outside_mm + thing.wall_mm)
    filling_hu.add_(canvas.texture, alpha=2 + thing.hu / 30)
    layers[TISSUES].lerp_(filling_hu, canvas.within(outside_mm).mul_(ramp(layers[Layer.FROM_SPINE_MM])))


def _nearest_ball(canvas: Canvas, centres_mm: np.ndarray, radii_mm: np.ndarray, *more: np.ndarray) -> torch.Tensor:
    """How far each pixel lies outside the chain, and then the nearest ball's radius and its other values."""
    # A distance is smooth, so fine pixels can share one.
    step = 2 if canvas.pixel_mm < 2 else 1
    places_mm = functional.avg_pool2d(canvas.places_mm, step)
    balls = to_tensor(np.column_stack([centres_mm, radii_mm, *more]).astype(np.float32), places_mm.device)
    middle_mm = balls[0, :3]
    distances_mm = torch.cdist(places_mm.flatten(1).T - middle_mm, balls[:, :3] - middle_mm).sub_(balls[:, 3])
    outside_mm, nearest = distances_mm.min(dim=1)
    maps = torch.cat([outside_mm[None], balls[nearest, 3:].T]).view(-1, *places_mm.shape[1:])
    return functional.interpolate(maps, scale_factor=step, mode="bilinear")
