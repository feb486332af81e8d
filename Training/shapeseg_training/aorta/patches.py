"""Batches of augmented patches. Choices are drawn on the host; every pixel is made on the training device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from shapeseg.aorta.model import RENAL_REACH_MM
from shapeseg.tensors import to_array, to_tensor
from shapeseg_training.aorta import appearance
from shapeseg_training.aorta.appearance import Draws
from shapeseg_training.aorta.dataset import WINDOW_HU
from shapeseg_training.aorta.sac_plan import plan_sac
from shapeseg_training.aorta.sac_warp import Plan, bell, grow, length, no_growth, ramp, straightened
from shapeseg_training.aorta.scenes import Scene
from shapeseg_training.aorta.source import FAR_MM, RANGES, Layer, Stack
from shapeseg_training.aorta.tubes import Canvas, draw_arteries, draw_look_alike

VECTORS = {"iliac_growth_mm", "across_mm", "down_mm"}


@dataclass(frozen=True)
class PatchRecipe:
    shape: tuple[int, ...]
    pixel_mm: float
    whole_body: bool
    sigma_factor: float = 1.0


@dataclass(frozen=True)
class Patches:
    """The maps are (N, 1, Z, Y, X)."""

    hu: torch.Tensor
    vessel: torch.Tensor
    side: torch.Tensor
    zone: torch.Tensor
    pseudo_label: torch.Tensor
    above_renal: torch.Tensor
    """(2, N, Z, 1, 1): the least and the most that the RENAL channel may say of each slice."""
    places_mm: torch.Tensor
    """(3, N, Z, Y, X): the place in the source that each pixel shows. Past the scan's end, heights go on."""
    in_scan: torch.Tensor
    """(N, Z, 1, 1): 0 for a slice that repeats the scan's last."""


def make_patches(scenes: list[Scene], recipe: PatchRecipe, rng: np.random.Generator) -> Patches:
    """One patch of each scene."""
    stacks = [s.source.whole if recipe.whole_body or s.far else s.source.near for s in scenes]
    device = stacks[0].layers.device
    draws = [_draw(scene, recipe, rng) for scene in scenes]
    slicing = to_tensor(np.stack([draw.pop("slicing") for draw in draws]).astype(np.float32), device)
    plan = _to_device(draws, device)

    rows, columns = (torch.arange(size, device=device) - (size - 1) / 2 for size in recipe.shape[1:])
    at_mm = plan["centre_mm"] + plan["across_mm"] * columns + plan["down_mm"] * rows[:, None]
    cell = round(20 / recipe.pixel_mm), round(40 / recipe.pixel_mm), round(40 / recipe.pixel_mm)
    at_mm = at_mm + plan["elastic_mm"] * torch.stack([appearance.smooth_noise(at_mm[0], cell) for _ in "xy"])

    relative_mm = straightened(at_mm, plan)
    # Read from the draws, since asking the device would wait for it.
    present = {name for name in ("growth_mm", "graft") if any(np.any(draw[name]) for draw in draws)}
    if "growth_mm" in present:
        growth = grow(relative_mm, _sample(stacks, draws, at_mm, slice(Layer.FROM_SPINE_MM, None))[0], plan)
    else:
        growth = no_growth(relative_mm, plan)
    layers = _sample(stacks, draws, growth.from_mm, slice(None))
    places_mm = torch.cat([growth.from_mm, plan["z_mm"].expand_as(at_mm[:1])])
    drawn = _draw_tubes(scenes, layers, places_mm, recipe, rng)

    side = layers[Layer.SIDE]
    wider_mm = plan["iliac_bulge"] * (
        side.clamp(0, 1) * plan["iliac_growth_mm"][0] - side.clamp(-1, 0) * plan["iliac_growth_mm"][1]
    )
    wider_mm = wider_mm * ramp(layers[Layer.FROM_SPINE_MM] / 4)
    outside_mm = layers[Layer.OUTSIDE_MM] - wider_mm
    outside_mm = torch.where(plan["painted"] > 0, torch.minimum(outside_mm, growth.outside_sac_mm), outside_mm)
    # A power widens a Gaussian; 6 mm is an iliac's radius.
    widened = bell(layers[Layer.PSEUDO_LABEL].clamp_min(1e-30).log_() * -((6 / (6 + wider_mm)) ** 2))
    pseudo_label = torch.maximum(widened * (layers[Layer.PSEUDO_LABEL] > 0), growth.pseudo_label)

    hu = appearance.paint(layers, outside_mm, growth, drawn, plan, present, recipe.pixel_mm)
    in_view = length(at_mm - plan["view_centre_mm"]) < plan["view_radius_mm"]
    hu = appearance.scan(torch.where(in_view, hu, WINDOW_HU[0]), plan, slicing)
    beside_sac = growth.outside_sac_mm > 0
    places_mm[2] = plan["free_z_mm"]
    return Patches(
        hu=hu[:, None],
        vessel=((0.5 - outside_mm / recipe.pixel_mm).clamp(0, 1) * in_view)[:, None],
        side=(side * beside_sac * plan["mirror"])[:, None],
        zone=(layers[Layer.ZONE] * beside_sac)[:, None],
        pseudo_label=(pseudo_label * in_view)[:, None],
        above_renal=plan["above_renal"],
        places_mm=places_mm,
        in_scan=plan["in_scan"],
    )


