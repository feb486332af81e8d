"""The aorta report's figures, as SVG whose units are about millimetres of paper."""

from xml.etree.ElementTree import Element

import numpy as np
from scipy import ndimage

from shapeseg.aorta.sheet import Row, Sheet
from shapeseg.aorta.vessels import Section, unit
from shapeseg.report.page import calliper, grey, image, label, line, svg, tag
from shapeseg.report.render import render
from shapeseg.volume import Volume

INK, FAINT, GRID, RED, BLUE = "#17222e", "#55626f", "#d5dce3", "#c0392b", "#2170c0"
OUTLINE, MAJOR, MINOR, FILL = "#ff7a6b", "#ffe14d", "#6fd6ff", "#59626b"
TEXT = 2.7
VIEWS = {
    ("R", "L"): np.array([[-1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    ("A", "P"): np.array([[0.0, -1, 0], [0, 0, -1], [-1, 0, 0]]),
}


def model(sheet: Sheet) -> Element:
    """From the front and from the patient's left, on one scale."""
    width, height, px_per_unit = 50.0, 86.0, 14
    wall_ras = np.concatenate([branch.contours_ras.reshape(-1, 3) for branch in sheet.vessels.branches.values()])
    middle_ras, extent_mm = (wall_ras.min(axis=0) + wall_ras.max(axis=0)) / 2, np.ptp(wall_ras, axis=0)
    scale = min((width - 4) / extent_mm[:2].max(), (height - 3) / extent_mm[2], 0.8)
    views = []
    for index, (sides, axes) in enumerate(VIEWS.items()):
        ras_to_view = np.c_[axes * scale, (width / 2, height / 2, 0) - scale * axes @ middle_ras]
        picture = render(sheet, ras_to_view * px_per_unit, (int(width * px_per_unit), int(height * px_per_unit)))
        parts = [image(picture, 0, 0, width, height)]
        parts += [label(side, x, 3, TEXT, FAINT) for side, x in zip(sides, (6, width - 6), strict=True)]
        for name, section, colour in _levels(sheet):
            ring = section.contour_ras @ ras_to_view[:, :3].T + ras_to_view[:, 3]
            ring = np.r_[ring, ring[:1]]
            front = ring[:, 2] >= np.median(ring[:, 2]) - 0.3
            parts.append(line(np.where(front[:, None], ring[:, :2], np.nan), INK, 0.3))
            if not index:
                x, y, _ = ring[ring[:, 0].argmax()]
                parts.append(label(name, x + 1.2, y, TEXT, colour, "start", "white"))
        views.append(tag("g", *parts, transform=f"translate({index * width})"))
    return svg(2 * width, height, "The aorta in 3D", *views[::-1])


def cross_section(section: Section, major: Row, scan: Volume | None) -> Element:
    """Seen from the feet with the front up, as an axial slice is."""
    side = 83.0
    toward_ras = np.array([0, 1.0, 0]) if abs(section.normal_ras[1]) < 0.9 else np.array([0, 0, 1.0])
    right_ras = unit(np.cross(toward_ras, section.normal_ras))
    axes_ras = np.array([right_ras, np.cross(right_ras, section.normal_ras)])
    center_ras = section.major_ras.mean(axis=0)
    view_mm = max(1.45 * np.linalg.norm(np.diff(section.major_ras, axis=0)) + 15, 60)

    def place(points_ras: np.ndarray) -> np.ndarray:
        return ((points_ras - center_ras) @ axes_ras.T / view_mm + 0.5) * side

    parts = [tag("rect", width=side, height=side, fill="black")]
    if scan is not None:
        across_mm = _pixel_centres(view_mm, 320)
        plane_ras = center_ras + across_mm[None, :, None] * axes_ras[0] + across_mm[:, None, None] * axes_ras[1]
        parts.append(_ct(scan, plane_ras, 0, 0, side, side))
    parts.append(line(place(section.contour_ras), OUTLINE, 0.3, closed=True, fill="none" if scan else FILL))
    parts += [calliper(place(section.minor_ras), MINOR, 0.25), calliper(place(section.major_ras), MAJOR, 0.4)]
    parts.append(label(f"{major.text} mm", side - 3, side - 4.5, 4.6, MAJOR, "end", "black"))
    bar = np.array([[4, side - 3.5], [4 + 10 * side / view_mm, side - 3.5]])
    parts += [calliper(bar, "white", 0.25), label("10 mm", bar[:, 0].mean(), side - 6.5, TEXT, "white", halo="black")]
    for direction_ras, x, y in ((-axes_ras[1], side / 2, 3), (-axes_ras[0], 3, side / 2)):
        axis = np.abs(direction_ras).argmax()
        parts.append(label(("LR", "PA", "IS")[axis][int(direction_ras[axis] > 0)], x, y, 3.2, "white", halo="black"))
    return svg(side, side, "The widest section with its calliper", *parts)


def profile(sheet: Sheet, widest: Section | None, scan: Volume | None) -> Element:
    """The straightened aorta above its diameter curve, on one axis of distance."""
    aorta = sheet.vessels.aorta
    left, width, plot_height = 9.0, 175.0, 44.0
    half_mm = aorta.radii_mm.max() + 8
    scale = min(width / aorta.length_mm, 58 / (2 * half_mm))
    width, strip_height = scale * aorta.length_mm, scale * 2 * half_mm
    left += (175 - width) / 2
    xs = left + scale * aorta.distance_mm

    # One ray index throughout, so that the view doesn't twist: the one along the widest calliper.
    rays = aorta.radii_mm.shape[1]
    ray = 0
    if widest is not None:
        index = aorta.index_at(aorta.locate(widest.center_ras)[0])
        ray = int((unit(aorta.contours_ras[index] - widest.center_ras) @ np.diff(widest.major_ras, axis=0)[0]).argmax())
    angle = 2 * np.pi * ray / rays
    parts = [tag("rect", x=left, width=width, height=strip_height, fill="black")]
    if scan is not None:
        aside_ras = np.array([np.cos(angle), np.sin(angle)]) @ aorta.frames_ras[:, :2]
        strip_ras = aorta.points_ras - _pixel_centres(2 * half_mm, int(3 * half_mm))[:, None, None] * aside_ras
        parts.append(_ct(scan, strip_ras, left, 0, width, strip_height))
    walls = [np.c_[xs, strip_height / 2 + sign * scale * aorta.radii_mm[:, (ray + turn) % rays]]
             for sign, turn in ((-1, 0), (1, rays // 2))]  # fmt: skip
    if scan is None:
        parts.append(line(np.r_[walls[0], walls[1][::-1]], "none", 0, closed=True, fill=FILL))
    parts += [line(np.where(aorta.whole[:, None], wall, np.nan), OUTLINE, 0.25) for wall in walls]

    top, bottom = strip_height + 8, strip_height + 8 + plot_height
    limit_mm = 10 * int(max(np.nanmax(np.r_[aorta.major_mm, 0]), 30) / 10 + 1.3)
    for mm in range(0, limit_mm + 1, 10 if limit_mm <= 80 else 20):
        y = bottom - plot_height * mm / limit_mm
        parts += [
            line(np.array([[left, y], [left + width, y]]), GRID, 0.15),
            label(str(mm), left - 1.2, y, TEXT, FAINT, "end"),
        ]
    parts.append(label("mm", left - 1.2, top - 3, TEXT, FAINT, "end"))
    origin_mm = sheet.renal_mm or 0.0
    tick_mm = 20 if scale > 0.45 else 50
    for mm in np.arange(-(origin_mm // tick_mm) * tick_mm, aorta.length_mm - origin_mm, tick_mm):
        x = left + scale * (mm + origin_mm)
        parts += [
            line(np.array([[x, bottom], [x, bottom + 1]]), FAINT, 0.15),
            label(f"{mm + 0:.0f}", x, bottom + 3, TEXT, FAINT),
        ]
    origin = "its upper end" if sheet.renal_mm is None else "the renal level"
    parts.append(label(f"mm along the centerline from {origin}", left + width / 2, bottom + 6.5, TEXT, FAINT))
    if sheet.renal_mm is not None and sheet.neck_end_mm is not None:
        x, neck = left + scale * sheet.renal_mm, scale * (sheet.neck_end_mm - sheet.renal_mm)
        parts.append(tag("rect", x=x, y=top, width=neck, height=plot_height, fill=BLUE, opacity=0.13))
        parts.append(label("neck", x + neck / 2, bottom - 2.5, TEXT, BLUE))
    for values_mm, colour, weight in ((aorta.minor_mm, FAINT, 0.25), (aorta.major_mm, RED, 0.5)):
        parts.append(line(np.c_[xs, bottom - plot_height * values_mm / limit_mm], colour, weight))

    marks = [(aorta.locate(section.center_ras)[0], name, colour) for name, section, colour in _levels(sheet)]
    if 0 < sheet.abdomen_start_mm < aorta.length_mm:
        marks.append((sheet.abdomen_start_mm, "diaphragm (estimated)", FAINT))
    if sheet.vessels.bifurcates:
        marks.append((aorta.length_mm, "bifurcation", FAINT))
    taken = [-np.inf, -np.inf]
    for at_mm, name, colour in sorted(marks):
        x, half = left + scale * at_mm, 0.27 * TEXT * len(name)
        text_x = float(np.clip(x, left + half, left + width - half))
        level = int(text_x - half < taken[0] + 1 and taken[1] < taken[0])
        taken[level] = text_x + half
        for start, end, stroke in ((0, strip_height, "white"), (top - 1, bottom, colour)):
            parts.append(line(np.array([[x, start], [x, end]]), stroke, 0.2, stroke_dasharray="0.8 0.8"))
        parts.append(label(name, text_x, top - 2.6 - 3 * level, TEXT, colour))
    return svg(186, bottom + 8.5, "The straightened aorta and its diameter curve", *parts)


def _levels(sheet: Sheet) -> list[tuple[str, Section, str]]:
    levels = []
    if sheet.renal_mm is not None:
        name = "renal" if sheet.landmarks.renal_confirmed else "renal (unconfirmed)"
        levels.append((name, sheet.vessels.aorta.section(sheet.vessels.aorta.index_at(sheet.renal_mm)), BLUE))
    if section := (widest := sheet["max_diameter_mm"]).section:
        levels.append((f"{widest.text} mm" + " (unconfirmed)" * widest.unconfirmed, section, RED))
    return levels


def _pixel_centres(span_mm: float, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) / count - 0.5) * span_mm


def _ct(scan: Volume, points_ras: np.ndarray, x: float, y: float, width: float, height: float) -> Element:
    """In a soft-tissue window that widens for enhanced blood, which lies along the middle row."""
    points_kji = np.moveaxis(scan.to_ijk(points_ras)[..., ::-1], -1, 0)
    values_hu = ndimage.map_coordinates(scan.voxels, points_kji, np.float32, order=1, cval=-1000)
    blood_hu = float(np.percentile(values_hu[len(values_hu) // 2], 70))
    return image(grey(values_hu, -160, max(240, blood_hu + 120)), x, y, width, height)
