"""Films with their outlines, for judging fits by eye."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from shapeseg.chest.structures import STRUCTURES
from shapeseg.chest.working_image import WORKING_SIZE, working_image
from shapeseg_training.files import write_whole
from shapeseg_training.pictures import TILE_PX, sheet_png

SHOWN = 4
TILES_PER_SHEET = 20


def overlay(working_values: np.ndarray, outlines_px: Mapping[str, np.ndarray]) -> Image.Image:
    """The outlines are in the working image's pixels."""
    tile = Image.fromarray((working_values * 255).astype(np.uint8)).resize((TILE_PX, TILE_PX)).convert("RGB")
    for structure in STRUCTURES:
        if structure.name in outlines_px:
            points = (outlines_px[structure.name] + 0.5) * TILE_PX / WORKING_SIZE
            ImageDraw.Draw(tile).polygon(points.ravel().tolist(), outline=structure.colour, width=2)
    return tile


def working_px(points: np.ndarray) -> np.ndarray:
    return (points + 1) * WORKING_SIZE / 2 - 0.5


def film_overlay(pixels: np.ndarray, outlines_px: Mapping[str, np.ndarray], caption: str, warned: bool) -> Image.Image:
    working = working_image(pixels)
    tile = overlay(working.values, {name: working_px(working.from_film(px)) for name, px in outlines_px.items()})
    text, colour = (f"{caption}  WARNING", "red") if warned else (caption, "white")
    ImageDraw.Draw(tile).text((4, TILE_PX - 20), text, colour, font_size=15, stroke_width=2, stroke_fill=0)
    return tile


def save_sheets(tiles: list[Image.Image], folder: Path) -> None:
    for number, start in enumerate(range(0, len(tiles), TILES_PER_SHEET), 1):
        sheet = sheet_png(tiles[start : start + TILES_PER_SHEET], f"Sheet {number}")
        write_whole(folder / f"overlays_{number:02}.png", sheet)
