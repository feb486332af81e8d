"""The slow step of measuring: from a mask to its centerlines and sections."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapeseg.aorta.calcium import find_calcium
from shapeseg.aorta.centerline import follow
from shapeseg.aorta.diaphragm import find_diaphragm
from shapeseg.aorta.iliac import split_iliac
from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC, Anatomy
from shapeseg.aorta.paths import Path
from shapeseg.aorta.pieces import vessel_of
from shapeseg.aorta.sections import Tube, axial_diameters
from shapeseg.aorta.skeleton import find_skeleton
from shapeseg.aorta.vessels import Vessels
from shapeseg.aorta.wall import Wall, crop_to_mask, filled, find_wall, restore_margin
from shapeseg.volume import Volume

JOINT_MM = 25.0
"""The labels of the aorta and the iliacs meet within this distance of the bifurcation."""


def trace(
    labels: Volume, scan: Volume | None = None, doubts: Sequence[str] = (), anatomy: Anatomy | None = None
) -> Vessels:
    """Traces any mask of the aorta, on any grid. The scan gives the calcium and tells where the view ends.

    `doubts` about the scan or the mask will stand beside every value.
    """
    skeleton = find_skeleton(restore_margin(filled(crop_to_mask(labels)), scan))
    labels = crop_to_mask(skeleton.labels)
    bifurcates, fork = bool(skeleton.iliacs), skeleton.aorta[-1:]

    mask = vessel_of(labels, AORTA)
    wall = _own_wall(mask, labels.voxels > 0, fork)
    trunk = Tube(wall, forks_at_end=bifurcates, ends_with_label=skeleton.iliacs_labelled or not bifurcates)
    aorta = follow(trunk, skeleton.aorta, mask)
    ascending = None if skeleton.ascending is None else follow(Tube(wall), skeleton.ascending, mask)

    iliacs = {}
    for side, rough in skeleton.iliacs.items():
        twin = skeleton.iliacs.get(RIGHT_ILIAC + LEFT_ILIAC - side)
        own = vessel_of(labels, side) if skeleton.iliacs_labelled else mask
        own_wall = _own_wall(own, mask.voxels, fork) if skeleton.iliacs_labelled else wall
        tube = Tube(own_wall, parent=aorta, twin=None if twin is None else twin[1:], shares_wall=own is mask)
        rough = Path(aorta.points_ras[-1:], rough.depth_mm[1:2]) + rough[1:]
        iliacs[side] = split_iliac(follow(tube, rough, own), labels, side)

    vessels = Vessels(
        aorta=aorta,
        bifurcates=bifurcates,
        iliacs=iliacs,
        iliacs_labelled=skeleton.iliacs_labelled,
        ascending=ascending,
        diaphragm_mm=find_diaphragm(aorta, bifurcates, skeleton.root_ras, scan),
        axial_mm=axial_diameters(wall, aorta),
        slice_mm=float(labels.spacing_mm.max()),
        calcium="No scan came with the mask.",
        left_out_ml=skeleton.left_out_ml,
        given_doubts=tuple(doubts),
        anatomy=anatomy,
    )
    return vessels if scan is None else replace(vessels, calcium=find_calcium(scan, labels, vessels))


def _own_wall(vessel: Volume, joined: np.ndarray, fork: Path) -> Wall:
    """Another label continues a vessel at the bifurcation. Anywhere else it only touches it."""
    voxels = vessel.voxels.copy()
    reach_mm = max(JOINT_MM, 1.5 * fork.depth_mm[0])
    others_kji = np.argwhere(joined & ~voxels)
    near = np.linalg.norm(vessel.to_ras(others_kji[:, ::-1]) - fork.points_ras, axis=1) < reach_mm
    voxels[*others_kji[near].T] = True
    return find_wall(crop_to_mask(Volume(voxels, vessel.ijk_to_ras)))
