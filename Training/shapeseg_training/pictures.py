"""A run at a glance: its curves, and a sheet of validation cases."""

import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageOps

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_PLOTTED = ("step", "minutes", "data_share")
PLOTS_PER_ROW, TILES_PER_ROW = 4, 4
TILE_PX, CAPTION_PX = 384, 24


def curves_png(log: Sequence[dict[str, float]]) -> bytes:
    """Each of the log's figures against the step."""
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for row in log for name in row if name not in NOT_PLOTTED))
    columns, rows = min(len(names), PLOTS_PER_ROW), math.ceil(len(names) / PLOTS_PER_ROW)
    figure = Figure(figsize=(3.6 * columns, 2.8 * rows))
    figure.subplots_adjust(
        left=0.2 / columns, right=0.98, bottom=0.2 / rows, top=1 - 0.12 / rows, wspace=0.3, hspace=0.5
    )
    for index, name in enumerate(names, start=1):
        axes = figure.add_subplot(rows, columns, index, title=name, xlabel="step")
        axes.plot(*zip(*((row["step"], row[name]) for row in log if name in row), strict=True), marker=".")
        axes.locator_params(nbins=4)
    return figure_png(figure, dpi=80)


def figure_png(figure: "Figure", dpi: int = 90) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=dpi)
    return content.getvalue()


def sheet_png(overlays: Sequence[Image.Image], caption: str) -> bytes:
    columns, rows = min(len(overlays), TILES_PER_ROW), math.ceil(len(overlays) / TILES_PER_ROW)
    sheet = Image.new("RGB", (columns * TILE_PX, rows * TILE_PX + CAPTION_PX))
    ImageDraw.Draw(sheet).text((6, 4), caption, font_size=14)
    for index, overlay in enumerate(overlays):
        row, column = divmod(index, columns)
        sheet.paste(
            ImageOps.pad(overlay.convert("RGB"), (TILE_PX, TILE_PX)), (column * TILE_PX, CAPTION_PX + row * TILE_PX)
        )
    content = io.BytesIO()
    sheet.save(content, format="png", compress_level=1)
    return content.getvalue()
