"""The chest's report, on one page."""

from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from shapeseg.chest.result import ChestResult
from shapeseg.chest.structures import STRUCTURES
from shapeseg.report.page import calliper, figure, grey, image, label, line, page, svg, tag

LONGEST_SIDE_PX = 1000
HEART_CALLIPER, CHEST_CALLIPER = "#ffb09c", "#ffffff"


def chest_report(result: ChestResult, *, name: str) -> str:
    """One HTML file."""
    ratio, *sizes = result.measurements.rows
    tile = tag(
        "div", ratio.label, tag("b", ratio.text), tag("small", f"{ratio.doubt} {ratio.note}".strip()), class_="tile"
    )
    body = [
        tag("tr", tag("th", row.label), tag("td", row.text + (" (in doubt)" if row.doubt else ""))) for row in sizes
    ]
    notes = dict.fromkeys([*(row.note for row in sizes), result.film.pixel_mm_source])
    table = tag("section", tag("table", *body), *(tag("p", note, class_="notes") for note in notes if note))
    definitions = tag(
        "p",
        "The ratio is the heart's width over the widest level span of the lungs, whose outer borders stand in for "
        "the ribs: an effusion or a collapse raises it. A lung's height is from its apex to the dome of the "
        "diaphragm. Its area leaves out what lies behind the heart and the diaphragm.",
        class_="notes",
    )
    caption = (
        "The film in its usual view, with the five outlines and the two widths of the ratio. "
        "Each landmark's disc shows how far it is expected to lie from the true outline."
    )
    values = tag("div", tag("div", tile, definitions), table, class_="columns", style="margin-top: 4mm")
    return page("Chest radiograph", name, result.warnings, [figure(_film(result), caption), values])


def _film(result: ChestResult) -> Element:
    film, pose = result.film, result.pose
    pixels = pose.upright(film.pixels)
    shrink = min(1, LONGEST_SIDE_PX / max(pixels.shape))
    columns, rows = (max(1, round(shrink * side)) for side in film.pixels.shape[::-1])
    stored = Image.fromarray(film.pixels.astype(np.float32))
    values = pose.upright(np.asarray(stored.resize((columns, rows), Image.Resampling.BILINEAR, reducing_gap=1)))
    black, white = np.percentile(values[::4, ::4], [0.5, 99.8]) + np.array([0, 1e-6])
    picture = grey(values, *((white, black) if pose.negative else (black, white)))

    size = np.abs(pose.axes) @ (film.pixel_mm or (1.0, 1.0)) * pixels.shape[::-1]
    width, height = size * 170 / size.max()
    scale = np.array([width, height]) / pixels.shape[::-1]

    def place(points_px: np.ndarray) -> np.ndarray:
        return (pose.to_upright(points_px, film.pixels.shape) + 0.5) * scale

    parts = [image(picture, 0, 0, width, height)]
    for structure in STRUCTURES:
        colour, points = "rgb({},{},{})".format(*structure.colour), place(result.landmarks[structure.span])
        parts.append(line(points, colour, 0.35, closed=True))
        radii = result.uncertainty_px[structure.span] * scale.mean()
        discs = (tag("circle", cx=x, cy=y, r=radius) for (x, y), radius in zip(points, radii, strict=True))
        parts.append(tag("g", *discs, fill=colour, fill_opacity=0.45))
    measurements = result.measurements
    for text, ends_px, colour, shift in (
        ("heart", measurements.heart_calliper_px, HEART_CALLIPER, -3),
        ("chest", measurements.chest_calliper_px, CHEST_CALLIPER, 3),
    ):
        x, y = place(ends_px).mean(axis=0)
        parts += [calliper(place(ends_px), colour, 0.45), label(text, x, y + shift, 3.6, colour, halo="black")]
    parts += [label(side, x, 6, 5, "white", halo="black") for side, x in (("R", 5), ("L", width - 5))]
    return svg(width, height, "The film with its outlines", *parts, style="max-height: 170mm")
