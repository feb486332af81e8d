"""A case made ready for augmentation: its layers on the training device, and the course of its aorta."""

from dataclasses import dataclass, field
from enum import IntEnum

import cv2
import numpy as np
import torch
from scipy import ndimage

from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF, LABELS, OSTIA, RIGHT_ILIAC
from shapeseg.tensors import to_tensor
from shapeseg_training.aorta import contrast
from shapeseg_training.aorta.dataset import WINDOW_HU, Case
from shapeseg_training.aorta.iliac_course import IliacCourse, trace_iliacs
from shapeseg_training.aorta.pseudo_labels import pseudo_labels

FAR_MM = 25.0  # distances are clipped here
NEAR_MM = 105  # the 1 mm layers reach this far round the vessel
COARSE_PIXEL_MM = 2
BONE_HU = 160.0
# Where no renal level is given, it still lies this far above the bifurcation, and at least this far below the root.
RENAL_ABOVE_BIFURCATION_MM, RENAL_BELOW_ROOT_MM = (60.0, 135.0), 90.0


class Layer(IntEnum):
    ORIGINAL_HU = 0
    DENOISED_HU = 1
    UNENHANCED_HU = 2
    OUTSIDE_MM = 3  # signed distance from the vessel's wall, in plane
    SIDE = 4  # of the nearest vessel: 0 aorta, 1 right iliac, -1 left iliac
    ZONE = 5  # of the nearest vessel: 1 external iliac, -1 ascending aorta, else 0
    PSEUDO_LABEL = 6
    FROM_SPINE_MM = 7


# Layers are held as bytes, which span these ranges.
RANGES = np.array([*[WINDOW_HU] * 3, (-FAR_MM, FAR_MM), (-1, 1), (-1, 1), (0, 1), (0, FAR_MM)], np.float32)


@dataclass(frozen=True, eq=False)
class Stack:
    """Layers as (layer, z, y, x) bytes. Positions are millimetres from the first voxel of the case."""

    layers: torch.Tensor
    origin_mm: np.ndarray
    spacing_mm: np.ndarray

    @property
    def end_mm(self) -> np.ndarray:
        return self.origin_mm + self.spacing_mm * (np.array(self.layers.shape[:0:-1]) - 1)

    def around(self, low_mm: np.ndarray, high_mm: np.ndarray) -> "Stack":
        """Every slice, and the pixels that sampling between two (x, y) corners reads."""
        size = np.array(self.layers.shape[:1:-1])
        low, high = (np.array([low_mm, high_mm]) - self.origin_mm[:2]) / self.spacing_mm[:2]
        start = np.floor(low).clip(0, size - 2).astype(int)
        stop = (np.ceil(high) + 1).clip(start + 2, size).astype(int)
        layers = self.layers[..., start[1] : stop[1], start[0] : stop[0]]
        return Stack(layers, self.origin_mm + self.spacing_mm * [*start, 0], self.spacing_mm)


