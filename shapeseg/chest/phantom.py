"""A chest radiograph drawn by code, with its true landmarks. It shows no real person."""

import numpy as np
from scipy import ndimage

from shapeseg.chest.film import Film, make_film
from shapeseg.chest.outlines import masks
from shapeseg.chest.shape_model import shape_model
from shapeseg.chest.structures import HEART

SIZE = 512
PIXEL_MM = 0.75
CENTRE_PX, HALF_PX = np.array([256.0, 240.0]), np.array([188.0, 172.0])


def chest_phantom(seed: int = 0) -> tuple[Film, np.ndarray]:
    rng = np.random.default_rng(seed)
    model = shape_model()
    shape = model.mean + np.tensordot(rng.normal(0, 0.5, len(model.modes)), model.modes, 1)
    landmarks_px = CENTRE_PX + shape * HALF_PX
    regions = {name: mask.astype(float) for name, mask in masks(landmarks_px, (SIZE, SIZE)).items()}
    lungs = np.maximum(regions["right_lung"], regions["left_lung"])
    # Everything is drawn in the frame in which the lungs span -1 to 1.
    x, y = (np.mgrid[:SIZE, :SIZE][::-1] - CENTRE_PX[:, None, None]) / HALF_PX[:, None, None]

    air = ndimage.gaussian_filter(lungs, 1.8) * (0.35 + 0.65 * ndimage.gaussian_filter(lungs, 12))
    abdomen = _step(y - shape[HEART.span, 1].max(), 0.12)
    grey = _trunk(x, y) * (0.52 + 0.2 * np.exp(-((x / 0.4) ** 2)) + 0.12 * abdomen + 0.06 * y) - 0.36 * air
    grey += 0.05 * ndimage.gaussian_filter(regions["heart"], 5) + 0.07 * _ribs(x, y) + _spine(x, y)
    grey += 0.13 * ndimage.gaussian_filter(regions["right_clavicle"] + regions["left_clavicle"], 1.2)
    grey += 0.16 * air * ndimage.gaussian_filter(_vessels(rng), 1.1)
    grey += 0.25 * ndimage.gaussian_filter(rng.normal(size=x.shape), 7) + rng.normal(0, 0.008, x.shape)
    pixels = ((grey + 0.05).clip(0, 1) * 4095).astype(np.uint16)
    film = make_film(pixels, pixel_mm=(PIXEL_MM, PIXEL_MM), pixel_mm_source="The phantom's design.", view="PA")
    return film, landmarks_px


def _step(values: np.ndarray, softness: float) -> np.ndarray:
    return (1 + np.tanh(values / softness)) / 2


def _trunk(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Neck, shoulders and chest wall."""
    shoulders = _step(y + 1.27 - 0.3 * np.abs(x), 0.1) * _step(-0.25 - y, 0.25) * 0.8
    wall = _step(1.16 - np.abs(x), 0.1) * _step(y + 1.2 - 0.45 * x**2, 0.15)
    return np.maximum.reduce([shoulders, wall, _step(0.38 - np.abs(x), 0.08)])


def _ribs(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    side = np.abs(x)
    cage = 1.04 * (1 - ((0.9 - y.clip(-1.09, 0.9)) / 2) ** 3.2) ** 0.45
    inside = _step(cage - side, 0.02) * _step(side - 0.1, 0.05) * _step(1.1 - y, 0.2) * _step(y + 1.05, 0.04)
    behind = _step(np.sin((y - 0.75 * (side - 0.3) ** 2) * 31) - 0.2, 0.3)
    in_front = _step(np.sin((y + 0.75 * side**1.5) * 21) - 0.4, 0.5) * _step(side - 0.45, 0.15)
    return inside * (behind + 0.45 * in_front + 1.3 * np.exp(-(((cage - side) / 0.06) ** 2)))


def _spine(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    vertebrae = _step(0.12 - np.abs(x), 0.02) * (0.06 + 0.03 * _step(np.sin(y * 33) + 0.75, 0.2))
    trachea = _step(0.055 - np.abs(x + 0.015), 0.02) * _step(-0.4 - y, 0.1)
    return vertebrae - 0.13 * trachea


def _vessels(rng: np.random.Generator) -> np.ndarray:
    """Wandering lines that fan out from each hilum and fade."""
    count, steps = 90, 170
    sides = rng.choice([-1, 1], (count, 1))
    angles = rng.uniform(-1.3, 1.5, (count, 1)) + rng.normal(0, 0.05, (count, steps)).cumsum(axis=1)
    x = CENTRE_PX[0] + sides * (rng.normal(48, 5, (count, 1)) + np.cos(angles).cumsum(axis=1))
    y = CENTRE_PX[1] + rng.normal(-10, 14, (count, 1)) + np.sin(angles).cumsum(axis=1)
    fading = np.tile(np.linspace(1.6, 0.2, steps), count)
    return np.histogram2d(y.ravel(), x.ravel(), SIZE, [(0, SIZE)] * 2, weights=fading)[0].clip(0, 2.5)
