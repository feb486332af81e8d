"""A self-contained HTML page. It is built as a tree, so text can never become markup."""

import base64
import io
from collections.abc import Iterable
from xml.etree.ElementTree import Element, tostring

import numpy as np
from PIL import Image

from shapeseg import __version__

Child = Element | str | None

STYLE = """
@page { size: A4; margin: 11mm 12mm }
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
body { font: 9pt/1.3 "Segoe UI", Roboto, Helvetica, Arial, sans-serif; color: #17222e; background: white;
       max-width: 186mm; margin: 0 auto; font-variant-numeric: tabular-nums }
@media screen { body { padding: 8mm 0; zoom: 1.25 } .sheet { margin-top: 6mm } }
header { display: flex; justify-content: space-between; align-items: baseline; gap: 6mm;
         border-bottom: 1.5pt solid #17222e; padding-bottom: 1.5mm; margin-bottom: 3mm }
h1 { font-size: 16pt; margin: 0; white-space: nowrap }
h2 { font-size: 9.5pt; margin: 0; padding-bottom: .6mm; border-bottom: .8pt solid #17222e }
.name { flex: 1; font-size: 10pt; overflow-wrap: anywhere }
.research { color: #a32020; font-weight: 600; white-space: nowrap }
.warnings { background: #fff4dc; border-left: 3pt solid #c77700; margin: 0 0 3mm; padding: 1.5mm 3mm 1.5mm 6mm }
.tiles, .figures { display: flex; gap: 3mm; margin-bottom: 3mm; break-inside: avoid }
.tile { flex: 1; background: #eef2f6; border-radius: 1.5mm; padding: 2mm 2.5mm; font-size: 8pt }
.tile:first-child { flex: 1.7 }
.tile b { display: block; font-size: 18pt; line-height: 1.2; white-space: nowrap }
.tile b span { font-size: 9pt; font-weight: 400 }
.tile small { display: block; font-size: 7pt; line-height: 1.2 }
figure { margin: 0; flex: 1; break-inside: avoid }
figcaption, footer, small, .notes { color: #55626f; font-size: 7.2pt }
figcaption { margin-top: 1mm }
svg { display: block; width: 100% }
.sheet { break-before: page }
/* However many warnings there are, the first page stays one page: its last figure gives way.
   Inline, since a block is cut into pages before it shrinks, and the figure would print over the next page. */
@media print { .first { display: inline-flex; flex-direction: column; width: 100%; max-height: 270mm }
               .first > figure { display: flex; flex-direction: column; flex: 0 1 auto !important; min-height: 50mm }
               .first > figure > svg { flex: 0 1 auto; min-height: 0 } }
.columns { columns: 2; column-gap: 7mm }
section { break-inside: avoid; margin-bottom: 3mm }
table { width: 100%; border-collapse: collapse }
td, th { padding: .55mm 0; border-bottom: .4pt solid #d5dce3; text-align: right; vertical-align: baseline }
td { font-weight: 600; white-space: nowrap; padding-left: 2mm }
td span { font-weight: 400; font-size: 7.5pt }
th { font-weight: 400 }
th:first-child { text-align: left }
th small { display: block; font-size: 6.8pt; line-height: 1.15 }
thead th { color: #55626f; font-size: 7.5pt }
sup { display: inline-block; min-width: 2.4mm; padding-left: .5mm; font-size: 6.5pt; line-height: 0; text-align: left }
thead th { padding-right: 2.4mm }
.notes { margin: .8mm 0 0 }
.doubt, sup { color: #9a5200 }
.flag { color: #a32020 }
footer { border-top: .4pt solid #d5dce3; margin-top: 2mm; padding-top: 1mm }
"""


def tag(name: str, /, *children: Child, **attributes: str | float) -> Element:
    """In attribute names, `_` stands for `-`, and a last one is dropped."""
    element = Element(name)
    for key, value in attributes.items():
        element.set(key.rstrip("_").replace("_", "-"), value if isinstance(value, str) else f"{value:.5g}")
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child:
            element.text = (element.text or "") + child
    return element


def page(title: str, name: str, warnings: Iterable[str], first: Iterable[Child], second: Child = None) -> str:
    """`first` and `second` are what the two printed pages hold."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src data:; style-src 'unsafe-inline'"),
        tag("title", f"{title}: {name}"),
        tag("style", STYLE),
    )
    items = [tag("li", warning) for warning in dict.fromkeys(warnings)]
    footer = tag(
        "footer",
        f"Made by ShapeSeg {__version__}, which is for research use only and is not a medical device. "
        "Check every outline against the images before relying on a number.",
    )
    notice = tag("ul", *items, class_="warnings") if items else None
    body = tag("body", tag("div", _header(title, name), notice, *first, class_="first"))
    if second is not None:
        body.append(tag("div", _header(title, name), second, class_="sheet"))
    body.append(footer)
    return "<!doctype html>\n" + tostring(tag("html", head, body, lang="en"), method="html").decode()


def _header(title: str, name: str) -> Element:
    research = tag("span", "For research use only", class_="research")
    return tag("header", tag("h1", title), tag("span", name, class_="name"), research)


def figure(picture: Element, caption: str, share: float = 1) -> Element:
    return tag("figure", picture, tag("figcaption", caption), style=f"flex: {share}")


def svg(width: float, height: float, label: str, *children: Child, **attributes: str | float) -> Element:
    return tag("svg", *children, viewBox=f"0 0 {width:.5g} {height:.5g}", role="img", aria_label=label, **attributes)


def image(picture: Image.Image, x: float, y: float, width: float, height: float) -> Element:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=90, subsampling=0)
    href = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
    return tag("image", href=href, x=x, y=y, width=width, height=height, preserveAspectRatio="none")


def grey(values: np.ndarray, black: float, white: float) -> Image.Image:
    return Image.fromarray(np.rint(((values - black) / (white - black)).clip(0, 1) * 255).astype(np.uint8))


def line(points: np.ndarray, colour: str, width: float, closed: bool = False, **attributes: str | float) -> Element:
    """A point that is NaN breaks the line."""
    drawn = np.isfinite(points).all(axis=1)
    starts = np.r_[True, ~drawn[:-1]][drawn]
    steps = "".join(f"{'LM'[int(start)]}{x:.2f} {y:.2f}" for start, (x, y) in zip(starts, points[drawn], strict=True))
    attributes = {"fill": "none", "stroke_linejoin": "round"} | attributes
    return tag("path", d=steps + "Z" * closed, stroke=colour, stroke_width=width, **attributes)


def calliper(ends: np.ndarray, colour: str, width: float) -> Element:
    tick = np.diff(ends, axis=0) @ [[0, 1], [-1, 0]]
    tick = np.array([[-4], [4]]) * width * tick / max(np.linalg.norm(tick), 1e-9)
    pen_up = np.full((1, 2), np.nan)
    strokes = np.r_[ends, pen_up, ends[0] + tick, pen_up, ends[1] + tick]
    return tag("g", line(strokes, "black", 2 * width, opacity=0.5), line(strokes, colour, width))


def label(text: str, x: float, y: float, size: float, colour: str, anchor: str = "middle", halo: str = "") -> Element:
    outline: dict[str, str | float] = {"stroke": halo, "stroke_width": size / 4, "paint_order": "stroke"}
    place: dict[str, str | float] = {"x": x, "y": y, "text_anchor": anchor, "dominant_baseline": "central"}
    return tag("text", text, font_size=size, fill=colour, stroke_linejoin="round", **place, **(outline if halo else {}))
