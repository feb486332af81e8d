"""What a patch looks like: its contrast phase, what fills the vessel, and the scanner that took it."""

from functools import cache

import numpy as np
import torch
from torch.nn import functional

from shapeseg.tensors import to_tensor
from shapeseg_training.aorta.contrast import ENHANCED_AORTA_HU, UNENHANCED_HU
from shapeseg_training.aorta.dataset import WINDOW_HU
from shapeseg_training.aorta.sac_plan import WALL_MM
from shapeseg_training.aorta.sac_warp import Growth, Plan, bell, length, ramp
from shapeseg_training.aorta.source import Layer, Source

Draws = dict[str, float | np.ndarray]


def plan_tissue(source: Source, has_sac: bool, has_tubes: bool, rng: np.random.Generator) -> Draws:
    enhanced = source.aorta_hu >= ENHANCED_AORTA_HU
    # A trace either way of none keeps organs a few units apart, as they are without contrast.
    contrast = rng.uniform(-0.1, 0.1) if rng.random() < 0.5 else rng.choice([1.0, rng.uniform(0.3, 1.3)])
    # In an angiogram the arteries are bright before anything else is.
    arterial_hu = rng.uniform(60, 400) * (rng.random() < 0.15)
    plain_hu = UNENHANCED_HU if enhanced else source.aorta_hu
    blood_hu = plain_hu + contrast * (source.aorta_hu - plain_hu) + rng.normal(0, 4)
    # Some sacs keep their own stretched wall and blood; the rest are painted afresh.
    painted = rng.random() < 0.8
    return {
        "contrast": contrast,
        "arterial_hu": arterial_hu,
        "blood_hu": blood_hu,
        "thrombus_hu": rng.uniform(15, 50) if rng.random() < 0.7 else min(blood_hu, 55),
        "wall_hu": rng.uniform(30, 55) + 25 * enhanced * contrast * rng.random(),
        "mottle_hu": rng.uniform(0, 7),
        "painted": painted,
        "push": rng.uniform(0.25, 0.97) if painted else 1.0,
        "give": rng.uniform(0.7, 2.5),
        "drape_mm": rng.uniform(2, 6),
        "spine_yields_mm": 0.0 if painted and rng.random() < 0.92 else 60.0,
        "iliac_growth_mm": rng.uniform(1, 9, 2) * (rng.random(2) < (0.3 if has_sac else 0.06)),
        "edge_mm": rng.uniform(0.25, 0.6),
        "calcium_above": rng.uniform(-0.3, 1.8)
        if rng.random() < (0.7 if has_sac else 0.5 if has_tubes else 0.3)
        else 99.0,
        "calcium_hu": rng.uniform(100, 550),
        "plaque_mm": rng.uniform(1, 2.4) if rng.random() < 0.4 else 1.0,
        # Calcium can line the channel or lie in the clot, with thrombus outside it.
        "lining_above": rng.uniform(-0.3, 1.2) if rng.random() < 0.3 else 99.0,
        "lump_above": rng.uniform(1.3, 2.6) if rng.random() < 0.25 else 99.0,
        "ragged_mm": rng.uniform(0.6, 2.6),
        "grain_hu": rng.uniform(0, 4),
        "drawn_wall_mm": rng.uniform(0, 1.3),
        # Real noise would be stretched with the anatomy, and would stop at the painted wall.
        "real_noise": 0.0 if has_sac or has_tubes or rng.random() < 0.15 else 1.0,
    }


