"""What a radiograph's DICOM tags can be trusted for."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

# The longer side of a film of a chest. Outside it, the pixel size is left from before the picture was resized.
FILM_SIDE_MM, CHILD_FILM_SIDE_MM = (250.0, 650.0), (80.0, 650.0)
CHILD_YEARS = 12
# Each keyword's key in ITK's metadata.
TAGS = {
    "PixelSpacing": "0028|0030",
    "ImagerPixelSpacing": "0018|1164",
    "PixelSpacingCalibrationType": "0028|0a02",
    "ViewPosition": "0018|5101",
    "PatientAge": "0010|1010",
}


class Header(NamedTuple):
    pixel_mm: tuple[float, float] | None
    pixel_mm_source: str | None
    view: str | None


def interpret(texts: Mapping[str, str], shape: tuple[int, int]) -> Header:
    """`texts` has a value, or nothing, for each keyword of TAGS."""
    view = texts["ViewPosition"].strip().upper()
    return Header(*_pixel_size(texts, shape), view if view in ("PA", "AP") else None)


def _pixel_size(texts: Mapping[str, str], shape: tuple[int, int]) -> tuple[tuple[float, float] | None, str | None]:
    stated, at_detector = _spacing_mm(texts["PixelSpacing"]), _spacing_mm(texts["ImagerPixelSpacing"])
    pixel_mm = stated or at_detector
    if pixel_mm is None:
        return None, None
    age = re.fullmatch(r"(\d+)([DWMY]?)", texts["PatientAge"].strip())
    child = age is not None and (age[2] in ("D", "W", "M") or 0 < int(age[1]) < CHILD_YEARS)
    low_mm, high_mm = CHILD_FILM_SIDE_MM if child else FILM_SIDE_MM
    side_mm = max(np.multiply(pixel_mm, shape[::-1]))
    if not low_mm <= side_mm <= high_mm:
        return None, f"The header's pixel size was not used: it makes the film {side_mm:.0f} mm across."
    if stated and (texts["PixelSpacingCalibrationType"].strip() or at_detector not in (None, stated)):
        return pixel_mm, "DICOM Pixel Spacing, calibrated to the patient."
    tag = "Pixel Spacing" if stated else "Imager Pixel Spacing"
    return pixel_mm, f"DICOM {tag}, not calibrated: sizes are those at the detector, and so magnified."


def _spacing_mm(text: str) -> tuple[float, float] | None:
    """Along x and y; DICOM gives the step between rows first. Exactly 1 mm is what converters write for unknown."""
    steps = [float(number) for number in re.findall(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?", text)]
    return (steps[1], steps[0]) if len(steps) == 2 and min(steps) > 0 and steps != [1, 1] else None
