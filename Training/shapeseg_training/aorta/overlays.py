"""One slice with the reference's outline in green and the network's in red."""

import numpy as np
from PIL import Image, ImageDraw
from skimage.measure import find_contours

TILE = 384


def overlay(name: str, image: np.ndarray, true: np.ndarray, found: np.ndarray) -> Image.Image:
    """The slices are upright, and are drawn as a radiologist would hang them."""
    grey = np.interp(image[::-1, ::-1], (image.min(), image.max()), (0, 255)).astype(np.uint8)
    zoom = TILE / max(grey.shape)
    tile = Image.new("RGB", (TILE, TILE))
    tile.paste(Image.fromarray(grey).resize((round(zoom * grey.shape[1]), round(zoom * grey.shape[0]))))
    pen = ImageDraw.Draw(tile)
    for mask, colour in ((true, "lime"), (found, "red")):
        for outline_yx in find_contours(mask[::-1, ::-1], 0.5):
            pen.line(((outline_yx[:, ::-1] + 0.5) * zoom).ravel().tolist(), colour)
    pen.text((4, TILE - 20), name, "white", font_size=15, stroke_width=2, stroke_fill=0)
    return tile
