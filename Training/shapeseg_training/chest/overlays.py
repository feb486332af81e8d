"""Sheets of films with their outlines, for judging fits that have no labels."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from shapeseg.chest.result import ChestResult
from shapeseg.chest.structures import STRUCTURES
from shapeseg.chest.working_image import working_image

TILE, COLUMNS, ROWS = 384, 5, 4


def overlay(name: str, result: ChestResult) -> Image.Image:
    working = working_image(result.film.pixels)
    tile = Image.fromarray((working.values * 255).astype(np.uint8)).resize((TILE, TILE)).convert("RGB")
    pen = ImageDraw.Draw(tile)
    points = (working.from_film(result.landmarks) + 1) * TILE / 2
    for structure in STRUCTURES:
        pen.polygon(points[structure.span].ravel().tolist(), outline=structure.colour, width=2)
    caption = f"{name}  {result.cardiothoracic_ratio:.2f}{'  WARNING' if result.warnings else ''}"
    pen.text(
        (4, TILE - 20), caption, "red" if result.warnings else "white", font_size=15, stroke_width=2, stroke_fill=0
    )
    return tile


def save_sheets(tiles: list[Image.Image], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, start in enumerate(range(0, len(tiles), COLUMNS * ROWS), 1):
        sheet = Image.new("RGB", (COLUMNS * TILE, ROWS * TILE))
        for index, tile in enumerate(tiles[start : start + COLUMNS * ROWS]):
            sheet.paste(tile, (index % COLUMNS * TILE, index // COLUMNS * TILE))
        sheet.save(folder / f"overlays_{number:02}.png")