@dataclass(frozen=True, eq=False)
class Course:
    """The descending aorta on each slice, held at its last value past either end. Above it, heights in millimetres."""

    z_mm: np.ndarray
    centre_mm: np.ndarray
    radius_mm: np.ndarray
    bottom_mm: float
    top_mm: float
    renal_mm: float | None

    def at(self, z_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre_mm = np.stack([np.interp(z_mm, self.z_mm, axis) for axis in self.centre_mm.T], axis=-1)
        return centre_mm, np.interp(z_mm, self.z_mm, self.radius_mm)

    def point_at(self, z_mm: float) -> np.ndarray:
        return np.r_[self.at(np.array([z_mm]))[0][0], z_mm]


@dataclass(frozen=True, eq=False)
class Source:
    near: Stack
    whole: Stack
    course: Course
    vessel_mm: np.ndarray
    """Points on the aorta to centre patches on: one a section, and more on the ascending aorta and its root."""
    aorta_hu: float
    noise_hu: float
    iliacs: tuple[IliacCourse, ...] = ()
    from_bone_mm: np.ndarray = field(default_factory=lambda: np.zeros((1, 1, 1)))
    """On the host and on the grid of `whole`. Air counts as bone, as no artery runs through either."""
    renal_bounds_mm: tuple[float, float] = (-np.inf, np.inf)
    """The heights between which the renal level lies."""
    ostia_mm: np.ndarray = field(default_factory=lambda: np.full((len(OSTIA), 3), np.nan))
    mistaken_mm: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    """Places far from the vessel that a network took for it."""

    @property
    def has_iliacs(self) -> bool:
        return bool(self.iliacs)


def prepare(case: Case, device: torch.device, sigma_factor: float = 1.0) -> Source:
    hu, labels = case.scan.voxels, case.labels
    spacing_mm = case.scan.spacing_mm
    course = trace(case)
    box = _around(labels, round(FAR_MM * 2))
    outside_mm = np.full(hu.shape, FAR_MM, np.float32)
    outside_mm[box] = _distance_mm(labels[box] > 0) - _distance_mm(labels[box] == 0)
    outside_mm[box] = ndimage.gaussian_filter(outside_mm[box], (0, 1, 1))
    core = outside_mm < -3
    aorta_hu, noise_hu = float(np.median(hu[labels == AORTA])), contrast.measure_noise(hu, core)
    smooth_hu = contrast.denoise(hu, noise_hu)
    spine = contrast.find_spine(smooth_hu, outside_mm, course.centre_mm)
    ascending = find_ascending(labels, course)
    side, zone, pseudo = np.zeros((3, *hu.shape), np.float32)
    side[box], zone[box] = _nearest_part(labels[box], ascending[box], spacing_mm)
    pseudo[box] = pseudo_labels(labels[box] > 0, sigma_factor)
    # Discs are as stiff as the vertebrae between which they lie.
    column = ndimage.grey_closing(spine.view(np.uint8), (2 * round(8 / spacing_mm[2]) + 1, 1, 1)) > 0
    plain_hu = contrast.take_out(smooth_hu, column & (outside_mm > 1), outside_mm, aorta_hu)
    layers = pack([hu, smooth_hu, plain_hu, outside_mm, side, zone, pseudo, _distance_mm(column)])

    near = _around(labels, NEAR_MM)
    near_stack = Stack(to_tensor(layers[:, *near], device), np.array([near[2].start, near[1].start, 0.0]), spacing_mm)
    rising_mm = _section_centres(ascending) * spacing_mm
    root_mm = rising_mm[rising_mm[:, 2] < rising_mm[:, 2].min(initial=np.inf) + 30]
    iliacs = trace_iliacs(labels, spacing_mm[2], course.point_at(course.bottom_mm))
    ostia_ras = np.array([case.ostia_ras.get(name, [np.nan] * 3) for name in OSTIA])
    coarse = np.s_[:, ::COARSE_PIXEL_MM, ::COARSE_PIXEL_MM]
    solid = ((plain_hu > BONE_HU) & (outside_mm > 3) | column)[coarse]
    air = ndimage.binary_opening(smooth_hu[coarse] < WINDOW_HU[0] + 1, np.ones((1, 13, 13)))
    return Source(
        near=near_stack,
        whole=_coarsen(layers, spacing_mm, device),
        course=course,
        vessel_mm=np.concatenate([_section_centres(labels == AORTA) * spacing_mm, rising_mm, *[root_mm] * 3]),
        aorta_hu=aorta_hu,
        noise_hu=noise_hu,
        iliacs=iliacs,
        from_bone_mm=(COARSE_PIXEL_MM * _distance_mm(solid | air)).astype(np.uint8),
        renal_bounds_mm=_renal_bounds_mm(course, bool(iliacs), root_mm),
        ostia_mm=case.scan.to_ijk(ostia_ras) * spacing_mm,
    )


def find_ascending(labels: np.ndarray, course: Course) -> np.ndarray:
    """The pieces of aorta on each slice that lie well in front of the descending one."""
    ascending = np.zeros(labels.shape, bool)
    for k in np.flatnonzero((labels == AORTA).any(axis=(1, 2))):
        _, pieces, _, centres = cv2.connectedComponentsWithStats((labels[k] == AORTA).view(np.uint8))
        ahead = centres[:, 1] - course.centre_mm[k, 1] > FAR_MM
        if not ahead[1:].all():
            ascending[k] = ahead[pieces] & (pieces > 0)
    return ascending


def _renal_bounds_mm(course: Course, bifurcates: bool, root_mm: np.ndarray) -> tuple[float, float]:
    if course.renal_mm is not None:
        return course.renal_mm, course.renal_mm
    if bifurcates:
        return course.bottom_mm + RENAL_ABOVE_BIFURCATION_MM[0], course.bottom_mm + RENAL_ABOVE_BIFURCATION_MM[1]
    return -np.inf, root_mm[:, 2].min(initial=np.inf) - RENAL_BELOW_ROOT_MM


def pack(layers: list[np.ndarray]) -> np.ndarray:
    return np.stack(
        [
            ((layer - low) * (255 / (high - low)) + 0.5).clip(0, 255).astype(np.uint8)
            for layer, (low, high) in zip(layers, RANGES, strict=True)
        ]
    )


def trace(case: Case) -> Course:
    """Follows the hindmost piece of aorta up from its lowest slice, until it turns into the arch."""
    slice_mm = case.scan.spacing_mm[2]
    rows: list[tuple[float, ...]] = []
    for k in np.flatnonzero((case.labels == AORTA).any(axis=(1, 2))):
        _, _, stats, centres = cv2.connectedComponentsWithStats((case.labels[k] == AORTA).view(np.uint8))
        areas = stats[1:, cv2.CC_STAT_AREA]
        piece = 1 + int(np.argmin(np.where(areas > areas.max() / 4, centres[1:, 1], np.inf)))
        if len(rows) > 5 and np.hypot(*(centres[piece] - rows[-1][1:3])) > 8 + slice_mm:
            break
        rows.append((k * slice_mm, *centres[piece], np.sqrt(areas[piece - 1] / np.pi)))
    table = np.array(rows)
    z_mm = np.arange(case.labels.shape[0]) * slice_mm
    x, y, radius = (
        ndimage.gaussian_filter1d(np.interp(z_mm, table[:, 0], column), 4 / slice_mm, mode="nearest")
        for column in table.T[1:]
    )
    renal_mm = None
    if case.renal_z_mm is not None:
        heights = case.scan.to_ras(np.c_[x, y, z_mm / slice_mm])[:, 2]
        renal_mm = float(z_mm[0] + (case.renal_z_mm - heights[0]) * (z_mm[-1] - z_mm[0]) / (heights[-1] - heights[0]))
    return Course(z_mm, np.c_[x, y], radius, table[0, 0], table[-1, 0], renal_mm)


def _around(labels: np.ndarray, margin: int) -> tuple[slice, ...]:
    """Every slice, and the pixels within `margin` of the label."""
    (box,) = ndimage.find_objects(labels.any(axis=0).view(np.uint8))
    return (slice(None), *(slice(max(0, side.start - margin), side.stop + margin) for side in box))


def _distance_mm(mask: np.ndarray) -> np.ndarray:
    """In plane, from the edge of the mask's pixels."""
    planes = [cv2.distanceTransform((~plane).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) for plane in mask]
    return (np.stack(planes) - 0.5).clip(0, FAR_MM)


def _nearest_part(labels: np.ndarray, ascending: np.ndarray, spacing_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The SIDE and ZONE layers."""
    nearest = ndimage.distance_transform_edt(labels == 0, spacing_mm[::-1], return_distances=False, return_indices=True)
    side, zone = np.zeros((2, max(LABELS) + 1), np.float32)
    for common, external in EXTERNAL_ILIAC_OF.items():
        side[[common, external]], zone[external] = 1 if common == RIGHT_ILIAC else -1, 1
    return side[labels][tuple(nearest)], (zone[labels] - ascending)[tuple(nearest)]


def _section_centres(labels: np.ndarray) -> np.ndarray:
    return np.array(
        [
            (*centre, k)
            for k, plane in enumerate(labels)
            for centre in cv2.connectedComponentsWithStats((plane > 0).view(np.uint8))[3][1:]
        ]
    ).reshape(-1, 3)


def _coarsen(layers: np.ndarray, spacing_mm: np.ndarray, device: torch.device) -> Stack:
    pooled = [
        torch.nn.functional.avg_pool2d(to_tensor(layer, device).float(), COARSE_PIXEL_MM).round().byte()
        for layer in layers
    ]
    scale = np.array([COARSE_PIXEL_MM, COARSE_PIXEL_MM, 1])
    return Stack(torch.stack(pooled), (scale - 1) / 2 * spacing_mm, scale * spacing_mm)
