"""The paper's data: one square region of each scan, and batches drawn from those with its augmentation."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch.nn import functional

from shapeseg.aorta.labels import AORTA, LEFT_ILIAC
from shapeseg.aorta.model import Preprocessing
from shapeseg.aorta.paper import resize
from shapeseg.tensors import to_tensor
from shapeseg.volume import Volume
from shapeseg_training.aorta.appearance import blur
from shapeseg_training.aorta.dataset import WINDOW_HU, Case
from shapeseg_training.aorta.paper.scales import SLICES_A_STEP, Scale
from shapeseg_training.aorta.pseudo_labels import ON_OUTLINE, pseudo_labels

REACH = 1.5  # of the region's side is kept, so that a turned window has no empty corners
DISTORTION, DISTORTED_SHARE = 0.2, 0.5
SLIGHT_TURN_RAD = np.pi / 8
CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)


@dataclass(frozen=True, eq=False)
class Region:
    case: Case
    layers: torch.Tensor
    """(Z, 3, Y, X) at the network's pixel size and with the margin: the image, the vessel and the pseudo label."""
    truth: np.ndarray
    """The vessel at 1 mm, without the margin."""

    def centre(self) -> torch.Tensor:
        side = self.layers.shape[-1]
        margin = round(side * (1 - 1 / REACH) / 2)
        return self.layers[..., margin : side - margin, margin : side - margin].float()


# A table trains many rows on the same regions.
@lru_cache(maxsize=64)
def cut_region(case: Case, scale: Scale, sigma_factor: float, device: torch.device) -> Region:
    """In place of the paper's hand: the slices that hold the vessel, round the median of its centres on them."""
    labels = _to_common_iliacs(case)
    marked = np.flatnonzero(labels.any(axis=(1, 2)))
    centre_yx = np.median([np.argwhere(labels[k]).mean(axis=0) for k in marked], axis=0).round().astype(int)
    half_mm = round(scale.side * scale.pixel_mm / 2)

    def cut(voxels: np.ndarray, half: int, outside: float) -> np.ndarray:
        padded = np.pad(voxels[marked[0] : marked[-1] + 1], [(0,), (half,), (half,)], constant_values=outside)
        return padded[:, centre_yx[0] :, centre_yx[1] :][:, : 2 * half, : 2 * half]

    hu, vessel = (
        cut(case.scan.voxels, round(REACH * half_mm), WINDOW_HU[0]),
        cut(labels, round(REACH * half_mm), 0),
    )
    layers = to_tensor(np.stack([hu, vessel > 0, pseudo_labels(vessel > 0, sigma_factor)], dtype=np.float32), device)
    layers[0] = Preprocessing().normalise(layers[0])
    side = round(REACH * scale.side)
    resized = torch.stack([resize(layer, side, side) for layer in layers], dim=1)
    return Region(case, resized.half(), cut(labels, half_mm, 0) > 0)


def ellipses_only(case: Case, count: int) -> Case:
    """Keeps `count` of the marked slices, evenly spread, and of each mark only what its Gaussian says."""
    labels = _to_common_iliacs(case)
    marked = np.flatnonzero(labels.any(axis=(1, 2)))
    kept = np.unique(marked[((np.arange(count) + 0.5) * len(marked) / count).astype(int)])
    inside = pseudo_labels(labels[kept] > 0) >= ON_OUTLINE
    return replace(case, scan=Volume(case.scan.voxels[kept], case.scan.ijk_to_ras), labels=inside * np.uint8(AORTA))


def _to_common_iliacs(case: Case) -> np.ndarray:
    """The paper's task ends there."""
    return case.labels * (case.labels <= LEFT_ILIAC)


def draw_batch(
    regions: list[Region], window: tuple[int, ...], any_way_up: bool, rng: np.random.Generator
) -> torch.Tensor:
    """(3, N, 1, *window): turned, distorted in perspective and blurred; if `any_way_up`, flipped too."""
    depth = window[0] if len(window) == 3 else 1
    lengths = np.array([len(region.layers) for region in regions])
    chosen = rng.choice(len(regions), SLICES_A_STEP // depth, p=lengths / lengths.sum())
    middles = rng.integers(lengths[chosen])
    device = regions[0].layers.device
    slices = np.clip(middles[:, None] + np.arange(depth) - depth // 2, 0, lengths[chosen, None] - 1)
    stacks = torch.stack([regions[n].layers[k] for n, k in zip(chosen, to_tensor(slices, device), strict=True)])

    steps = torch.linspace(1 / window[-1] - 1, 1 - 1 / window[-1], window[-1], device=device)
    pixels = functional.pad(torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2), (0, 1), value=1.0)
    warps = to_tensor(np.stack([_warp(any_way_up, rng) for _ in chosen], dtype=np.float32), device)
    places = pixels @ warps[:, None].mT
    warped = functional.grid_sample(
        stacks.flatten(1, 2).float(), places[..., :2] / places[..., 2:], padding_mode="border", align_corners=False
    )
    layers = warped.unflatten(1, (depth, 3)).movedim(2, 0).contiguous()
    blurred = to_tensor(rng.random(len(chosen), np.float32), device)
    layers[0] = torch.lerp(layers[0], blur(layers[0]), blurred[:, None, None, None])
    return layers.view(3, -1, 1, *window)


def _warp(any_way_up: bool, rng: np.random.Generator) -> np.ndarray:
    """The homography from the window to the region with its margin, both spanning -1..1."""
    inwards = DISTORTION * rng.random((4, 2), np.float32) * (rng.random() < DISTORTED_SHARE)
    angle = rng.uniform(-1, 1) * (np.pi if any_way_up else SLIGHT_TURN_RAD)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    shown = (CORNERS * (rng.choice([-1, 1], 2) if any_way_up else 1)) @ turn / REACH
    return cv2.getPerspectiveTransform(CORNERS * (1 - inwards), shown.astype(np.float32))
