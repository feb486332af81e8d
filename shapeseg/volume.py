"""A 3D image with its place in the patient."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Volume:
    """`voxels` is indexed [k, j, i]; `ijk_to_ras` (4 × 4) takes a voxel's centre to millimetres."""

    voxels: np.ndarray
    ijk_to_ras: np.ndarray

    @property
    def spacing_mm(self) -> np.ndarray:
        """Along i, j and k."""
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.ijk_to_ras[:3, :3])))

    def to_ras(self, points_ijk: ArrayLike) -> np.ndarray:
        return np.asarray(points_ijk) @ self.ijk_to_ras[:3, :3].T + self.ijk_to_ras[:3, 3]

    def to_ijk(self, points_ras: ArrayLike) -> np.ndarray:
        ras_to_ijk = np.linalg.inv(self.ijk_to_ras)
        return np.asarray(points_ras) @ ras_to_ijk[:3, :3].T + ras_to_ijk[:3, 3]

    def crop(self, box_kji: tuple[slice, ...]) -> "Volume":
        """A view of a box of voxels, in the same place in the patient."""
        start_kji = [part.indices(size)[0] for part, size in zip(box_kji, self.voxels.shape, strict=True)]
        ijk_to_ras = self.ijk_to_ras.copy()
        ijk_to_ras[:3, 3] = self.to_ras(start_kji[::-1])
        return Volume(self.voxels[box_kji], ijk_to_ras)

    def upright(self) -> "Volume":
        """A view of the same voxels whose i, j and k run as nearly as they can to the right, the front and the head."""
        directions = self.ijk_to_ras[:3, :3] / self.spacing_mm
        order = list(max(permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum()))
        voxels = self.voxels.transpose([2 - axis for axis in order[::-1]])
        ijk_to_ras = self.ijk_to_ras[:, [*order, 3]].astype(float)
        for axis in range(3):
            if ijk_to_ras[axis, axis] < 0:
                ijk_to_ras[:, 3] += ijk_to_ras[:, axis] * (voxels.shape[2 - axis] - 1)
                ijk_to_ras[:, axis] *= -1
                voxels = np.flip(voxels, 2 - axis)
        return Volume(voxels, ijk_to_ras)