def plan_scanner(real_noise: float, slice_count: int, slice_mm: float, rng: np.random.Generator) -> Draws:
    thickness_mm = rng.choice(
        [0.0, rng.uniform(2, 5.5), rng.uniform(5, 10)], p=[0.55, 0.33, 0.12] if real_noise else [0.3, 0.55, 0.15]
    )
    # A pixel of the locator is the mean of many of the scan's.
    quiet = 1.0 if slice_mm < 4 else 0.5
    return {
        "gain": rng.uniform(0.88, 1.12),
        "shift_hu": rng.normal(0, 7),
        "fat_gain": rng.uniform(0.55, 1.15) if rng.random() < 0.3 else 1.0,
        "shading_hu": rng.uniform(0, 8),
        "blur": rng.uniform(-0.7, 1.0) * (rng.random() < 0.6),
        "noise_hu": quiet * np.exp(rng.uniform(np.log(3 if real_noise else 5), np.log(32))),
        "noise_blur": rng.uniform(0, 1.0) * (quiet == 1),
        "slicing": _slicing(slice_count, max(1.0, thickness_mm / slice_mm), rng.random()),
    }


def _slicing(count: int, thickness: float, phase: float) -> np.ndarray:
    """The matrix that averages slices into thicker ones and interpolates those back."""
    if thickness == 1:
        return np.eye(count)
    centres = np.arange(-phase * thickness, count - 1 + thickness, thickness)
    distances = np.abs(centres[:, None] - np.arange(count))
    average = np.clip((thickness + 1) / 2 - np.abs(centres.clip(0, count - 1)[:, None] - np.arange(count)), 0, 1)
    return np.maximum(0, 1 - distances / thickness).T @ (average / average.sum(axis=1, keepdims=True))


def smooth_noise(like: torch.Tensor, cell: tuple[int, int, int]) -> torch.Tensor:
    """About unit variance, with features of `cell` voxels."""
    count, *shape = like.shape
    slices, rows, columns = (to_tensor(_bumps(size, step), like.device) for size, step in zip(shape, cell, strict=True))
    coarse = torch.randn(count, slices.shape[1], rows.shape[1] * columns.shape[1], device=like.device)
    return rows @ (slices @ coarse).view(count, -1, rows.shape[1], columns.shape[1]) @ columns.T


