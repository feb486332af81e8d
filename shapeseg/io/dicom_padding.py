"""The values with which a scanner marks what lay outside its field of view."""

from collections.abc import Sequence

import numpy as np
from pydicom.dataset import Dataset

from shapeseg.io.hounsfield import AIR_HU

_DENSEST_BONE_HU = 2000


def padding_range_hu(header: Dataset, rescale: tuple[float, float]) -> list[float]:
    """Its two ends, or nothing if the header names no padding, or one that tissue can have too."""
    if not isinstance(padding := header.get("PixelPaddingValue"), int):
        return []
    limit, (slope, intercept) = header.get("PixelPaddingRangeLimit"), rescale
    # Scanners write -2000 as 63536.
    count = 2 ** (header.get("BitsAllocated") or 16)
    lowest = -count // 2 if header.get("PixelRepresentation") else 0
    stored = [(end - lowest) % count + lowest for end in (padding, limit if isinstance(limit, int) else padding)]
    low_hu, high_hu = sorted(end * slope + intercept for end in stored)
    if high_hu >= AIR_HU and low_hu <= _DENSEST_BONE_HU:
        return []
    # Half a stored step wider, so that it holds however a reader has rounded.
    return [low_hu - abs(slope) / 2, high_hu + abs(slope) / 2]


def turn_padding_to_air(values_hu: np.ndarray, range_hu: Sequence[float]) -> None:
    if range_hu:
        values_hu[(values_hu >= range_hu[0]) & (values_hu <= range_hu[1])] = AIR_HU
