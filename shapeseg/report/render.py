"""A shaded picture of the vessels, painted from back to front without OpenGL."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from shapeseg.aorta.sheet import Sheet
from shapeseg.aorta.vessels import Branch, unit

WALL, NECK, CALCIUM = (214, 84, 74), (74, 144, 214), (250, 246, 228)
LIGHT = unit(np.array([-0.45, -0.45, 1.0]))


def render(sheet: Sheet, ras_to_view: np.ndarray, size_px: tuple[int, int]) -> Image.Image:
    """`ras_to_view` (3 × 4) gives pixels to the right and down, and on the same scale towards the viewer."""
    parts = [_facets(branch, _colours(sheet, branch), ras_to_view) for branch in sheet.vessels.branches.values()]
    corners, colours = (np.concatenate(part) for part in zip(*parts, strict=True))
    order = corners[..., 2].mean(axis=1).argsort()
    picture = Image.new("RGB", size_px, "white")
    draw = ImageDraw.Draw(picture)
    for outline, colour in zip(corners[order, :, :2].reshape(-1, 8).tolist(), colours[order].tolist(), strict=True):
        draw.polygon(outline, fill=tuple(colour))
    return picture.filter(ImageFilter.BoxBlur(1)).reduce(2)


def _colours(sheet: Sheet, branch: Branch) -> np.ndarray:
    colours = np.full((*branch.radii_mm.shape, 3), WALL, float)
    if branch is sheet.vessels.aorta:
        if sheet.renal_mm is not None and sheet.neck_end_mm is not None:
            colours[branch.between(sheet.renal_mm, sheet.neck_end_mm)] = NECK
        if not isinstance(sheet.vessels.calcium, str):
            share = ndimage.gaussian_filter(sheet.vessels.calcium.calcified * 1.0, 0.7, mode=("nearest", "wrap"))
            colours += (1.5 * share).clip(0, 1)[..., None] * (CALCIUM - colours)
        colours[branch.in_gap] = 225
    return colours


def _facets(branch: Branch, colours: np.ndarray, ras_to_view: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quadrilaterals between neighbouring contours that face the viewer, and their shaded colours."""
    rings, axis = (
        points @ ras_to_view[:, :3].T + ras_to_view[:, 3] for points in (branch.contours_ras, branch.points_ras)
    )
    # A ring of no size closes each end.
    rings = np.r_[[np.broadcast_to(axis[0], rings.shape[1:])], rings, [np.broadcast_to(axis[-1], rings.shape[1:])]]
    colours = np.r_[colours[:1], colours]
    turned = np.roll(rings, -1, axis=1)
    corners = np.stack([rings[:-1], turned[:-1], turned[1:], rings[1:]], axis=2)
    normals = np.cross(corners[:, :, 2] - corners[:, :, 0], corners[:, :, 3] - corners[:, :, 1])
    normals *= np.sign(np.linalg.det(ras_to_view[:, :3]))
    facing = normals[..., 2] > 0
    normals[1:-1] = ndimage.gaussian_filter1d(normals[1:-1], 1.5, axis=0, mode="nearest")
    normals = unit(normals)
    diffuse = 0.38 + 0.62 * (normals @ LIGHT).clip(0)
    shine = 55 * (normals @ unit(LIGHT + np.array([0, 0, 1]))).clip(0) ** 24
    shaded = (colours * diffuse[..., None] + shine[..., None]).clip(0, 255).astype(np.uint8)
    return corners[facing], shaded[facing]
