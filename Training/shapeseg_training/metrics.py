"""Scores of a mask against its reference."""

from typing import TypeVar

import numpy as np
import torch
from scipy import ndimage, spatial

Mask = TypeVar("Mask", np.ndarray, torch.Tensor)


def dice(found: Mask, true: Mask) -> float:
    """Two empty masks agree."""
    total = int(found.sum()) + int(true.sum())
    return 2 * int((found & true).sum()) / total if total else 1.0


def mask_scores(found: np.ndarray, true: np.ndarray, spacing_mm: np.ndarray) -> dict[str, float]:
    """Where nothing was found, both distances are the image's diagonal."""
    diagonal_mm = float(np.linalg.norm(spacing_mm * true.shape))
    hd_mm, hd95_mm = hausdorff_mm(found, true, spacing_mm) if found.any() else (diagonal_mm, diagonal_mm)
    return {"dice": dice(found, true), "sensitivity": float(found[true].mean()), "hd_mm": hd_mm, "hd95_mm": hd95_mm}


def hausdorff_mm(found: np.ndarray, true: np.ndarray, spacing_mm: np.ndarray) -> tuple[float, float]:
    """The largest distance between the surfaces, and the 95th percentile of the distances both ways pooled."""
    _, distances_mm = surface_errors(found, true, spacing_mm)
    return float(distances_mm.max()), float(np.percentile(distances_mm, 95))


def surface_errors(found: np.ndarray, true: np.ndarray, spacing_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of both surfaces, and how many millimetres each lies from the other surface."""
    (box,) = ndimage.find_objects((found | true).view(np.uint8))
    surfaces = [np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box])) for mask in (found, true)]
    apart_mm = [spatial.KDTree(a * spacing_mm).query(b * spacing_mm)[0] for a, b in (surfaces[::-1], surfaces)]
    return np.concatenate(surfaces) + [side.start for side in box], np.concatenate(apart_mm)
