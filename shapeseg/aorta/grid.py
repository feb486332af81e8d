"""The grids that the networks work on, and resampling between them and a scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from shapeseg.tensors import to_tensor
from shapeseg.volume import Volume

MAX_TILT_DEG = 10.0  # the networks are trained past this, so such a scan is read along its own axes
PARALLEL_TOLERANCE = 1e-6
SLAB_SLICES = 32
# Cancels the mean blur of linear interpolation, a variance of a sixth of a voxel squared.
SHARPENING = (-1 / 12, 14 / 12, -1 / 12)


@dataclass(frozen=True, eq=False)
class Grid:
    """A volume's geometry without its voxels."""

    shape: tuple[int, ...]
    ijk_to_ras: np.ndarray

    @classmethod
    def of(cls, volume: Volume) -> "Grid":
        return cls(volume.voxels.shape, volume.ijk_to_ras)

    @classmethod
    def covering(cls, upright: Volume, spacing_mm: float | np.ndarray) -> "Grid":
        """Centred on an upright scan, with axes that run to the right, the front and the head."""
        axes = upright.ijk_to_ras[:3, :3] / upright.spacing_mm
        if axes.diagonal().min() < np.cos(np.radians(MAX_TILT_DEG)):
            axes = np.eye(3)
        axes = axes * spacing_mm
        size_ijk = np.array(upright.voxels.shape[::-1])
        extent = np.abs(np.linalg.solve(axes, upright.ijk_to_ras[:3, :3])) @ size_ijk
        counts = np.maximum(1, np.ceil(extent - 0.01)).astype(int)
        ijk_to_ras = np.eye(4)
        ijk_to_ras[:3, :3] = axes
        ijk_to_ras[:3, 3] = upright.to_ras((size_ijk - 1) / 2) - axes @ ((counts - 1) / 2)
        return cls(tuple(counts[::-1].tolist()), ijk_to_ras)

    def box(self, start_kji: np.ndarray, stop_kji: np.ndarray) -> "Grid":
        """A box of this grid's voxels, which may reach past its sides."""
        shift = np.eye(4)
        shift[:3, 3] = start_kji[::-1]
        return Grid(tuple((stop_kji - start_kji).tolist()), self.ijk_to_ras @ shift)

    def halved_pixels(self) -> "Grid":
        """The same slices with each pixel cut in four."""
        halve = np.array([[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 1, 0], [0, 0, 0, 1]])
        return Grid((self.shape[0], 2 * self.shape[1], 2 * self.shape[2]), self.ijk_to_ras @ halve)

    def kji_in(self, other: "Grid") -> tuple[np.ndarray, np.ndarray]:
        """The matrix and offset that take this grid's (k, j, i) to the other's."""
        # Rounding removes what differs between two ways of storing one scan.
        matrix = np.linalg.solve(other.ijk_to_ras, self.ijk_to_ras)
        return matrix[2::-1, 2::-1].round(7), matrix[2::-1, 3].round(3)

    def bounds_in(self, other: "Grid", reach: np.ndarray | float = 0.0) -> tuple[slice, ...]:
        """The other grid's voxels within `reach` voxels of this one's; the nearest ones if it has none there."""
        matrix, offset = self.kji_in(other)
        spans = matrix * (np.array(self.shape) - 1)
        low = np.floor(offset + np.minimum(spans, 0).sum(axis=1) - reach)
        high = np.ceil(offset + np.maximum(spans, 0).sum(axis=1) + reach)
        first, last = np.clip([low, high], 0, np.array(other.shape) - 1).astype(int).tolist()
        return tuple(slice(a, b + 1) for a, b in zip(first, last, strict=True))


def resample(
    source: Volume,
    target: Grid,
    device: torch.device | str = "cpu",
    *,
    window: tuple[float, float] = (-np.inf, np.inf),
) -> torch.Tensor:
    """Clip to `window`, then interpolate linearly, averaging where the target is coarser. Edges are repeated."""
    result = torch.empty(target.shape, device=device)
    # A slab at a time, so that a long scan is never held as floats.
    for first in range(0, target.shape[0], SLAB_SLICES):
        last = min(first + SLAB_SLICES, target.shape[0])
        slab = target.box(np.array([first, 0, 0]), np.array([last, *target.shape[1:]]))
        matrix, _ = slab.kji_in(Grid.of(source))
        parallel = np.abs(matrix - np.diag(matrix.diagonal())).max() < PARALLEL_TOLERANCE
        part = source.crop(slab.bounds_in(Grid.of(source), reach=np.abs(matrix).max(axis=1) + (not parallel)))
        _, offset = slab.kji_in(Grid.of(part))
        values = to_tensor(part.voxels.astype(np.float32, order="C"), device).clamp_(*window)
        if parallel:
            result[first:last] = _along_axes(values, slab, matrix.diagonal(), offset)
        else:
            result[first:last] = _obliquely(values, slab, matrix, offset).clamp_(*window)
    return result


def _obliquely(values: torch.Tensor, target: Grid, matrix: np.ndarray, offset: np.ndarray) -> torch.Tensor:
    """Each of the source's axes is first averaged if the target is coarser, or sharpened if the target cuts it."""
    for axis, steps in enumerate(np.abs(matrix)):
        if steps.max() > 1.01:
            reach = int(np.ceil((steps.max() - 1) / 2))
            values = _filtered(values, axis, _triangle_weights(1, 2 * reach + 1, steps.max(), reach)[0].tolist())
        elif np.count_nonzero(steps > PARALLEL_TOLERANCE) > 1:
            values = _filtered(values, axis, SHARPENING)
    # grid_sample wants (x, y, z), from -1 to 1 between the source's outer faces.
    scale = 2 / np.array(values.shape)
    k, j, i = (
        to_tensor((np.outer(np.arange(count), step * scale)[:, ::-1]).astype(np.float32), values.device)
        for count, step in zip(target.shape, matrix.T, strict=True)
    )
    start = to_tensor(((offset + 0.5) * scale - 1)[::-1].astype(np.float32), values.device)
    places = (start + k)[:, None, None] + j[:, None] + i
    return functional.grid_sample(values[None, None], places[None], padding_mode="border", align_corners=False)[0, 0]


def _filtered(values: torch.Tensor, axis: int, taps: Sequence[float]) -> torch.Tensor:
    size, reach = values.shape[axis], len(taps) // 2
    ends = values.narrow(axis, 0, 1), values.narrow(axis, size - 1, 1)
    padded = torch.cat([*[ends[0]] * reach, values, *[ends[1]] * reach], axis)
    total = torch.zeros_like(values)
    for shift, tap in enumerate(taps):
        total.add_(padded.narrow(axis, shift, size), alpha=tap)
    return total


def _along_axes(values: torch.Tensor, target: Grid, steps: np.ndarray, offsets: np.ndarray) -> torch.Tensor:
    across_slices, across_rows, across_columns = (
        to_tensor(_triangle_weights(count, size, step, offset), values.device)
        for count, size, step, offset in zip(target.shape, values.shape, steps, offsets, strict=True)
    )
    return torch.tensordot(across_slices, across_rows @ (values @ across_columns.T), dims=1)


def _triangle_weights(count: int, size: int, step: float, offset: float) -> np.ndarray:
    positions = np.clip(offset + step * np.arange(count), 0, size - 1)
    # Half a voxel each side makes this as wide as a slice of the target, and plain interpolation at equal spacing.
    half_width = max(1.0, (abs(step) + 1) / 2)
    weights = np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(size)) / half_width)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
