"""The grid transform with which Slicer's DICOM module puts each slice where its header says.

Slicer adds one whenever a position is a thousandth of a millimetre off its even grid. It bends no slice, so the series
can be put on the same grid as the command line gives it.
"""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_series import SAME_PLACE_MM, depths_mm
from shapeseg.io.dicom_volume import _POSITION_TOLERANCE_MM, _interpolate, _places_on_grid
from shapeseg.volume import Volume

ASTRAY_MM = 3 * _POSITION_TOLERANCE_MM


@dataclass(frozen=True, eq=False)
class Acquisition:
    subject: str
    grid_to_local: np.ndarray
    """The grid's i and j go from 0 to 1 across a slice, and its k counts the slices."""
    corners_mm: np.ndarray
    """[k, j, i, RAS]: where the transform takes the grid's points."""

    @property
    def even(self) -> bool:
        return np.array_equal(self.places_k, np.arange(len(self.corners_mm)))

    @cached_property
    def places_k(self) -> np.ndarray:
        """Each slice's k on the command line's grid."""
        if len(self.corners_mm) == 1:
            return np.zeros(1)
        if np.diff(self._depths_mm).min() < SAME_PLACE_MM:
            message = _("{subject} has several slices in one place; load one acquisition of the series by itself.")
            raise ShapeSegError(message.format(subject=self.subject))
        return _places_on_grid(self._frames, self.subject)

    @cached_property
    def to_parent(self) -> np.ndarray:
        """The linear transform that does this one's work, once the slices are even."""
        (first, across), (down, _opposite) = self.corners_mm[0]
        span = self.corners_mm[-1, 0, 0] - first
        step = span / self.places_k[-1] if span.any() else self.grid_to_local[:3, 2]
        grid_to_parent = np.eye(4)
        grid_to_parent[:3] = np.column_stack([across - first, down - first, step, first])
        if np.abs(self.corners_mm - self.corners_mm[0] - self.places_k[:, None, None, None] * step).max() > ASTRAY_MM:
            message = _("{subject} has slices that are shifted sideways against each other; resample it first.")
            raise ShapeSegError(message.format(subject=self.subject))
        return grid_to_parent @ np.linalg.inv(self.grid_to_local)

    def fits(self, local: Volume) -> bool:
        """The volume's slices are the grid's."""
        slices, rows, columns = local.voxels.shape[:3]
        placement = local.ijk_to_ras * [columns, rows, 1, 1]
        return slices == len(self.corners_mm) and np.allclose(placement, self.grid_to_local, atol=ASTRAY_MM / 10)

    def evened(self, volume: Volume) -> tuple[Volume, str]:
        """With the gaps filled, and the warning that says so. `volume` is placed through `to_parent`."""
        steps_mm, (rows, columns) = np.diff(self._depths_mm), volume.voxels.shape[1:]
        widest_at_ras = volume.to_ras([columns / 2, rows / 2, self.places_k[steps_mm.argmax() :][:2].mean()])
        return Volume(_interpolate(volume.voxels, self.places_k), volume.ijk_to_ras), (
            f"The scan's slices are unevenly spaced or some are missing: gaps of up to {steps_mm.max():.3g} mm, "
            f"as near S = {widest_at_ras[2]:.0f} mm, were filled by interpolation."
        )

    @cached_property
    def _frames(self) -> list[Any]:
        origins = self.corners_mm[:, 0, 0]
        axes = self.corners_mm[0, [0, 1], [1, 0]] - origins[0]
        # Depth is counted along the axes' normal, and must grow with k.
        axes = axes if np.cross(*axes) @ (origins[-1] - origins[0]) > 0 else axes[::-1]
        return [SimpleNamespace(position_lps=origin, axes_lps=axes) for origin in origins]

    @property
    def _depths_mm(self) -> np.ndarray:
        return depths_mm(self._frames)


def acquisition_of(node: Any) -> Acquisition | None:
    """From the node's own parent transform, known by its form: a grid of flat slices with four points each."""
    parent = node.GetParentTransformNode()
    transform = parent and parent.GetTransformToParentAs("vtkOrientedGridTransform", False)
    grid = transform and transform.GetDisplacementGrid()
    if not grid or grid.GetDimensions()[:2] != (2, 2):
        return None
    grid_to_local = slicer.util.arrayFromVTKMatrix(transform.GetGridDirectionMatrix() or vtk.vtkMatrix4x4())
    grid_to_local[:3] = np.c_[grid_to_local[:3, :3] * grid.GetSpacing(), grid.GetOrigin()]
    indices = np.indices(grid.GetDimensions()[::-1]).reshape(3, -1)[::-1].T
    before, after = vtk.vtkPoints(), vtk.vtkPoints()
    before.SetData(numpy_to_vtk(indices @ grid_to_local[:3, :3].T + grid_to_local[:3, 3], deep=True))
    after.SetDataTypeToDouble()
    transform.TransformPoints(before, after)
    corners_mm = vtk_to_numpy(after.GetData()).reshape(-1, 2, 2, 3).copy()
    if np.abs(np.diff(np.diff(corners_mm, axis=1), axis=2)).max() > SAME_PLACE_MM:
        return None
    return Acquisition(f"'{node.GetName()}'", grid_to_local, corners_mm)