@cache
def _bumps(size: int, step: int) -> np.ndarray:
    weights = np.exp(-((np.arange(size)[:, None] / step - np.arange(-1, size // step + 2)) ** 2))
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)


def paint(
    layers: torch.Tensor,
    outside_mm: torch.Tensor,
    growth: Growth,
    drawn: tuple[torch.Tensor, torch.Tensor] | None,
    plan: Plan,
    present: set[str],
    pixel_mm: float,
) -> torch.Tensor:
    """Hounsfield units for the warped layers, with the vessel filled wherever it has grown.

    `drawn` is the distance from the wall of any drawn arteries, and the depth of their thrombus.
    `present` names the plan's values that are not zero throughout.
    """
    plain, smooth = layers[Layer.UNENHANCED_HU], layers[Layer.DENOISED_HU]
    hu = torch.lerp(plain, smooth, plan["contrast"]).addcmul_(plan["real_noise"], layers[Layer.ORIGINAL_HU] - smooth)
    edge_mm = plan["edge_mm"] * pixel_mm

    def within(distance_mm: torch.Tensor) -> torch.Tensor:
        return (distance_mm / -edge_mm).clamp_min_(-30).sigmoid_()

    texture = smooth_noise(hu, (6, round(12 / pixel_mm), round(12 / pixel_mm)))
    flecks = smooth_noise(hu, (3, max(1, round(4 / pixel_mm)), max(1, round(4 / pixel_mm))))
    in_sac = ramp(plan["growth_mm"] / 2) * ramp((4 - growth.outside_sac_mm) / 2)
    painted = in_sac * plan["painted"]
    lumen = inside_wall = within(outside_mm + WALL_MM)
    patchy = torch.add(0.6 * texture, flecks, alpha=0.8)
    plaque = _shell((outside_mm + (WALL_MM - 1)) / plan["plaque_mm"] + 1, pixel_mm)
    dense_hu = plaque.mul_(ramp(patchy - plan["calcium_above"])).mul_(plan["calcium_hu"])
    if "growth_mm" in present:
        channel_mm = _outside_channel_mm(growth, texture, plan)
        lumen = inside_wall * (1 - painted * within(-channel_mm))
        lining = ramp(-patchy - plan["lining_above"]).mul_(_shell(channel_mm / plan["plaque_mm"], pixel_mm))
        lumps = ramp(patchy - plan["lump_above"]).mul_(1 - lumen)
        dense_hu.addcmul_(lining.add_(lumps).mul_(inside_wall).mul_(painted), plan["calcium_hu"])
        if "graft" in present:
            dense_hu += 600 * plan["graft"] * in_sac * ramp(0.6 + flecks) * _shell(channel_mm, pixel_mm)

    if drawn:
        outside_drawn_mm, thrombus_mm = drawn
        own = ramp(outside_mm - outside_drawn_mm + 1.5).mul_(1 - in_sac)
        inside_wall = inside_wall.lerp(within(outside_mm + plan["drawn_wall_mm"]), own)
        channel = within(outside_mm + plan["drawn_wall_mm"] + thrombus_mm * (1 + 0.7 * texture).clamp_min_(0))
        lumen = lumen.lerp(channel, own)
        painted = painted.maximum(ramp(1.5 - outside_drawn_mm))

    filling = torch.lerp(plan["wall_hu"], plan["thrombus_hu"], inside_wall)
    filling.addcmul_(plan["mottle_hu"], texture).lerp_(plan["blood_hu"], lumen).addcmul_(plan["grain_hu"], flecks)
    widened = ramp(layers[Layer.OUTSIDE_MM] - outside_mm)
    hu.lerp_(filling, within(outside_mm).mul_(torch.maximum(painted, widened)))
    return hu.addcmul_(plan["arterial_hu"], lumen).add_(dense_hu)


def _outside_channel_mm(growth: Growth, texture: torch.Tensor, plan: Plan) -> torch.Tensor:
    """From the ragged channel through the thrombus, or from the nearer limb of a graft."""
    limbs = (plan["lumen_offset_mm"] + side * plan["limb_offset_mm"] for side in (1, -1))
    from_limbs_mm = torch.minimum(*(length(growth.relative_mm - limb_mm) for limb_mm in limbs))
    return from_limbs_mm.sub_(plan["lumen_mm"]).addcmul_(texture, (1 - plan["graft"]) * plan["ragged_mm"])


def _shell(distance_mm: torch.Tensor, pixel_mm: float) -> torch.Tensor:
    return bell((distance_mm / pixel_mm) ** 2) / pixel_mm**2


def scan(hu: torch.Tensor, plan: Plan, slicing: torch.Tensor) -> torch.Tensor:
    """Another scanner's view of (N, Z, Y, X) Hounsfield units: its calibration, kernel, slices and noise."""
    # What the window clipped to its floor is air, which must stay on the floor whatever is added.
    air = ramp((WINDOW_HU[0] + 8 - hu) / 7)
    hu = torch.where(hu < 0, hu * plan["fat_gain"], hu) * plan["gain"] + plan["shift_hu"]
    hu = hu + plan["shading_hu"] * smooth_noise(hu, (12, 32, 32))
    hu = torch.lerp(hu, hu.new_full((), WINDOW_HU[0]), air).clamp(*WINDOW_HU)
    hu = torch.lerp(hu, blur(hu), plan["blur"])
    noise = torch.randn_like(hu)
    noise = torch.lerp(noise, blur(noise), plan["noise_blur"])
    hu, noise = ((slicing @ values.flatten(2)).view_as(values) for values in (hu, noise))
    return hu + noise * (plan["noise_hu"] / noise.square().mean(dim=(1, 2, 3), keepdim=True).sqrt()) * (1 - air)


def blur(values: torch.Tensor) -> torch.Tensor:
    padded = functional.pad(values, (1, 1, 1, 1), mode="replicate")
    rows = (padded[..., :-2, :] + padded[..., 2:, :]).add_(padded[..., 1:-1, :], alpha=2)
    return (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=2).div_(16)
