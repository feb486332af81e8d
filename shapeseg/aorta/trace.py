"""The slow step of measuring: from a mask to its centerlines and sections."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapeseg.aorta.calcium import find_calcium
from shapeseg.aorta.centerline import bared, follow
from shapeseg.aorta.common_iliac import split_iliac
from shapeseg.aorta.diaphragm import find_diaphragm
from shapeseg.aorta.fork import Fork
from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC, Anatomy
from shapeseg.aorta.paths import Path
from shapeseg.aorta.pieces import vessel_of
from shapeseg.aorta.sections import Tube, axial_diameters
from shapeseg.aorta.skeleton import find_skeleton
from shapeseg.aorta.vessels import Branch, Iliac, Vessels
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
    labels, scan = _settled(labels), scan and _settled(scan)
    skeleton = find_skeleton(restore_margin(filled(crop_to_mask(labels)), scan), anatomy)
    labels, fork = crop_to_mask(skeleton.labels), skeleton.fork
    bifurcates, labelled = fork is not None, fork is not None and fork.labelled

    mask = vessel_of(labels, AORTA)
    wall = _own_wall(mask, labels.voxels > 0, skeleton.aorta)
    trunk = bared(Tube(wall, forks_at_end=bifurcates, ends_with_label=labelled or not bifurcates), skeleton.aorta, mask)
    aorta = follow(trunk, skeleton.aorta, mask)
    ascending, attachments = None, trunk.attachments
    if skeleton.ascending is not None:
        tube = bared(Tube(wall), skeleton.ascending, mask)
        ascending, attachments = follow(tube, skeleton.ascending, mask), attachments + tube.attachments

    vessels = Vessels(
        aorta=aorta,
        bifurcates=bifurcates,
        iliacs={side: _iliac(side, fork, aorta, labels, wall) for side in fork.iliacs} if fork else {},
        iliacs_labelled=labelled,
        ascending=ascending,
        diaphragm_mm=find_diaphragm(aorta, bifurcates, skeleton.root_ras, scan, anatomy),
        axial_mm=axial_diameters(trunk.wall, aorta),
        slice_mm=float(labels.spacing_mm.max()),
        calcium="No scan came with the mask.",
        left_out_ml=skeleton.left_out_ml,
        given_doubts=tuple(doubts),
        anatomy=anatomy,
        attachments=attachments,
    )
    return vessels if scan is None else replace(vessels, calcium=find_calcium(scan, labels, vessels))


def _settled(volume: Volume) -> Volume:
    """Saving a scene changes a position's last bits, which would break ties between voxels another way."""
    return Volume(volume.voxels, volume.ijk_to_ras.round(9))


def _iliac(side: int, fork: Fork, aorta: Branch, labels: Volume, aortas_wall: Wall) -> Iliac:
    trunk, twin = vessel_of(labels, AORTA), fork.iliacs.get(RIGHT_ILIAC + LEFT_ILIAC - side)
    mask = vessel_of(labels, side) if fork.labelled else trunk
    wall = _own_wall(mask, trunk.voxels, fork.aorta) if fork.labelled else aortas_wall
    tube = Tube(wall, parent=aorta, twin=None if twin is None else twin[1:], shares_wall=not fork.labelled)
    rough = Path(aorta.points_ras[-1:], fork.iliacs[side].depth_mm[1:2]) + fork.iliacs[side][1:]
    return split_iliac(follow(bared(tube, rough, mask), rough, mask), labels, side, fork.short_cuts_ras.get(side))


def _own_wall(vessel: Volume, joined: np.ndarray, aorta: Path) -> Wall:
    """Another label continues a vessel at the bifurcation. Anywhere else it only touches it."""
    voxels = vessel.voxels.copy()
    reach_mm = max(JOINT_MM, 1.5 * aorta.depth_mm[-1])
    others_kji = np.argwhere(joined & ~voxels)
    near = np.linalg.norm(vessel.to_ras(others_kji[:, ::-1]) - aorta.points_ras[-1], axis=1) < reach_mm
    voxels[*others_kji[near].T] = True
    return find_wall(crop_to_mask(Volume(voxels, vessel.ijk_to_ras)))
