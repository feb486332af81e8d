"""What a mask holds against a vessel's wall: a pouch, which is aneurysm, or a second vessel, which is not."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from shapeseg.aorta.lobes import Lobes, find_lobes
from shapeseg.aorta.pouch import Pouch
from shapeseg.aorta.sections import RAYS, Cuts, Tube
from shapeseg.aorta.vessels import Attachment, arc_lengths, ray_directions, unit
from shapeseg.aorta.wall import values_at
from shapeseg.volume import Volume

CLEAR_MM = 1.5
"""What lies this far outside the vessel's own wall belongs to something else."""
SEARCH_MM = 25.0
FIELD_PER_MM = 0.4
NARROWEST_POUCH_MM, NARROWEST_BULB_MM = 11.5, 8.0
"""Nothing narrower can be told from the stump of a branch, unless it widens beyond its neck like a bulb."""
TALLEST_POUCH, TALLEST_BULB, LONGEST_POUCH = 1.3, 2.0, 2.2
"""In its own widths."""
LEAST_SOLID = 0.75
"""Of the volume of the ellipsoid with the same moments. A branch that divides has far less."""
RIDGE, SHORTEST_RIDGE_MM = 4.0, 30.0
"""A thin vessel's waist is lost between voxels, so a ridge that is this many widths and millimetres long is one too."""
FORK_ZONE_MM = 25.0
"""So near the bifurcation, a second vessel is just an iliac."""


@dataclass(frozen=True, eq=False)
class _Piece:
    """Voxels outside the vessel's own wall."""

    points_ras: np.ndarray
    outside_mm: np.ndarray
    sections: np.ndarray
    voxel_mm3: float


def set_apart(tube: Tube, points_ras: np.ndarray, cuts: Cuts) -> Tube:
    """The tube with a wall that has neither, so that they can't pull the centerline aside. It lists both."""
    distance_mm = arc_lengths(points_ras)
    lobes = find_lobes(cuts.radii_mm, distance_mm[1])
    if not lobes.rays.any():
        return tube
    directions_ras = ray_directions(RAYS) @ cuts.frames_ras[:, :2]
    # Halfway up a lobe is well inside it.
    seeds_ras = points_ras[:, None] + ((cuts.radii_mm + lobes.base_mm) / 2)[..., None] * directions_ras
    field = Volume(tube.wall.field.voxels.copy(), tube.wall.field.ijk_to_ras)
    near = _around(field, seeds_ras[lobes.rays], SEARCH_MM + (cuts.radii_mm - lobes.base_mm).max() / 2)
    outside_mm, sections = _against_base(near, points_ras, cuts, lobes)
    numbers = Volume(ndimage.label((near.voxels > 0) & (outside_mm > CLEAR_MM))[0], near.ijk_to_ras)
    seeds = values_at(numbers, seeds_ras) * lobes.rays

    in_fork = np.zeros(len(points_ras), bool)
    if tube.forks_at_start:
        in_fork |= distance_mm < FORK_ZONE_MM
    if tube.forks_at_end:
        in_fork |= distance_mm > distance_mm[-1] - FORK_ZONE_MM
    attachments, pouches = [], []
    for number in np.unique(seeds[seeds > 0]):
        mask = numbers.voxels == number
        piece = _Piece(near.to_ras(np.argwhere(mask)[:, ::-1]), outside_mm[mask], sections[mask], near.voxel_mm3)
        lobed = (seeds == number) & ~in_fork[:, None]
        goes_on = _goes_on(piece, cuts.at_edge)
        is_pouch = not goes_on and _is_pouch(piece, points_ras)
        if (lobed & lobes.waisted).any(axis=1).sum() > 1:
            is_vessel = goes_on or _slenderness(piece) > LONGEST_POUCH
        else:
            is_ridge = _slenderness(piece) > (LONGEST_POUCH if goes_on else RIDGE)
            is_vessel = is_ridge and lobed.any(axis=1).sum() * distance_mm[1] > SHORTEST_RIDGE_MM
        if not is_pouch and not is_vessel:
            continue
        grown = ndimage.binary_dilation(mask, np.ones((3, 3, 3)), iterations=3)
        if is_pouch:
            alone = Volume(np.where(grown, near.voxels, -np.abs(near.voxels)), near.ijk_to_ras)
            pouches.append(Pouch(alone, tube.wall.blur_ras))
        near.voxels[grown] = np.minimum(near.voxels, -FIELD_PER_MM * outside_mm)[grown]
        touching_s_mm = seeds_ras[seeds == number][:, 2]
        attachments.append(Attachment(is_pouch, touching_s_mm.min(), touching_s_mm.max(), piece.outside_mm.max()))
    return replace(tube, wall=replace(tube.wall, field=field, pouches=tuple(pouches)), attachments=tuple(attachments))


