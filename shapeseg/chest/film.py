"""A radiograph as it was stored, and how it lies compared with the usual view."""

from dataclasses import dataclass, field

import numpy as np

from shapeseg.errors import ShapeSegError

MIN_SIDE_PX = 64
MAX_PIXELS = 12_000**2
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Of the full range. Tinted scans and coloured annotations stay far below it.
MAX_COLOURFULNESS = 0.06


@dataclass(frozen=True, eq=False)
class Film:
    """`pixels` is grey and indexed [y, x]; (0, 0) is the centre of the top-left pixel. `make_film` checks one."""

    pixels: np.ndarray
    pixel_mm: tuple[float, float] | None = None
    """Along x and y, only where it is really known."""
    pixel_mm_source: str | None = None
    """A sentence: where the pixel size came from, or why a stated one was not used."""
    view: str | None = None
    """"PA", "AP", or None if unknown."""
    ijk_to_ras: np.ndarray = field(default_factory=lambda: np.diag([-1.0, -1.0, 1.0, 1.0]))
    """Where Slicer puts the picture, so that result files lie on it. Its scale says nothing about the patient."""


@dataclass(frozen=True)
class Pose:
    """What brings a film to the usual view: `quarter_turns` anticlockwise, then a left-right flip, then inversion."""

    quarter_turns: int = 0
    mirrored: bool = False
    negative: bool = False

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """A view of the pixels, turned and flipped. Their values are untouched."""
        turned = np.rot90(pixels, self.quarter_turns)
        return turned[:, ::-1] if self.mirrored else turned

    @property
    def axes(self) -> np.ndarray:
        """Rows: the directions of the patient's left and feet on the stored film. `points @ axes.T` is upright."""
        axes = np.linalg.matrix_power(np.array([[0, 1], [-1, 0]]), self.quarter_turns)
        return axes * [[-1 if self.mirrored else 1], [1]]

    def to_upright(self, points_px: np.ndarray, stored_shape: tuple[int, ...]) -> np.ndarray:
        """From (x, y) on the stored pixels to (x, y) on `upright(pixels)`."""
        centre = (np.array(stored_shape[1::-1]) - 1) / 2
        return (points_px - centre) @ self.axes.T + np.abs(self.axes) @ centre


def check_size(width: int, height: int) -> None:
    """Readers call this on the header, before they decode anything."""
    if width * height > MAX_PIXELS:
        raise ShapeSegError(f"The image has {width} × {height} pixels; the limit is {MAX_PIXELS // 10**6} million.")
    if min(width, height) < MIN_SIDE_PX:
        raise ShapeSegError(
            f"The image has {width} × {height} pixels; a radiograph needs {MIN_SIDE_PX} or more a side."
        )


def volume_refusal(slices: int) -> ShapeSegError:
    return ShapeSegError(f"The image is a volume of {slices} slices, such as a CT, not a single radiograph.")


def grey_pixels(pixels: np.ndarray) -> np.ndarray:
    """[y, x] or [y, x, channel] of any number type, checked and made grey. Alpha is dropped."""
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > 4) or pixels.dtype.kind not in "buif":
        raise ShapeSegError("The image is not a single grey or RGB picture, so it can't be a radiograph.")
    check_size(pixels.shape[1], pixels.shape[0])
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ShapeSegError("The image is damaged: some of its pixels are not numbers.")
    if pixels.ndim == 3 and pixels.shape[2] >= 3:
        if _colourfulness(pixels[..., :3]) > MAX_COLOURFULNESS:
            raise ShapeSegError("The image is in colour, so it is not a radiograph.")
        pixels = np.einsum("yxc,c->yx", pixels[..., :3], LUMA)
    elif pixels.ndim == 3:
        pixels = pixels[..., 0]
    if pixels.min() == pixels.max():
        raise ShapeSegError("The image is blank: all its pixels have the same value.")
    return pixels


def make_film(
    pixels: np.ndarray,
    *,
    pixel_mm: tuple[float, float] | None = None,
    pixel_mm_source: str | None = None,
    view: str | None = None,
) -> Film:
    return Film(grey_pixels(pixels), pixel_mm, pixel_mm_source, view)


def _colourfulness(rgb: np.ndarray) -> float:
    """How far the typical pixel's colour is from the picture's one tint."""
    step = max(1, min(rgb.shape[:2]) // 64)
    colours = rgb[::step, ::step].reshape(-1, 3).astype(float)
    colours -= colours.mean(axis=0)
    tint = np.linalg.eigh(colours.T @ colours)[1][:, -1]
    off_tint = np.linalg.norm(colours - np.outer(colours @ tint, tint), axis=1)
    return float(np.median(off_tint) / max(np.ptp(colours), 1e-30))
