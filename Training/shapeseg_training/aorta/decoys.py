"""Heads, legs and water phantoms made by code: the labelled scans hold none, and none of them has an aorta."""

from functools import cache

import numpy as np
import torch

from shapeseg.tensors import to_tensor
from shapeseg_training.aorta.dataset import WINDOW_HU
from shapeseg_training.aorta.source import FAR_MM, Course, Source, Stack, pack

SHAPE, SPACING_MM = (50, 100, 100), np.array([3.0, 3.0, 6.0])
BONE_HU = WINDOW_HU[1]


@cache
def decoy(seed: int, device: torch.device) -> Source:
    rng = np.random.default_rng(seed)
    z, y, x = np.ix_(*((np.arange(size) - size / 2) * mm for size, mm in zip(SHAPE, SPACING_MM[::-1], strict=True)))
    hu = np.full(SHAPE, WINDOW_HU[0])

    def fill(centre_mm: np.ndarray, radii_mm: np.ndarray, value: float) -> None:
        reach = ((x - centre_mm[0]) / radii_mm[0]) ** 2 + ((y - centre_mm[1]) / radii_mm[1]) ** 2
        distance_mm = (np.sqrt(reach + ((z - centre_mm[2]) / radii_mm[2]) ** 2) - 1) * min(radii_mm)
        hu[:] += (value - hu) * np.clip(0.5 - distance_mm / SPACING_MM[0], 0, 1)

    is_head = rng.random() < 0.4
    limb_x_mm = [0.0] if is_head or rng.random() < 0.3 else np.array([-1, 1]) * rng.uniform(60, 95)
    radii_mm = rng.uniform([65, 80, 70], [85, 105, 110]) if is_head else rng.uniform([35, 40, 200], [85, 90, 900])
    for centre_mm in (np.array([x_mm, 0, 0]) for x_mm in limb_x_mm):
        fill(centre_mm, radii_mm, rng.uniform(-100, 30))
        inner_mm = radii_mm - rng.uniform(3, 8 if is_head else 20)
        if is_head:
            fill(centre_mm, inner_mm, BONE_HU)
            inner_mm -= rng.uniform(4, 9)
        fill(centre_mm, inner_mm, rng.uniform(0, 55))
        # Ventricles, sinuses, bones, vessels and the fat between muscles.
        for _ in range(rng.integers(0, 12)):
            size_mm = rng.uniform(3, 18) * rng.uniform(0.7, 1.4, 3) * [1, 1, 1.5 if is_head else 25]
            place_mm = centre_mm + rng.uniform(-0.55, 0.55, 3) * np.minimum(inner_mm, 120)
            fill(place_mm, size_mm + 2, rng.choice([BONE_HU, -90, 5]))
            fill(place_mm, size_mm, rng.choice([BONE_HU, -90, 5, 45, 150]))

    far, nothing = np.full(SHAPE, FAR_MM), np.zeros(SHAPE)
    stack = Stack(to_tensor(pack([hu, hu, hu, far, nothing, nothing, nothing, far]), device), np.zeros(3), SPACING_MM)
    middle_mm = stack.end_mm[None] / 2
    course = Course(middle_mm[:, 2], middle_mm[:, :2], np.array([10.0]), 0, stack.end_mm[2], None)
    return Source(stack, stack, course, middle_mm, aorta_hu=40, noise_hu=10)
