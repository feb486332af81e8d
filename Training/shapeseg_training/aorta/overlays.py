"""Slices of a scan with the reference's outline in green and the network's in red."""

import numpy as np
from PIL import Image, ImageDraw
from skimage.measure import find_contours

from shapeseg_training.pictures import TILE_PX

OVERLAID_SCANS = 3
HEIGHTS = (0.05, 0.3, 0.6, 0.9)  # of the vessel, from its lowest slice
VIEW_PIXELS = 128


def overlays(name: str, image: np.ndarray, true: np.ndarray, found: np.ndarray) -> list[Image.Image]:
    """From upright (Z, Y, X) arrays, as a radiologist would hang them."""
    marked = np.flatnonzero(true.any(axis=(1, 2)))
    grey = np.interp(image, (image.min(), image.max()), (0, 255)).astype(np.uint8)
    tiles = []
    for k in marked[(np.array(HEIGHTS) * len(marked)).astype(int)]:
        top, left = (np.argwhere(true[k]).mean(axis=0) - VIEW_PIXELS / 2).clip(0).astype(int)
        view = np.s_[k, top : top + VIEW_PIXELS, left : left + VIEW_PIXELS]
        tiles.append(_tile(name, *(np.flip(values[view]) for values in (grey, true, found))))
    return tiles


def _tile(name: str, grey: np.ndarray, true: np.ndarray, found: np.ndarray) -> Image.Image:
    zoom = TILE_PX / max(grey.shape)
    tile = Image.fromarray(grey).resize((round(zoom * grey.shape[1]), round(zoom * grey.shape[0]))).convert("RGB")
    pen = ImageDraw.Draw(tile)
    for mask, colour in ((true, "lime"), (found, "red")):
        for outline_yx in find_contours(mask, 0.5):
            pen.line(((outline_yx[:, ::-1] + 0.5) * zoom).ravel().tolist(), colour)
    pen.text((4, 4), name, "white", font_size=15, stroke_width=2, stroke_fill=0)
    return tile
