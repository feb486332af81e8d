"""An abdominal CT without contrast that shows an aneurysm, made by code."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.vessels import arc_lengths, unit
from shapeseg.volume import Volume

SHAPE_KJI, SPACING_MM, ORIGIN_RAS = (116, 256, 350), (1.0, 1.0, 2.5), (-174.5, -122.5, 0.0)
RENAL_S, BIFURCATION_S = 190.0, 71.0
AIR, LUNG, FAT, WATER, KIDNEY, BLOOD, MUSCLE, LIVER, MARROW, BONE = -1000, -820, -100, 12, 32, 42, 48, 58, 160, 520
PSOAS = (26, 24, 225, 5), (35, 22, 160, 13), (44, 16, 90, 19), (58, 2, 20, 20), (64, 6, -10, 19)
"""To the side, behind the front of the spine, S, radius."""


@dataclass(frozen=True, eq=False)
class Phantom:
    scan: Volume
    labels: Volume
    renal_ras: np.ndarray
    max_diameter_mm: float


def aneurysm_phantom(sac_mm: float = 55.0, seed: int = 0) -> Phantom:
    """The sac may be 30 to 90 mm wide. The seed changes the bowel, the calcium and the noise."""
    rng = np.random.default_rng(seed)
    ijk_to_ras = np.diag([*SPACING_MM, 1.0])
    ijk_to_ras[:3, 3] = ORIGIN_RAS
    scan = Volume(np.full(SHAPE_KJI, AIR, np.float32), ijk_to_ras)
    labels = Volume(np.zeros(SHAPE_KJI, np.uint8), ijk_to_ras)
    aorta = _aorta(sac_mm / 2)
    _tube(labels, AORTA, aorta)
    fork = labels.voxels[: int(BIFURCATION_S / SPACING_MM[2]) + 1]
    fork[:] = 0
    for label, side in ((RIGHT_ILIAC, 1), (LEFT_ILIAC, -1)):
        _tube(Volume(fork, ijk_to_ras), label, _iliac(side))

    _trunk(scan)
    _organs(scan, aorta, rng)
    _spine(scan)
    _branches(scan, aorta)
    scan.voxels[labels.voxels > 0] = BLOOD
    _plaques(scan, labels, aorta, rng)

    noisy = scan.voxels + 34 * rng.standard_normal(SHAPE_KJI, np.float32)
    voxels = np.rint(ndimage.gaussian_filter(noisy, (0, 0.75, 0.75), truncate=2.7)).clip(-1024).astype(np.int16)
    return Phantom(Volume(voxels, ijk_to_ras), labels, _level(aorta, RENAL_S)[:3], sac_mm)


def _curve(*knots: ArrayLike) -> np.ndarray:
    """A row of balls (R, A, S, radius) through some, close enough to make a smooth tube."""
    rows = np.array(knots, float)
    along_mm = arc_lengths(rows[:, :3])
    return PchipInterpolator(along_mm, rows)(np.linspace(0, along_mm[-1], int(5 * along_mm[-1] / rows[:, 3].min()) + 2))


def _level(balls: np.ndarray, s_mm: float) -> np.ndarray:
    return balls[np.abs(balls[:, 2] - s_mm).argmin()]


def _spine_front(s_mm: np.ndarray | float) -> np.ndarray:
    """The lumbar spine arches forwards."""
    return -40 + 26 * np.exp(-(((np.asarray(s_mm) - 85) / 110) ** 2))


def _aorta(sac_radius_mm: float) -> np.ndarray:
    """Each ball rests on the spine, so the sac bulges forwards, and a little to the left."""
    s_mm = np.arange(300, BIFURCATION_S, -1.0)
    bulge = np.cos(np.pi / 2 * np.clip((s_mm - 122) / 50, -1, 1)) ** 2
    plain_mm = np.interp(s_mm, [BIFURCATION_S, RENAL_S, 300], [10, 11, 13])
    radius_mm = plain_mm + (sac_radius_mm - plain_mm) * bulge
    right_mm = np.interp(s_mm, [BIFURCATION_S, RENAL_S, 300], [-3, -8, -15]) - 0.3 * (radius_mm - plain_mm)
    return np.c_[right_mm, _spine_front(s_mm) + 2.5 + plain_mm + 0.95 * (radius_mm - plain_mm), s_mm, radius_mm]


def _iliac(side: int) -> np.ndarray:
    top = _spine_front(BIFURCATION_S) + 12
    knots = (-3 + 3 * side, top, BIFURCATION_S + 6, 7), (-3 + 9 * side, top, BIFURCATION_S - 6, 7)
    return _curve(*knots, (22 * side, top - 4, 42, 6.5), (34 * side, top - 16, 18, 6.5))


def _box(volume: Volume, center_ras: ArrayLike, radii_mm: np.ndarray) -> tuple[slice, ...]:
    center = (np.asarray(center_ras) - volume.ijk_to_ras[:3, 3]) / SPACING_MM
    low, high = np.ceil(center - radii_mm / SPACING_MM), np.floor(center + radii_mm / SPACING_MM) + 1
    return tuple(slice(max(int(a), 0), max(int(b), 0)) for a, b in zip(low[::-1], high[::-1], strict=True))


def _axes(volume: Volume) -> list[np.ndarray]:
    """R, A and S of the voxels, shaped to broadcast."""
    indices = np.ogrid[tuple(slice(size) for size in volume.voxels.shape)][::-1]
    return [(volume.ijk_to_ras[axis, 3] + indices[axis] * SPACING_MM[axis]).astype(np.float32) for axis in range(3)]


def _ball(volume: Volume, value: float, center_ras: ArrayLike, radii_mm: ArrayLike, over: float | None = None) -> None:
    """Paints an ellipsoid, everywhere or only `over` one value."""
    center, radii = np.asarray(center_ras, np.float32), np.broadcast_to(np.asarray(radii_mm, np.float32), 3)
    part = volume.crop(_box(volume, center, radii))
    inside = sum(((axis - c) / r) ** 2 for axis, c, r in zip(_axes(part), center, radii, strict=True)) <= 1
    part.voxels[inside if over is None else inside & (part.voxels == over)] = value


def _tube(volume: Volume, value: float, balls: np.ndarray, over: float | None = None) -> None:
    for ball in balls:
        _ball(volume, value, ball[:3], ball[3], over)


def _trunk(scan: Volume) -> None:
    """Skin, fat and the muscles of the wall and the back. Only the cavity is exactly FAT, so that organs keep to it."""
    r, a, _ = _axes(scan)
    outline = ((np.abs(r / 166) ** 2.5 + np.abs((a - 5) / 120) ** 2.5) ** 0.4)[0]
    for size, value in ((1, 20), (0.985, FAT - 8), (0.87, MUSCLE), (0.8, FAT)):
        scan.voxels[:, outline < size] = value
    for side in (1, -1):
        _ball(scan, MUSCLE - 3, (32 * side, -78, 140), (30, 27, 400))
        _ball(scan, MUSCLE, (66 * side, -58, 110), (24, 10, 110))
        psoas = [(x * side, _spine_front(s) - back, s, size) for x, back, s, size in PSOAS]
        _tube(scan, MUSCLE + 4, _curve(*psoas))
        _ball(scan, LUNG, (72 * side, -42, 318), (62, 52, 58), over=FAT)
        _ball(scan, MARROW + 120, (88 * side, -52, -8), (38, 9, 58))


def _spine(scan: Volume) -> None:
    spine = scan.crop(_box(scan, (0, -60, 150), np.array([50, 55, 200])))
    r, a, s = _axes(spine)
    a = a - _spine_front(s)
    phase = (s + 10) % 35
    body = np.hypot(r / (21.5 + 2.5 * np.abs(phase - 13) / 13 - s / 100), (a + 17) / 17)
    canal = np.hypot(r / 11, (a + 43) / 9)
    bony, arch = phase < 26, np.abs(phase - 16) < 9
    spine.voxels[(canal < 1.6) & arch] = BONE - 100
    spine.voxels[(np.abs(r) < 3.5) & (a < -52) & (a > -78) & (phase < 18)] = BONE - 120
    spine.voxels[(np.abs(a + 46 + 0.2 * np.abs(r)) < 3) & (np.abs(r) < 40) & (np.abs(phase - 19) < 4)] = BONE - 150
    spine.voxels[canal < 1] = WATER + 10
    spine.voxels[body < 1] = 80
    spine.voxels[(body < 1) & bony] = BONE
    spine.voxels[(body < 0.9) & bony] = MARROW


def _organs(scan: Volume, aorta: np.ndarray, rng: np.random.Generator) -> None:
    """Each takes only the fat that those before it have left."""
    _tube(scan, FAT - 1, aorta[::4] + np.array([0, 0, 0, 2.5]), over=FAT)
    beside = [_level(aorta, s) for s in range(290, 70, -20)]
    cava = [(max(x + size + 8.5, 22), _spine_front(s) + 9 + max(s - 170, 0) / 4.5, s, 10.5) for x, _, s, size in beside]
    for side in (1, -1):
        _tube(scan, FAT - 1, _iliac(side) + np.array([0, 0, 0, 1.2]), over=FAT)
    _tube(scan, BLOOD - 3, _curve(*cava))
    _tube(scan, BLOOD - 3, _curve(cava[-1], (16, -10, 55, 9)), over=FAT)
    for side in (1, -1):
        vein = _curve((16, -10, 55, 7.5), (17 * side + 4, -13, 36, 6.5), (36 * side, -30, 5, 7))
        _tube(scan, BLOOD - 3, vein, over=FAT)
        _tube(
            scan, MUSCLE, _curve((17 * side - 6, -36, 290, 4), (15 * side - 4, -29, 225, 4), (11 * side, -22, 185, 2))
        )
        kidney_ras = np.array([72 * side, -32, RENAL_S - 4 - 8 * side])
        _ball(scan, FAT - 2, kidney_ras + np.array([-12 * side, 8, 0]), (14, 9, 22), over=FAT)
        _ball(scan, KIDNEY, kidney_ras, (26, 25, 54), over=FAT)
        _ball(scan, FAT - 2, kidney_ras, (31, 30, 59), over=FAT)
    _ball(scan, LIVER, (72, 28, 272), (88, 92, 78), over=FAT)
    _ball(scan, MUSCLE - 2, (-102, -22, 258), (30, 44, 48), over=FAT)
    _ball(scan, AIR + 30, (-58, 66, 265), (24, 14, 26), over=FAT)
    _ball(scan, WATER + 15, (-56, 50, 262), (40, 36, 46), over=FAT)
    _tube(scan, BLOOD - 4, _curve((26, 30, 195, 12), (-8, 34, 218, 9), (-70, 6, 232, 9)), over=FAT)
    x, y, s, size = _level(aorta, 160)
    duodenum = _curve((48, 18, 200, 10), (36, y + 16, s, 10), (x, y + size + 9, s, 8), (x - 34, y + 18, s + 18, 10))
    _tube(scan, WATER + 14, duodenum, over=FAT)
    for side in (1, -1):
        colon = _curve((108 * side, 2, 20, 14), (112 * side, 8, 110, 16), (92 * side, 48, 185, 16), (0, 82, 175, 13))
        for ball in colon[::2]:
            _ball(scan, AIR + 100, ball[:3] + rng.normal(0, 4, 3), rng.uniform(2, 7), over=FAT)
        _tube(scan, WATER, colon, over=FAT)
    for _ in range(20):
        start_ras = rng.uniform((-85, 25, 10), (75, 75, 180))
        loop = _curve(*np.c_[start_ras + rng.normal(0, (15, 8, 15), (4, 3)).cumsum(axis=0), np.full(4, 9.5)])[::2]
        _ball(scan, AIR + 50, loop[0, :3] + (0, 3, 0), (6, 4, 7), over=FAT)
        _tube(scan, rng.uniform(15, 42), loop, over=FAT)


def _branches(scan: Volume, aorta: np.ndarray) -> None:
    """The vessels that mark the renal level, and those that carry on from the iliacs."""
    for side, s_mm in ((1, RENAL_S + 8), (-1, RENAL_S + 3)):
        x, y, s, _ = _level(aorta, s_mm)
        _tube(scan, BLOOD, _curve((x, y, s, 3), (x + 22 * side, y - 2, s, 3), (58 * side, -24, s - 9, 2.5)))
        end = _iliac(side)[-1]
        _tube(scan, BLOOD, _curve((*end[:3], 5), (46 * side, end[1] + 4, -5, 4.5)))
        _tube(scan, BLOOD, _curve((*end[:3], 4), (35 * side, end[1] - 20, -5, 3.5)))
    x, y, s, size = _level(aorta, RENAL_S + 5)
    vein = (24, y + 6, s, 5), (x, y + size + 4.5, s, 3.5), (x - 24, y + 8, s, 5), (-58, -18, s - 3, 4.5)
    _tube(scan, BLOOD - 3, _curve(*vein))
    mesenteric = (x, y, s + 18, 4), (x, y + 26, s + 10, 3.7), (x + 4, y + 38, s - 20, 3.5)
    _tube(scan, BLOOD, _curve(*mesenteric, (8, _level(aorta, 122)[1] + _level(aorta, 122)[3] + 14, 122, 2.5)))
    _tube(scan, BLOOD, _curve((x - 2, y - 4, s + 36, 3.7), (x, y + 24, s + 34, 3.3), (x + 26, y + 34, s + 42, 2.5)))


def _plaques(scan: Volume, labels: Volume, aorta: np.ndarray, rng: np.random.Generator) -> None:
    for ball in aorta[rng.choice(np.flatnonzero(aorta[:, 2] < RENAL_S + 10), 22)]:
        center_ras = ball[:3] + ball[3] * unit(np.r_[rng.normal(size=2), 0])
        box = _box(scan, center_ras, np.full(3, 8.0))
        inside = labels.voxels[box] > 0
        rim = inside & ~ndimage.binary_erosion(inside, np.ones((1, 3, 3)), border_value=1)
        scan.voxels[box][rim & (scan.voxels[box] == BLOOD)] = BLOOD + 1
        _ball(scan, rng.uniform(400, 1000), center_ras, rng.uniform(2.5, 6, 3), over=BLOOD + 1)
