"""The grid transform with which Slicer's DICOM module puts each slice where its header says.

Slicer adds one whenever a position is a thousandth of a millimetre off its even grid. It bends no slice, so the series
can be put on the same grid as the command line gives it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from shapeseg.io.dicom_grid import ASTRAY_MM, EvenGrid, even_grid
from shapeseg.io.dicom_series import SAME_PLACE_MM
from shapeseg.volume import Volume


@dataclass(frozen=True, eq=False)
class Acquisition:
    subject: str
    grid_to_local: np.ndarray
    """The grid's i and j go from 0 to 1 across a slice, and its k counts the slices."""
    corners_mm: np.ndarray
    """[k, j, i, RAS]: where the transform takes the grid's points."""

    @cached_property
    def even_grid(self) -> EvenGrid:
        """The command line's, which refuses the same series."""
        if len(self.corners_mm) == 1:
            return EvenGrid(np.zeros(1), self.grid_to_local[:3, 2], np.zeros(0))
        return even_grid(self.corners_mm.reshape(-1, 4, 3), self._sides_mm, self.subject)

    @property
    def to_parent(self) -> np.ndarray:
        """The linear transform that does this one's work, once the slices are even."""
        grid_to_parent = np.eye(4)
        grid_to_parent[:3] = np.column_stack([*self._sides_mm, self.even_grid.step_mm, self.corners_mm[0, 0, 0]])
        return grid_to_parent @ np.linalg.inv(self.grid_to_local)

    def fits(self, local: Volume) -> bool:
        """The volume's slices are the grid's."""
        slices, rows, columns = local.voxels.shape[:3]
        placement = local.ijk_to_ras * [columns, rows, 1, 1]
        return slices == len(self.corners_mm) and np.allclose(placement, self.grid_to_local, atol=ASTRAY_MM / 10)

    @property
    def _sides_mm(self) -> np.ndarray:
        """Across the first slice, and down it."""
        return self.corners_mm[0, [0, 1], [1, 0]] - self.corners_mm[0, 0, 0]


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
