"""The slow step of measuring: from a mask to its centerlines and sections."""

from collections.abc import Sequence
from dataclasses import replace

from shapeseg.aorta.calcium import find_calcium
from shapeseg.aorta.centerline import follow
from shapeseg.aorta.diaphragm import find_diaphragm
from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.paths import Path
from shapeseg.aorta.sections import Tube, axial_diameters
from shapeseg.aorta.skeleton import find_skeleton
from shapeseg.aorta.vessels import Vessels
from shapeseg.aorta.wall import crop_to_mask, filled, find_wall, restore_margin
from shapeseg.volume import Volume


def trace(labels: Volume, scan: Volume | None = None, doubts: Sequence[str] = ()) -> Vessels:
    """Traces any mask of the aorta, on any grid. The scan gives the calcium and tells where the view ends.

    `doubts` about the scan or the mask will stand beside every value.
    """
    skeleton = find_skeleton(restore_margin(filled(crop_to_mask(labels)), scan))
    labels = crop_to_mask(skeleton.labels)
    wall = find_wall(labels)

    def mask(label: int) -> Volume:
        return Volume(labels.voxels == label, labels.ijk_to_ras)

    bifurcates = bool(skeleton.iliacs)
    trunk = Tube(wall, forks_at_end=bifurcates, ends_with_label=skeleton.iliacs_labelled or not bifurcates)
    aorta = follow(trunk, skeleton.aorta, mask(AORTA))
    ascending = None if skeleton.ascending is None else follow(Tube(wall), skeleton.ascending, mask(AORTA))

    iliacs = {}
    for label, rough in skeleton.iliacs.items():
        twin = skeleton.iliacs.get(RIGHT_ILIAC + LEFT_ILIAC - label)
        tube = Tube(wall, parent=aorta, twin=None if twin is None else twin[1:])
        rough = Path(aorta.points_ras[-1:], rough.depth_mm[1:2]) + rough[1:]
        iliacs[label] = follow(tube, rough, mask(label if skeleton.iliacs_labelled else AORTA))

    vessels = Vessels(
        aorta=aorta,
        bifurcates=bifurcates,
        right_iliac=iliacs.get(RIGHT_ILIAC),
        left_iliac=iliacs.get(LEFT_ILIAC),
        iliacs_labelled=skeleton.iliacs_labelled,
        ascending=ascending,
        diaphragm_mm=find_diaphragm(aorta, bifurcates, skeleton.root_ras, scan),
        axial_mm=axial_diameters(wall, aorta),
        slice_mm=float(labels.spacing_mm.max()),
        calcium="No scan came with the mask.",
        left_out_ml=skeleton.left_out_ml,
        given_doubts=tuple(doubts),
    )
    return vessels if scan is None else replace(vessels, calcium=find_calcium(scan, wall, vessels))
