"""Aortas whose measurements are known exactly, and their masks on any grid."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from shapeseg.aorta.measure import measure
from shapeseg.aorta.sheet import Landmarks
from shapeseg.aorta.trace import trace
from shapeseg.volume import Volume

STEP_MM = 0.1


def ramp(x):
    return (1 - np.cos(np.pi * np.clip(x, 0, 1))) / 2


@dataclass(frozen=True)
class Aorta:
    """Ellipses swept along an axis that runs down from the origin. `s` is the distance along that axis."""

    neck_mm: float = 22.0
    sac_mm: float = 55.0
    renal_s: float = 45.0
    sac_start_s: float = 62.0
    sac_length_mm: float = 90.0
    tail_mm: float = 20.0
    oval: float = 1.0
    lopsided: float = 0.0
    """1 keeps one wall straight."""
    bend_deg: float = 0.0
    bend_s: float = 62.0
    bend_length_mm: float = 36.0
    iliac_mm: float = 12.0
    iliac_length_mm: float = 50.0
    tilt_deg: float = 0.0
    azimuth_deg: float = 0.0
    roll_deg: float = 0.0

    @property
    def fork_s(self):
        return self.sac_start_s + self.sac_length_mm + self.tail_mm

    @cached_property
    def s(self):
        return np.linspace(0, self.fork_s, round(self.fork_s / STEP_MM) + 1)

    @cached_property
    def frames(self):
        """Rows: the major axis, the minor axis, the flow."""
        bend = np.radians(self.bend_deg) * np.clip((self.s - self.bend_s) / self.bend_length_mm + 0.5, 0, 1)
        turn = Rotation.from_euler("zxz", [self.roll_deg, self.tilt_deg, self.azimuth_deg], degrees=True)
        turns = turn * Rotation.from_rotvec(np.outer(bend, [0.6, 0.8, 0]))
        return np.stack([turns.apply(axis) for axis in np.diag([1.0, -1, -1])], axis=1)

    @cached_property
    def axis(self):
        flow = self.frames[:, 2]
        return np.r_[np.zeros((1, 3)), np.cumsum((flow[1:] + flow[:-1]) / 2 * np.diff(self.s)[:, None], axis=0)]

    @cached_property
    def profile(self):
        """Semi-major axis, semi-minor axis, and how far the centre lies off the axis."""
        bulge = ramp(1 - np.abs(2 * (self.s - self.sac_start_s) / self.sac_length_mm - 1))
        major = (self.neck_mm + (self.sac_mm - self.neck_mm) * bulge) / 2
        minor = (self.neck_mm + (self.sac_mm * self.oval - self.neck_mm) * bulge) / 2
        return major, minor, self.lopsided * (major - self.neck_mm / 2)

    @cached_property
    def centerline(self):
        return self.axis + self.profile[2][:, None] * self.frames[:, 0]

    def at(self, s):
        return np.array([np.interp(s, self.s, column) for column in self.centerline.T])

    @property
    def truth(self):
        major, minor, _ = self.profile
        along = np.r_[0, np.linalg.norm(np.diff(self.centerline, axis=0), axis=1).cumsum()]
        renal = np.interp(self.renal_s, self.s, along)
        end = along[np.argmax(major + minor > 1.1 * self.neck_mm)]
        bend = max(end, renal + 10)
        points = np.array([self.at(np.interp(mm, along, self.s)) for mm in (renal - 20, renal, bend, bend + 30)])
        above, neck, below = (chord / np.linalg.norm(chord) for chord in np.diff(points, axis=0))
        centre_speed = (np.gradient(self.centerline, self.s, axis=0) * self.frames[:, 2]).sum(axis=1)
        infrarenal = self.s >= self.renal_s
        return {
            "max_diameter_mm": self.sac_mm,
            "minor_diameter_mm": self.sac_mm * self.oval,
            "equivalent_diameter_mm": self.sac_mm * np.sqrt(self.oval),
            "neck_diameter_mm": self.neck_mm,
            "right_iliac_landing_diameter_mm": self.iliac_mm,
            "left_iliac_landing_diameter_mm": self.iliac_mm,
            "neck_length_mm": end - renal,
            "renal_to_bifurcation_mm": along[-1] - renal,
            "right_iliac_length_mm": self.iliac_length_mm,
            "left_iliac_length_mm": self.iliac_length_mm,
            "suprarenal_angle_deg": np.degrees(np.arccos(min(above @ neck, 1))),
            "infrarenal_angle_deg": np.degrees(np.arccos(min(neck @ below, 1))),
            "sac_volume_ml": np.trapezoid((np.pi * major * minor * centre_speed)[infrarenal], self.s[infrarenal])
            / 1000,
        }

    def iliac_heading(self, side):
        return np.array([side * np.sin(0.5), 0, np.cos(0.5)]) @ self.frames[-1]

    def mask(self, spacing_mm=(1.0, 1.0, 1.0), margin_mm=6.0):
        major, minor, offset = self.profile
        ends = [self.axis[-1] + self.iliac_length_mm * self.iliac_heading(side) for side in (1, -1)]
        low = np.r_[self.centerline - major[:, None], np.subtract(ends, self.iliac_mm)].min(axis=0) - margin_mm
        high = np.r_[self.centerline + major[:, None], np.add(ends, self.iliac_mm)].max(axis=0) + margin_mm
        ijk_to_ras = np.diag([*spacing_mm, 1.0])
        ijk_to_ras[:3, 3] = low
        grid = Volume(np.zeros(np.ceil((high - low) / spacing_mm).astype(int)[::-1], np.uint8), ijk_to_ras)

        def near(points, reach_mm):
            """The voxels around some points, and the nearest of those to each, found on a coarse grid."""
            blocks = np.maximum(np.round(2.5 / grid.spacing_mm[::-1]), 1).astype(int)
            coarse = np.moveaxis(np.indices(-(-np.array(grid.voxels.shape) // blocks)), 0, -1) * blocks
            gaps, nearest = KDTree(points).query(
                grid.to_ras(coarse[..., ::-1]), distance_upper_bound=reach_mm.max() + 5
            )
            close = gaps < np.r_[reach_mm, 0][nearest] + 5
            kji = (coarse[close][:, None] + np.argwhere(np.ones(blocks))).reshape(-1, 3)
            kji = np.minimum(kji, np.array(grid.voxels.shape) - 1)
            return kji, grid.to_ras(kji[:, ::-1]), nearest[close].repeat(blocks.prod())

        for label, side, end in ((2, 1, ends[0]), (3, -1, ends[1])) if self.iliac_length_mm else ():
            kji, points, _ = near(np.linspace(self.axis[-1], end, 20), np.full(20, self.iliac_mm / 2))
            points -= self.axis[-1]
            along = points @ self.iliac_heading(side)
            x, _, z = self.frames[-1] @ points.T
            inside = (points**2).sum(axis=1) - along**2 < self.iliac_mm**2 / 4
            grid.voxels[*kji[inside & (z > -1) & (x * side >= 0) & (along < self.iliac_length_mm)].T] = label

        kji, points, index = near(self.axis[::20], maximum_filter1d((major + offset)[::20], 5))
        index = index * 20
        for _ in range(6):
            along = ((points - self.axis[index]) * self.frames[index, 2]).sum(axis=1)
            index = np.clip(index + np.round(0.9 * along / STEP_MM).astype(int), 0, len(self.s) - 1)
        x, y, z = np.einsum("nij,nj->in", self.frames[index], points - self.axis[index])
        inside = ((x - offset[index]) / major[index]) ** 2 + (y / minor[index]) ** 2 < 1
        past_end = ((index == 0) & (z < 0)) | ((index == len(self.s) - 1) & (z > 0))
        grid.voxels[*kji[inside & ~past_end].T] = 1
        return grid


def random_case(seed):
    """An aorta and a voxel size. Every fourth is plain, bent, oval or lopsided; the later ones mix these."""
    rng = np.random.default_rng(seed)
    sac_mm, start_s = rng.uniform(40, 90), rng.uniform(55, 72)
    aorta = Aorta(
        neck_mm=rng.uniform(18, 27),
        sac_mm=sac_mm,
        sac_start_s=start_s,
        sac_length_mm=rng.uniform(0, 25) + 45 + 0.75 * sac_mm,
        iliac_mm=rng.uniform(10, 15),
        tilt_deg=rng.choice([rng.uniform(0, 60), 60]),
        azimuth_deg=rng.uniform(0, 360),
        roll_deg=rng.uniform(-60, 60),
    )
    features = [{}, {"bend_deg": rng.uniform(30, 75), "bend_s": start_s}]
    features += [{"oval": rng.uniform(0.7, 0.9)}, {"lopsided": rng.uniform(0.4, 1)}]
    aorta = replace(aorta, **features[seed % 4] | (features[rng.integers(4)] if seed >= 16 else {}))
    pixel_mm = rng.uniform(0.5, 1)
    return aorta, (pixel_mm, pixel_mm, rng.choice([rng.uniform(0.5, 3), 3]))


def moved(volume, rng):
    """The same voxels after a random rigid motion, and that motion."""
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.from_rotvec(rng.normal(size=3) * 2).as_matrix(), rng.uniform(-300, 300, 3)
    return Volume(volume.voxels, motion @ volume.ijk_to_ras), motion


def drawn(inside, low_ras, high_ras, spacing_mm=(1.0, 1.0, 1.0)):
    """The mask of a function of R, A and S, in a box whose faces cut whatever reaches them."""
    ijk_to_ras = np.diag([*spacing_mm, 1.0])
    ijk_to_ras[:3, 3] = low_ras
    s, a, r = np.ogrid[*(slice(low_ras[axis] + 0.0, high_ras[axis], spacing_mm[axis]) for axis in (2, 1, 0))]
    return Volume(np.broadcast_to(inside(r, a, s), (s.size, a.size, r.size)).astype(np.uint8), ijk_to_ras)


def capsule(r, a, s, start_ras, end_ras, radius_mm):
    """Within a distance of a straight stretch."""
    offsets = [axis - start for axis, start in zip((r, a, s), start_ras, strict=True)]
    span = np.subtract(end_ras, start_ras)
    along = (sum(o * d for o, d in zip(offsets, span, strict=True)) / max(span @ span, 1e-9)).clip(0, 1)
    return sum((o - along * d) ** 2 for o, d in zip(offsets, span, strict=True)) < radius_mm**2


def tolerance(key):
    """In millimetres, degrees, or per cent of a volume."""
    return 0.7 if "diameter" in key else 3.0 if key.endswith("deg") else 2.0


def errors(aorta, mask, motion=None):
    """Measured minus true, for a mask that may have been moved."""
    motion = np.eye(4) if motion is None else motion
    values = measure(trace(mask), Landmarks(motion[:3] @ np.r_[aorta.at(aorta.renal_s), 1])).values
    return {key: (values[key] - true) * (100 / true if "volume" in key else 1) for key, true in aorta.truth.items()}


def sheet_of(aorta, mask=None, scan=None, **landmarks):
    """With the true renal point, unless another is given."""
    vessels = trace(aorta.mask((1, 1, 2)) if mask is None else mask, scan)
    return measure(vessels, Landmarks(**{"renal_ras": aorta.at(aorta.renal_s)} | landmarks))
