"""The cardiothoracic ratio and the lungs' sizes, from the landmarks."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import cast

import numpy as np

from shapeseg.chest.film import Pose
from shapeseg.chest.outlines import area, level_crossings
from shapeseg.chest.structures import HEART, LEFT_LUNG, LUNGS, RIGHT_LUNG, Structure

ENLARGED_ABOVE = 0.5
# The landmarks from the costophrenic to the cardiophrenic angle.
DIAPHRAGM = {RIGHT_LUNG.name: slice(21, 30), LEFT_LUNG.name: slice(21, 28)}
# A pixel size that makes the chest narrower than a newborn's or wider than a detector is left from before a resize.
CHEST_WIDTH_MM = (60.0, 480.0)


@dataclass(frozen=True)
class Row:
    """One line of a results table."""

    label: str
    text: str
    note: str = ""
    doubt: str = ""


@dataclass(frozen=True, eq=False)
class ChestMeasurements:
    values: dict[str, float | None]
    """As in measurements.json: each size in `_px` and `_mm`, each area in `_px2` and `_cm2`."""
    not_measured: dict[str, str]
    doubts: dict[str, str]
    """For the values that rest on a doubtful outline."""
    rows: list[Row]
    heart_calliper_px: np.ndarray
    """Its two ends, (x, y) on the stored film."""
    chest_calliper_px: np.ndarray

    @property
    def cardiothoracic_ratio(self) -> float:
        return cast(float, self.values["cardiothoracic_ratio"])


def measure(
    landmarks_px: np.ndarray,
    pose: Pose,
    *,
    pixel_mm: tuple[float, float] | None = None,
    view: str | None = None,
    doubtful: Collection[str] = (),
) -> ChestMeasurements:
    """Widths and heights are along the patient's axes, however the film is turned. `doubtful` names structures."""

    def doubt_on(*parts: Structure) -> str:
        names = " and the ".join(part.title.lower() for part in parts if part.name in doubtful)
        return names and f"In doubt: check the {names}."

    upright = landmarks_px @ pose.axes.T
    heart, chest = _heart_calliper(upright[HEART.span]), _chest_calliper(upright)
    heart_px, chest_px = np.ptp(heart[:, 0]), np.ptp(chest[:, 0])
    across_mm, down_mm = np.abs(pose.axes) @ (pixel_mm or (1.0, 1.0))
    reason = _why_no_millimetres(pixel_mm, chest_px * across_mm)

    # Name, size in pixels, the two units with the factor between them, and any doubt.
    sizes = [
        ("heart_width", heart_px, "px", "mm", across_mm, doubt_on(HEART)),
        ("chest_width", chest_px, "px", "mm", across_mm, doubt_on(RIGHT_LUNG, LEFT_LUNG)),
    ]
    for lung in (RIGHT_LUNG, LEFT_LUNG):
        outline = upright[lung.span]
        height_px = outline[DIAPHRAGM[lung.name], 1].min() - outline[:, 1].min()
        sizes.append((f"{lung.name}_height", height_px, "px", "mm", down_mm, doubt_on(lung)))
        sizes.append((f"{lung.name}_area", area(outline), "px2", "cm2", across_mm * down_mm / 100, doubt_on(lung)))

    ratio = float(heart_px / chest_px)
    values: dict[str, float | None] = {"cardiothoracic_ratio": ratio}
    not_measured, doubts = {}, {"cardiothoracic_ratio": doubt_on(RIGHT_LUNG, LEFT_LUNG, HEART)}
    rows = [Row("Cardiothoracic ratio", f"{ratio:.2f}", _verdict(ratio, view), doubts["cardiothoracic_ratio"])]
    for name, size_px, pixel_unit, unit, factor, doubt in sizes:
        values[f"{name}_{pixel_unit}"] = float(size_px)
        values[f"{name}_{unit}"] = None if reason else float(size_px * factor)
        doubts[f"{name}_{pixel_unit}"] = doubts[f"{name}_{unit}"] = doubt
        if reason:
            not_measured[f"{name}_{unit}"] = reason
        text = f"{size_px:.0f} {pixel_unit}" if reason else f"{size_px * factor:.0f} {unit}"
        text = text.replace("m2", "m²").replace("x2", "x²")
        rows.append(Row(name.replace("_", " ").capitalize(), text, reason, doubt))
    doubts = {key: doubt for key, doubt in doubts.items() if doubt and key not in not_measured}
    return ChestMeasurements(values, not_measured, doubts, rows, heart @ pose.axes, chest @ pose.axes)


def _heart_calliper(heart: np.ndarray) -> np.ndarray:
    """Between the two vertical lines that enclose the heart, midway between the levels at which they touch it."""
    ends = heart[[heart[:, 0].argmin(), heart[:, 0].argmax()]]
    return np.column_stack([ends[:, 0], np.full(2, ends[:, 1].mean())])


def _chest_calliper(landmarks: np.ndarray) -> np.ndarray:
    """The widest level span of the lungs. Between polygons it lies at a landmark's level."""
    levels = (landmarks[LUNGS, 1] + [[-1e-6], [1e-6]]).ravel()
    lowest, highest = np.full(len(levels), np.inf), np.full(len(levels), -np.inf)
    for lung in (RIGHT_LUNG, LEFT_LUNG):
        level, x = level_crossings(landmarks[lung.span], levels)
        np.minimum.at(lowest, level, x)
        np.maximum.at(highest, level, x)
    widest = (highest - lowest).argmax()
    return np.array([[lowest[widest], levels[widest]], [highest[widest], levels[widest]]])


def _why_no_millimetres(pixel_mm: tuple[float, float] | None, chest_width_mm: float) -> str:
    if pixel_mm is None:
        return "The pixel size is not known."
    if not CHEST_WIDTH_MM[0] <= chest_width_mm <= CHEST_WIDTH_MM[1]:
        return f"The stated pixel size is wrong: it makes the chest {chest_width_mm:.0f} mm wide."
    return ""


def _verdict(ratio: float, view: str | None) -> str:
    if view != "PA":
        known = "This is an AP film, which magnifies the heart" if view == "AP" else "The view is not known to be PA"
        return f"{known}, so the limit of {ENLARGED_ABOVE:.2f} is not applied."
    side = "Above" if round(ratio, 2) > ENLARGED_ABOVE else "Within"
    return f"{side} the limit of {ENLARGED_ABOVE:.2f} for an adult's upright PA film."