def _draw_tubes(
    scenes: list[Scene], layers: torch.Tensor, places_mm: torch.Tensor, recipe: PatchRecipe, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor] | None:
    """Changes the layers, and returns what `appearance.paint` must know of the arteries."""
    outside_drawn_mm, thrombus_mm = torch.full_like(layers[0], FAR_MM), torch.zeros_like(layers[0])
    cell = max(1, round(5 / recipe.pixel_mm)), round(9 / recipe.pixel_mm), round(9 / recipe.pixel_mm)
    for n, scene in enumerate(scenes):
        if scene.arteries or scene.look_alikes:
            texture = appearance.smooth_noise(layers[0, :1], cell)[0]
            canvas = Canvas(
                layers[:, n], places_mm[:, n], texture, outside_drawn_mm[n], thrombus_mm[n], recipe.pixel_mm
            )
            draw_arteries(canvas, scene.arteries, recipe.sigma_factor, rng)
            for thing in scene.look_alikes:
                draw_look_alike(canvas, thing)
    return (outside_drawn_mm, thrombus_mm) if any(scene.arteries for scene in scenes) else None


def _draw(scene: Scene, recipe: PatchRecipe, rng: np.random.Generator) -> Draws:
    source, sac = scene.source, scene.sac
    course, count, end_mm = source.course, recipe.shape[0], source.whole.end_mm
    size_mm = recipe.pixel_mm * np.array([recipe.shape[2], recipe.shape[1], 2 * count])
    focus_mm = scene.focus_mm + rng.uniform(-1, 1, 3) * size_mm * scene.jitter

    # Slices past the ends of a scan repeat the last one, here as in inference.
    stretch = np.exp(rng.uniform(-0.3, 0.2))
    ends_mm = np.array([0, end_mm[2]])
    if rng.random() < 0.15:
        ends_mm = np.clip(focus_mm[2] + size_mm[2] * rng.uniform([-0.6, 0.02], [-0.02, 0.6]), *ends_mm)
    free_z_mm = focus_mm[2] + (np.arange(count) - count / 2) * 2 * recipe.pixel_mm * stretch
    z_mm = np.clip(free_z_mm, *ends_mm)
    height_mm = z_mm - z_mm[count // 2]

    angle = rng.normal(0, 0.15) if rng.random() < 0.9 else rng.uniform(-0.8, 0.8)
    mirror = -1.0 if rng.random() < scene.mirror_share else 1.0
    scale_mm = recipe.pixel_mm * np.exp(rng.uniform(-0.25, 0.2) + rng.uniform(-0.08, 0.08, 2))
    tissue = appearance.plan_tissue(source, sac is not None, bool(scene.arteries or scene.look_alikes), rng)
    above_renal = (z_mm[:, None] - source.renal_bounds_mm[::-1]) / stretch / RENAL_REACH_MM
    return {
        "z_mm": z_mm,
        "free_z_mm": free_z_mm,
        "in_scan": z_mm == free_z_mm,
        # Shearing the slices stands for tilt, and keeps each one a slice of the scan.
        "centre_mm": focus_mm[:2] + height_mm[:, None] * rng.normal(0, 0.1, 2),
        "across_mm": mirror * scale_mm[0] * np.array([np.cos(angle), np.sin(angle)]),
        "down_mm": scale_mm[1] * np.array([-np.sin(angle), np.cos(angle)]),
        "mirror": mirror,
        "elastic_mm": rng.uniform(0, 1.5 if sac else 3),
        "view_centre_mm": np.tile(focus_mm[:2] + rng.normal(0, 15, 2), (count, 1)),
        "view_radius_mm": rng.uniform(90, 170) if rng.random() < 0.2 else 1e4,
        "iliac_bulge": np.exp(-(((z_mm - course.bottom_mm + rng.uniform(10, 35)) / rng.uniform(15, 40)) ** 2)),
        "above_renal": above_renal.clip(-1, 1),
        "sigma_factor": recipe.sigma_factor,
        **plan_sac(course, sac, z_mm, rng),
        **tissue,
        **appearance.plan_scanner(float(tissue["real_noise"]), count, 2 * recipe.pixel_mm, rng),
    }


def _to_device(draws: list[Draws], device: torch.device) -> Plan:
    plan = {}
    for name in draws[0]:
        values = np.array([draw[name] for draw in draws], np.float32)
        if name in VECTORS or values.ndim == 1:
            values = values[:, None]
        if values.ndim == 3:
            values = np.moveaxis(values, -1, 0)
        plan[name] = to_tensor(values, device)[..., None, None]
    return plan


def _sample(stacks: list[Stack], draws: list[Draws], at_mm: torch.Tensor, which: slice) -> torch.Tensor:
    """The chosen layers at the given places, as (layer, N, Z, Y, X) in their own units."""
    device = at_mm.device
    sampled = at_mm.new_empty(len(RANGES[which]), *at_mm.shape[1:])
    for index, (stack, draw) in enumerate(zip(stacks, draws, strict=True)):
        part, places_mm = stack, at_mm[:, index]
        # A CPU would spend most of its time on pixels that it never reads; a GPU would wait for these bounds.
        if not at_mm.is_cuda:
            part = stack.around(to_array(places_mm.amin(dim=(1, 2, 3))), to_array(places_mm.amax(dim=(1, 2, 3))))
        bounds_mm = np.array([part.origin_mm, part.end_mm - part.origin_mm], np.float32)[:, :2]
        origin_mm, extent_mm = to_tensor(bounds_mm, device)[..., None, None, None]
        grid = torch.addcmul(-1 - 2 * origin_mm / extent_mm, places_mm, 2 / extent_mm).movedim(0, -1)
        slab = _slab(part.layers[which], np.asarray(draw["z_mm"]) / stack.spacing_mm[2])
        sampled[:, index] = functional.grid_sample(slab, grid, padding_mode="border", align_corners=True).transpose(
            0, 1
        )
    low, high = to_tensor(RANGES[which].T, device)[..., None, None, None, None]
    return torch.addcmul(low, sampled, (high - low) / 255, out=sampled)


def _slab(layers: torch.Tensor, positions: np.ndarray) -> torch.Tensor:
    """Slices interpolated between the scan's, as (Z, layer, Y, X)."""
    below = np.floor(positions).astype(np.int64)
    neighbours = to_tensor(np.stack([below, np.minimum(below + 1, layers.shape[1] - 1)]), layers.device)
    weights = to_tensor((positions - below).astype(np.float32), layers.device)
    lower, upper = (layers.transpose(0, 1).index_select(0, slices).float() for slices in neighbours)
    return lower.lerp_(upper, weights[:, None, None, None])