def _around(field: Volume, points_ras: np.ndarray, margin_mm: float) -> Volume:
    points_kji, margin = field.to_ijk(points_ras)[:, ::-1], margin_mm / field.spacing_mm[::-1]
    low, high = (points_kji.min(axis=0) - margin).clip(0), (points_kji.max(axis=0) + margin + 1).clip(1)
    return field.crop(tuple(map(slice, low.astype(int), high.astype(int))))


def _against_base(field: Volume, points_ras: np.ndarray, cuts: Cuts, lobes: Lobes) -> tuple[np.ndarray, np.ndarray]:
    """For the mask's voxels and those next to them: how far outside the vessel's own wall each is, and its section."""
    wanted = ndimage.maximum_filter(field.voxels > 0, 3)
    voxels_ras = field.to_ras(np.argwhere(wanted)[:, ::-1])
    nearest = _nearest_planes(voxels_ras, points_ras, cuts.frames_ras[:, 2])
    x, y, along_mm = np.einsum("nij,nj->in", cuts.frames_ras[nearest], voxels_ras - points_ras[nearest])
    step_mm = np.linalg.norm(points_ras[1] - points_ras[0])
    polar = [nearest + (along_mm / step_mm).clip(-1, 1), np.arctan2(y, x) / (2 * np.pi) % 1 * RAYS]
    base_mm = ndimage.map_coordinates(np.c_[lobes.base_mm, lobes.base_mm[:, :1]], polar, order=1, mode="nearest")
    outside_mm, sections = np.full(wanted.shape, -np.inf, np.float32), np.zeros(wanted.shape, int)
    # Beyond the path's ends and across a gap nothing is known of the wall.
    outside_mm[wanted] = np.where((np.abs(along_mm) < 3 * step_mm) & (base_mm > 0), np.hypot(x, y) - base_mm, -np.inf)
    sections[wanted] = nearest
    return outside_mm, sections


def _widths_mm(piece: _Piece) -> np.ndarray:
    """The diameters of the ellipsoid with the same moments, the shortest first."""
    offsets_mm = piece.points_ras - piece.points_ras.mean(axis=0)
    return np.sqrt(20 * np.linalg.eigvalsh(offsets_mm.T @ offsets_mm / len(offsets_mm)).clip(0.01))


def _goes_on(piece: _Piece, at_edge: np.ndarray) -> bool:
    """It is still about as wide as ever where the vessel or the scan ends."""
    counts = np.bincount(piece.sections, minlength=len(at_edge))
    at_end = at_edge.copy()
    at_end[[0, -1]] = True
    return bool(counts[at_end].max() > counts.max() / 2)


def _slenderness(piece: _Piece) -> float:
    _, width_mm, length_mm = _widths_mm(piece)
    return float(length_mm / width_mm)


def _is_pouch(piece: _Piece, axis_ras: np.ndarray) -> bool:
    widths_mm, height_mm = _widths_mm(piece), piece.outside_mm.max()
    solid = len(piece.sections) * piece.voxel_mm3 / (np.pi / 6 * widths_mm.prod())
    if _slenderness(piece) > LONGEST_POUCH or solid < LEAST_SOLID:
        return False
    layers = np.bincount(((piece.outside_mm - CLEAR_MM) / 2).astype(int))
    if layers.max() > 1.25 * layers[: layers.argmax() + 1].min():
        return bool(widths_mm[1] > NARROWEST_BULB_MM and height_mm < TALLEST_BULB * widths_mm[1])
    # The arch's branches are as wide as a pouch, and they leave its top.
    upwards = unit((piece.points_ras - axis_ras[piece.sections]).mean(axis=0))[2] > 0.7
    on_arch = upwards and piece.points_ras[:, 2].max() > axis_ras[:, 2].max()
    return bool(not on_arch and widths_mm[1] > NARROWEST_POUCH_MM and height_mm < TALLEST_POUCH * widths_mm[1])


def _nearest_planes(voxels_ras: np.ndarray, points_ras: np.ndarray, normals_ras: np.ndarray) -> np.ndarray:
    """The section whose plane each voxel lies in. In a lopsided sac that is not the one with the nearest centre."""
    nearest = KDTree(points_ras).query(voxels_ras)[1]
    step_mm = np.linalg.norm(points_ras[1] - points_ras[0])
    for _ in range(3):
        along_mm = np.einsum("ni,ni->n", voxels_ras - points_ras[nearest], normals_ras[nearest])
        nearest = (nearest + np.round(0.8 * along_mm / step_mm).clip(-3, 3).astype(int)).clip(0, len(points_ras) - 1)
    return nearest
