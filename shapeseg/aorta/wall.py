"""A mask's wall, finer than its voxels: the zero level of a smooth field that is positive inside."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeseg.aorta.labels import AORTA
from shapeseg.aorta.pouch import Pouch
from shapeseg.aorta.vessels import ray_directions, unit
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume

GRID_MM = 1.0
BLUR_MM = 0.9
THICK_MM = 1.6
"""From this slice spacing on, blurring alone would leave terraces."""
MARGIN_MM = 4.0
RAY_STEP_MM = 1.0
LONGEST_RAY_MM = 120.0
TALLEST_EYE_MM = 20.0
"""A loop that lies in the slice plane encloses a hole no taller than its vessel is wide."""
_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True, eq=False)
class Wall:
    field: Volume
    view_kji: np.ndarray
    """2 × 3: the outermost voxel centres of the scan in the field's indices, or infinite where no vessel is cut."""
    blur_ras: np.ndarray
    """3 × 3: as columns, the standard deviations by which the mask was smoothed along its axes."""
    pouches: tuple[Pouch, ...] = ()
    """The saccular aneurysms that were taken out of `field`."""

    def inside(self, points_ras: np.ndarray) -> np.ndarray:
        return self._sample(self.field.to_ijk(points_ras)[..., ::-1]) > 0

    def cast(self, origins_ras: np.ndarray, directions_ras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each of n × m rays runs from its origin (n × 3) to the wall, and whether the scan ends first."""
        shape = directions_ras.shape[:2]
        starts = self.field.to_ijk(origins_ras)[:, ::-1].repeat(shape[1], axis=0)
        steps = (directions_ras.reshape(-1, 3) @ np.linalg.inv(self.field.ijk_to_ras[:3, :3]).T)[:, ::-1]
        steps = np.where(np.abs(steps) < 1e-9, 1e-9, steps)
        in_view = ((starts >= self.view_kji[0]) & (starts <= self.view_kji[1])).all(axis=1)
        to_edge_mm = ((np.where(steps > 0, self.view_kji[1], self.view_kji[0]) - starts) / steps).min(axis=1)
        to_edge_mm[~in_view] = 0

        radii_mm = np.zeros(len(starts))
        last = self._sample(starts[:: shape[1]]).repeat(shape[1])
        active = np.flatnonzero(last > 0)
        last = last[active]
        for reach_mm in np.arange(RAY_STEP_MM, LONGEST_RAY_MM, RAY_STEP_MM):
            values = self._sample(starts[active] + reach_mm * steps[active])
            out = values <= 0
            radii_mm[active] = reach_mm
            radii_mm[active[out]] += RAY_STEP_MM * values[out] / (last[out] - values[out])
            going = ~out & (reach_mm < to_edge_mm[active])
            active, last = active[going], values[going]
            if not active.size:
                break
        return radii_mm.reshape(shape), ((radii_mm >= to_edge_mm) & (radii_mm > 0)).reshape(shape)

    def on_last_slice(self, near_ras: np.ndarray, rays: int) -> np.ndarray:
        """The radii of the outline around a point, on the scan's lowest slice. All are 0 if no vessel reaches it."""
        if np.isinf(self.view_kji[0, 0]):
            return np.zeros(rays)
        origin_ras = self.field.to_ras([[*self.field.to_ijk(near_ras)[:2], self.view_kji[0, 0] + 0.01]])
        return self.cast(origin_ras, unit(ray_directions(rays) @ unit(self.field.ijk_to_ras[:3, :2].T))[None])[0][0]

    def over_pouches(self, origins_ras: np.ndarray, directions_ras: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
        """The rays' radii, lengthened to the far wall of any pouch that they cross."""
        for pouch in self.pouches:
            radii_mm = pouch.lengthened(origins_ras, directions_ras, radii_mm)
        return radii_mm

    def _sample(self, points_kji: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(self.field.voxels, np.moveaxis(points_kji, -1, 0), order=1, mode="nearest")


def values_at(mask: Volume, points_ras: np.ndarray) -> np.ndarray:
    """Of the nearest voxel, or 0 beyond the grid."""
    points_kji = np.moveaxis(mask.to_ijk(points_ras)[..., ::-1], -1, 0)
    return ndimage.map_coordinates(mask.voxels, points_kji, order=0, mode="grid-constant")


def crop_to_mask(labels: Volume) -> Volume:
    """An upright copy of the labelled voxels and a margin, which is missing only where the grid ends."""
    # One pass over the whole grid, in the order in which it is stored.
    slowest = int(np.abs(labels.voxels.strides).argmax())
    plane = np.nonzero(labels.voxels.max(axis=slowest))
    if not plane[0].size:
        raise ShapeSegError("The mask is empty.")
    box = [slice(indices.min(), indices.max() + 1) for indices in plane]
    box.insert(slowest, slice(None))
    along = np.flatnonzero(labels.voxels[tuple(box)].max(axis=tuple({0, 1, 2} - {slowest})))
    box[slowest] = slice(along[0], along[-1] + 1)
    margins = np.ceil(MARGIN_MM / labels.spacing_mm[::-1]).astype(int) + 1
    wide = tuple(slice(max(part.start - m, 0), part.stop + m) for part, m in zip(box, margins, strict=True))
    cropped = labels.crop(wide).upright()
    return Volume(np.ascontiguousarray(cropped.voxels), cropped.ijk_to_ras)


def without_holes(mask: np.ndarray) -> np.ndarray:
    """Gas, a graft or a lumen that an upright mask encloses on an axial slice is still inside the outer wall."""
    around, _ = ndimage.label(~np.pad(mask, ((0, 0), (1, 1), (1, 1))), _IN_PLANE)
    return (around != around[:, :1, :1])[:, 1:-1, 1:-1]


def filled(labels: Volume) -> Volume:
    """Each hole takes the nearest label."""
    drawn = labels.voxels > 0
    holes = without_holes(drawn) & ~drawn
    voxels = labels.voxels.copy()
    for k in np.flatnonzero(holes.any(axis=(1, 2))):
        nearest = ndimage.distance_transform_edt(~drawn[k], return_distances=False, return_indices=True)
        voxels[k][holes[k]] = voxels[k][tuple(nearest)][holes[k]]
    if holes.any():
        voxels[_eyes_of_loops(holes, voxels, labels.spacing_mm[2])] = 0
    return Volume(voxels, labels.ijk_to_ras)


def _eyes_of_loops(holes: np.ndarray, filled_labels: np.ndarray, slice_mm: float) -> np.ndarray:
    """The holes that an iliac winds around: unlike a lumen they are short, and open both above and below."""
    numbers, _ = ndimage.label(holes)
    eyes = np.zeros(holes.shape, bool)
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        hole, (low, high) = numbers[box] == number, (box[0].start, box[0].stop)
        if low == 0 or high == len(holes) or len(hole) * slice_mm > TALLEST_EYE_MM:
            continue
        beyond = filled_labels[low - 1][box[1:]][hole[0]], filled_labels[high][box[1:]][hole[-1]]
        if not any(side.all() for side in beyond) and (filled_labels[box][hole] != AORTA).any():
            eyes[box] |= hole
    return eyes


def restore_margin(labels: Volume, scan: Volume | None = None) -> Volume:
    """Pads the faces where a mask was only cropped to its extent, so that those it still touches are the scan's."""
    touched = np.array([[labels.voxels.take(end, axis).any() for end in (0, -1)] for axis in range(3)])
    cropped = touched & touched.all()
    if scan is not None:
        size_ijk = np.array(labels.voxels.shape[::-1])
        for axis, end in np.argwhere(touched):
            beyond_ijk = (size_ijk - 1) / 2
            beyond_ijk[2 - axis] = size_ijk[2 - axis] + 0.5 if end else -1.5
            in_scan = scan.to_ijk(labels.to_ras(beyond_ijk))
            cropped[axis, end] = ((in_scan > -0.5) & (in_scan < np.array(scan.voxels.shape[::-1]) - 0.5)).all()
    widths = cropped * np.ceil(MARGIN_MM / labels.spacing_mm[::-1]).astype(int)[:, None]
    return regridded(labels, np.pad(labels.voxels, widths), -widths[:, 0], np.ones(3))


def regridded(old: Volume, voxels: np.ndarray, first_kji: np.ndarray, step_kji: np.ndarray) -> Volume:
    """`voxels` on a grid whose first centre and steps are given in the indices of `old`."""
    new_to_old = np.diag([*step_kji[::-1], 1.0])
    new_to_old[:3, 3] = first_kji[::-1]
    return Volume(voxels, old.ijk_to_ras @ new_to_old)


def find_wall(labels: Volume) -> Wall:
    """The wall around all labels of a cropped mask. It is open where the mask touches the grid's edge."""
    mask = labels.voxels > 0
    spacing_mm = labels.spacing_mm[::-1]
    thick = int(spacing_mm.argmax())
    step = np.maximum(np.floor(GRID_MM / spacing_mm + 0.3), 1)
    if spacing_mm[thick] < THICK_MM:
        field = _block_mean(mask.view(np.uint8), step) - 0.5
    else:
        field = _block_mean(_slice_distances(mask, thick, spacing_mm), step)
        parts = int(np.ceil(spacing_mm[thick] / THICK_MM))
        field = _subdivide(field, thick, parts)
        step[thick] = 1 / parts
    blur_mm = np.maximum(BLUR_MM, 0.3 * spacing_mm)
    field = ndimage.gaussian_filter(field, blur_mm / spacing_mm / step, mode="nearest", truncate=2.5)

    first = (step - 1) / 2
    view = (np.array([np.zeros(3), np.array(mask.shape) - 1]) - first) / step
    touched = np.array([[mask.take(end, axis).any() for axis in range(3)] for end in (0, -1)])
    field_grid = regridded(labels, field, first, step)
    # Interpolating between slices, and then between the field's voxels, blurs too.
    spread_mm = np.sqrt(blur_mm**2 + spacing_mm**2 * ((step < 1) + step**2) / 6)
    blur_ras = labels.ijk_to_ras[:3, :3] * (spread_mm / spacing_mm)[::-1]
    return Wall(field_grid, np.where(touched, view, [[-np.inf], [np.inf]]), blur_ras)


def _block_mean(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    for axis, count in enumerate(step.astype(int)):
        size = values.shape[axis]
        if count > 1:
            starts = np.arange(0, size, count)
            parts = (values.take(starts + offset, axis, mode="clip") for offset in range(count))
            values = np.asarray(sum(parts, np.float32(0)) / np.float32(count))
    return values.astype(np.float32, copy=False)


def _slice_distances(mask: np.ndarray, axis: int, spacing_mm: np.ndarray) -> np.ndarray:
    """The signed distance to each slice's outline. Blending these moves an outline, where blurring fades it."""
    pixel_mm = np.delete(spacing_mm, axis)
    # Near enough that a vessel which ends between two slices ends about halfway.
    limit_mm = min(1.3 * spacing_mm[axis], 10.0)
    margin = int(limit_mm / pixel_mm.min()) + 2
    distances = np.full(mask.shape, -limit_mm, np.float32)
    for plane, target in zip(np.moveaxis(mask, axis, 0), np.moveaxis(distances, axis, 0), strict=True):
        for tight in ndimage.find_objects(plane.view(np.uint8)):
            box = tuple(slice(max(part.start - margin, 0), part.stop + margin) for part in tight)
            inside = plane[box]
            rim = inside & ~ndimage.binary_erosion(inside, border_value=1)
            to_rim = ndimage.distance_transform_edt(~rim, pixel_mm)
            target[box] = np.clip(np.where(inside, to_rim, -to_rim) + 0.45 * pixel_mm.mean(), -limit_mm, limit_mm)
    return distances


def _subdivide(values: np.ndarray, axis: int, parts: int) -> np.ndarray:
    size = values.shape[axis]
    positions = ((np.arange(size * parts) + 0.5) / parts - 0.5).clip(0, size - 1)
    below = positions.astype(int)
    share = np.expand_dims((positions - below).astype(np.float32), [other for other in range(3) if other != axis])
    return values.take(below, axis) * (1 - share) + values.take(below + 1, axis, mode="clip") * share
