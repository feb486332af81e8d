"""A traced aorta: its centerlines, and a section across them every millimetre."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import ndimage

from shapeseg.aorta.labels import LEFT_ILIAC, RIGHT_ILIAC, Anatomy

TIE_MM = 0.1
"""Chords that differ by less than this count as equally long."""
SIDES = {RIGHT_ILIAC: "right", LEFT_ILIAC: "left"}


@dataclass(frozen=True, eq=False)
class Section:
    """One cut across a vessel. Each calliper is its two ends, 2 × 3."""

    center_ras: np.ndarray
    normal_ras: np.ndarray
    """Unit vector along the blood flow."""
    contour_ras: np.ndarray
    major_ras: np.ndarray
    minor_ras: np.ndarray


@dataclass(frozen=True, eq=False)
class Branch:
    """A vessel as n sections in the direction of flow, evenly spaced at about 1 mm."""

    points_ras: np.ndarray
    """n × 3: the centerline."""
    frames_ras: np.ndarray
    """n × 3 × 3: for each section, two unit vectors in its plane and then its normal."""
    radii_mm: np.ndarray
    """n × m: from the centerline to the wall, at m even angles from the first in-plane vector towards the second."""
    whole: np.ndarray
    """n: false where a section is cut by the scan's edge or the mask's end, is in a gap, or holds two vessels."""
    at_edge: np.ndarray
    """n: true where the scan's edge cuts the section."""
    in_gap: np.ndarray
    """n: true where the centerline crosses a gap in the mask."""

    def __getitem__(self, sections: slice) -> "Branch":
        return Branch(*(getattr(self, field.name)[sections] for field in fields(self)))

    @cached_property
    def distance_mm(self) -> np.ndarray:
        """Along the centerline, from its first point."""
        return arc_lengths(self.points_ras)

    @property
    def length_mm(self) -> float:
        return float(self.distance_mm[-1])

    @cached_property
    def outlines_mm(self) -> np.ndarray:
        """n × m × 2: each contour in its own plane."""
        return self.radii_mm[..., None] * ray_directions(self.radii_mm.shape[1])

    @cached_property
    def contours_ras(self) -> np.ndarray:
        return self.points_ras[:, None] + self.outlines_mm @ self.frames_ras[:, :2]

    @cached_property
    def _callipers_mm(self) -> tuple[np.ndarray, np.ndarray]:
        return callipers(self.outlines_mm)

    @cached_property
    def longest_mm(self) -> np.ndarray:
        """The longest chord of each contour, whole or not."""
        return np.linalg.norm(np.diff(self._callipers_mm[0], axis=1)[:, 0], axis=1)

    @cached_property
    def major_mm(self) -> np.ndarray:
        """The longest wall-to-wall distance of each section. Like the other diameters, NaN where it isn't whole."""
        return self._where_whole(self.longest_mm)

    @cached_property
    def minor_mm(self) -> np.ndarray:
        return self._where_whole(np.linalg.norm(np.diff(self._callipers_mm[1], axis=1)[:, 0], axis=1))

    @cached_property
    def mean_mm(self) -> np.ndarray:
        return (self.major_mm + self.minor_mm) / 2

    @cached_property
    def equivalent_mm(self) -> np.ndarray:
        return self._where_whole(2 * np.sqrt((self.radii_mm**2).mean(axis=1)))

    @cached_property
    def jumps(self) -> np.ndarray:
        """Where the area has a step, or a short notch or bulge, that is sharper than a vessel's."""
        if not self.whole.any():
            return self.whole
        widths_mm = np.interp(self.distance_mm, self.distance_mm[self.whole], self.equivalent_mm[self.whole])
        step = ndimage.maximum_filter1d(widths_mm, 3) > 1.4 * ndimage.minimum_filter1d(widths_mm, 3)
        around_mm = ndimage.median_filter(widths_mm, 31, mode="nearest")
        return step | (widths_mm < 0.75 * around_mm) | (widths_mm > 1.3 * around_mm)

    @cached_property
    def volume_ml(self) -> np.ndarray:
        """From the first section to each section."""
        # The divergence theorem over the lofted wall stays exact where planes cross on the inside of a bend.
        rings = self.contours_ras - self.points_ras.mean(axis=0)
        turned = np.roll(rings, -1, axis=1)
        edges = np.cross(rings, turned)
        caps = np.einsum("nmi,ni->n", edges, rings.mean(axis=1))
        walls = np.einsum("nmi,nmi->n", edges[:-1], turned[1:]) - np.einsum("nmi,nmi->n", edges[1:], rings[:-1])
        angle = 2 * np.pi / rings.shape[1]
        return (np.r_[0.0, walls.cumsum()] + caps - caps[0]) / 6000 * angle / np.sin(angle)

    def widest(self, among: np.ndarray) -> int | None:
        """The whole section with the longest chord, if there is one."""
        usable = among & self.whole
        if not usable.any():
            return None
        # Around a sac's apex the longest chord hardly changes, so the area decides.
        tied = usable & (self.major_mm > self.major_mm[usable].max() - TIE_MM)
        return int(np.where(tied, self.equivalent_mm, -1).argmax())

    def chord(self, start_mm: float, end_mm: float) -> np.ndarray:
        return self.point_at(end_mm) - self.point_at(start_mm)

    def index_at(self, distance_mm: float) -> int:
        return int(np.abs(self.distance_mm - distance_mm).argmin())

    def point_at(self, distance_mm: float) -> np.ndarray:
        return np.array([self.value_at(axis, distance_mm) for axis in self.points_ras.T])

    def value_at(self, values: np.ndarray, distance_mm: float) -> float:
        return float(np.interp(distance_mm, self.distance_mm, values))

    def between(self, start_mm: float, end_mm: float) -> np.ndarray:
        """Which sections lie in a stretch."""
        return (self.distance_mm >= start_mm - 0.5) & (self.distance_mm <= end_mm + 0.5)

    def at(self, *distances_mm: float) -> np.ndarray:
        """Which sections are the nearest to some levels."""
        return np.isin(np.arange(len(self.whole)), [self.index_at(mm) for mm in distances_mm])

    def locate(self, point_ras: np.ndarray) -> tuple[float, float]:
        """How far along the vessel a point lies, and how far outside its wall (negative inside), in mm."""
        index = np.linalg.norm(point_ras - self.points_ras, axis=1).argmin(keepdims=True)
        along_mm = np.clip(self.frames_ras[index[0], 2] @ (point_ras - self.points_ras[index[0]]), -0.5, 0.5)
        distance_mm = np.clip(self.distance_mm[index[0]] + along_mm, 0, self.length_mm)
        return float(distance_mm), float(self.against_wall(point_ras[None], index)[1][0])

    def gaps_mm(self, point_ras: np.ndarray) -> np.ndarray:
        """From a point to the nearest part of each section."""
        sections = np.arange(len(self.whole))
        x, y, along = np.einsum("nij,nj->in", self.frames_ras, point_ras - self.points_ras)
        return np.hypot(along, (np.hypot(x, y) - self.radii_mm[sections, self._rays(x, y)]).clip(0))

    def against_wall(self, points_ras: np.ndarray, sections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points and their nearest sections: the ray that each lies on, and its distance outside the vessel."""
        x, y, along = np.einsum("nij,nj->in", self.frames_ras[sections], points_ras - self.points_ras[sections])
        rays = self._rays(x, y)
        past_end_mm = np.select([sections == 0, sections == len(self.whole) - 1], [-along, along], -np.inf)
        return rays, np.maximum(np.hypot(x, y) - self.radii_mm[sections, rays], past_end_mm)

    def section(self, index: int) -> Section:
        center, frame = self.points_ras[index], self.frames_ras[index]
        major, minor = (center + ends[index] @ frame[:2] for ends in self._callipers_mm)
        return Section(center, frame[2], self.contours_ras[index], major, minor)

    def _rays(self, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
        count = self.radii_mm.shape[1]
        return np.round(np.arctan2(y_mm, x_mm) / (2 * np.pi) * count).astype(int) % count

    def _where_whole(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.whole, values, np.nan)


@dataclass(frozen=True, eq=False)
class Iliac:
    """One side's artery."""

    vessel: Branch
    """From the bifurcation to the end of its last label."""
    last_common: int | None = None
    """The section at which the external iliac's label takes over, if it does."""
    followed_mm: float = np.inf
    """Beyond this the centerline cuts a loop short."""

    @cached_property
    def common(self) -> Branch:
        return self.vessel if self.last_common is None else self.vessel[: self.last_common + 1]

    @cached_property
    def external(self) -> Branch | None:
        return None if self.last_common is None else self.vessel[self.last_common :]


@dataclass(frozen=True)
class Attachment:
    """A pouch on a vessel's wall, which is measured with it, or else a second vessel against it, which is not."""

    is_pouch: bool
    bottom_s_mm: float
    top_s_mm: float
    height_mm: float


@dataclass(frozen=True, eq=False)
class Calcium:
    volume_mm3: float
    agatston: float | None
    """None if the scan's values are clipped below the score's top weight."""
    slice_mm: float
    calcified: np.ndarray
    """Shaped like the aorta's radii: where its wall is calcified."""
    doubts: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """The parts and places whose outline is too unsure to count in."""


@dataclass(frozen=True, eq=False)
class Vessels:
    """All that the sheet needs from a mask and its scan."""

    aorta: Branch
    """It ends at the bifurcation, if there is one."""
    bifurcates: bool
    iliacs: dict[int, Iliac]
    """By the common iliac's label."""
    iliacs_labelled: bool
    """The mask has common iliac labels, so each ends at its internal iliac unless the scan cuts it."""
    ascending: Branch | None
    """The ascending aorta, where the scan leaves out the arch that joins it to the rest."""
    diaphragm_mm: float | None
    """An estimate, along the aorta, if the mask or the scan shows a landmark for it."""
    axial_mm: np.ndarray
    """For each section of the aorta, the longest distance on the axial plane through its centre, or NaN."""
    slice_mm: float
    calcium: Calcium | str
    """Or the reason why it can't be measured."""
    left_out_ml: float
    """The volume of the pieces of the mask that belong to no traced vessel."""
    given_doubts: tuple[str, ...] = ()
    """From reading the scan and drawing the mask. They bear on every value."""
    anatomy: Anatomy | None = None
    attachments: tuple[Attachment, ...] = ()
    """Those of the aorta."""

    @property
    def right_iliac(self) -> Branch | None:
        """The common iliac. It starts at the bifurcation."""
        return self.iliacs[RIGHT_ILIAC].common if RIGHT_ILIAC in self.iliacs else None

    @property
    def left_iliac(self) -> Branch | None:
        return self.iliacs[LEFT_ILIAC].common if LEFT_ILIAC in self.iliacs else None

    @property
    def branches(self) -> dict[str, Branch]:
        """The traced vessels by their names, for drawing."""
        named = {
            "Aorta": self.aorta,
            "Right common iliac": self.right_iliac,
            "Left common iliac": self.left_iliac,
            "Ascending aorta": self.ascending,
        }
        named |= {f"{SIDES[side].capitalize()} external iliac": iliac.external for side, iliac in self.iliacs.items()}
        return {name: branch for name, branch in named.items() if branch}


def ray_directions(count: int) -> np.ndarray:
    angles = np.arange(count) * 2 * np.pi / count
    return np.c_[np.cos(angles), np.sin(angles)]


def callipers(outlines_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends (n × 2 × 2) of each outline's longest chord, and of its width at right angles to that."""
    rows = np.arange(len(outlines_mm))
    reach = ray_directions(128)[:64].astype(np.float32) @ outlines_mm.astype(np.float32).transpose(0, 2, 1)
    widths_mm = np.ptp(reach, axis=2)
    # A round section has many longest chords. Among them, avoid the one that lies along a side flattened by slices.
    tied = widths_mm > widths_mm.max(axis=1, keepdims=True) - TIE_MM
    reach = reach[rows, np.where(tied, widths_mm + 0.25 * np.roll(widths_mm, 32, axis=1), -1).argmax(axis=1)]
    major = np.stack([outlines_mm[rows, reach.argmin(axis=1)], outlines_mm[rows, reach.argmax(axis=1)]], axis=1)
    across = unit(major[:, 1] - major[:, 0]) @ [[0, 1], [-1, 0]]
    middle = major.mean(axis=1, keepdims=True)
    side = np.einsum("nmi,ni->nm", outlines_mm - middle, across)
    return major, middle + np.c_[side.min(axis=1), side.max(axis=1)][..., None] * across[:, None]


def arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.r_[0.0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
