"""JSRT's images and SCR's landmarks, as their owners distribute them, made into labelled folders."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from shapeseg.chest.structures import STRUCTURES
from shapeseg.errors import ShapeSegError
from shapeseg.io.landmark_table import landmarks_from_rows, write_landmarks
from shapeseg_training.faults import refuse_faults
from shapeseg_training.files import write_csv

_NAMES = [f"JPCLN{number:03}" for number in range(1, 155)] + [f"JPCNN{number:03}" for number in range(1, 94)]
PAPER_SPLIT = {"train": _NAMES[:160], "test": _NAMES[160:]}
IMAGE_PX, MAX_GREY = 2048, 4095
# SCR's coordinates are on the image at half its size.
LANDMARK_GRID_PX, PIXEL_MM = 1024, 0.35


def read_image(path: Path) -> np.ndarray:
    """On SCR's grid, with bones bright. The file holds big-endian 16-bit words and no header, and bones are dark."""
    size, wanted = path.stat().st_size, 2 * IMAGE_PX**2
    if size != wanted:
        raise ShapeSegError(f"It has {size:,} bytes, but a JSRT image has {wanted:,}.")
    stored = np.fromfile(path, ">u2").reshape(IMAGE_PX, IMAGE_PX)
    if (stored > MAX_GREY).mean() > 0.01:
        raise ShapeSegError("Its greys don't fit 12 bits; it may have been saved with the bytes swapped.")
    if stored.min() == stored.max():
        raise ShapeSegError("It is blank.")
    blocks = (MAX_GREY - stored.clip(max=MAX_GREY)).astype(np.uint16)
    return blocks[::2, ::2] + blocks[::2, 1::2] + blocks[1::2, ::2] + blocks[1::2, 1::2]


def read_pfs(path: Path) -> np.ndarray:
    """166 × 2. Each `[Label=right lung]` is followed by its `{ x, y }` pairs; other labels mark the corners."""
    _, *blocks = re.split(r"\[\s*label\s*=\s*([^\]]*?)\s*\]", path.read_text("latin-1").lower())
    by_label = dict(zip(blocks[::2], blocks[1::2], strict=True))
    rows = [
        {"structure": structure.name, "x": x, "y": y}
        for structure in STRUCTURES
        for x, y in re.findall(r"\{([^{},]+),([^{},]+)\}", by_label.get(structure.title.lower(), ""))
    ]
    if missing := [part.title.lower() for part in STRUCTURES if part.name not in {row["structure"] for row in rows}]:
        raise ShapeSegError(f"It has no landmarks for: {', '.join(missing)}.")
    landmarks_px = landmarks_from_rows(rows, path.name)
    if np.abs(landmarks_px / LANDMARK_GRID_PX - 0.5).max() > 0.55:
        raise ShapeSegError(f"Its landmarks lie outside SCR's {LANDMARK_GRID_PX} × {LANDMARK_GRID_PX} pixels.")
    return landmarks_px


def convert(source: Path, output: Path) -> None:
    """Write `output`/train and /test with the paper's split, from files anywhere under `source`."""
    images, tables = _by_name(source, ".img"), _by_name(source, ".pfs")
    if not images.keys() & set(_NAMES):
        raise ShapeSegError(f"'{source}' holds neither train/ and test/ nor JSRT's unzipped JPCLN001.IMG and the rest.")
    if not tables:
        raise ShapeSegError(f"'{source}' has JSRT's images, but not the .pfs files from SCR's landmarks.zip.")
    faults: list[str] = []

    def read(reader: Callable[[Path], np.ndarray], paths: list[Path], name: str) -> np.ndarray | None:
        # SCR's points.zip has the same file names, but its outlines have any number of points.
        paths = [path for path in paths if path.parent.name.lower() == "landmarks"] or paths
        try:
            if len(paths) != 1:
                raise ShapeSegError(f"It is there {len(paths)} times." if paths else "It is missing.")
            return reader(paths[0])
        except ShapeSegError as error:
            faults.append(f"{name}: {error}")
            return None

    for part, names in PAPER_SPLIT.items():
        for folder in ("images", "landmarks"):
            (output / part / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            if (pixels := read(read_image, images[name], f"{name}.IMG")) is not None:
                Image.fromarray(pixels).save(output / part / "images" / f"{name}.png", compress_level=1)
            if (landmarks_px := read(read_pfs, tables[name], f"{name}.pfs")) is not None:
                write_landmarks(output / part / "landmarks" / f"{name}.csv", landmarks_px)
        write_csv(
            output / part / "films.csv", [{"id": n, "source": "jsrt", "pixel_mm_estimate": PIXEL_MM} for n in names]
        )
    refuse_faults(source, faults)


def _by_name(folder: Path, suffix: str) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() == suffix:
            found[path.stem.upper()].append(path)
    return found
