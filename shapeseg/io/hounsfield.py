"""Whether a volume's values are Hounsfield units, judged from their histogram.

It asks only for what every CT of a trunk has, however it was cropped, clipped or padded: soft tissue near 0, and
some fat or air below it.
"""

import numpy as np

AIR_HU = -1000
_PADDING_BELOW_HU = -1100
_BODY_ABOVE_HU = -500
_SAMPLES_PER_AXIS = 48


def why_not_hounsfield(voxels: np.ndarray) -> str | None:
    """The rest of a sentence that starts with the scan's name, or None for a CT in Hounsfield units."""
    sample = voxels[tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in voxels.shape)]
    sample = sample[np.isfinite(sample)]
    if sample.size == 0:
        return "holds no numbers: its voxels are NaN or infinite."
    low, high = float(sample.min()), float(sample.max())
    if low == high:
        return f"is blank: its voxels are {low:g} throughout."
    if high - low < 50 or (low >= 0 and high <= 255):
        return (
            f"is not in Hounsfield units: its values run from {low:.3g} to {high:.3g}, "
            "as in a normalised or windowed image or a mask; use the original CT."
        )

    unpadded = sample[sample > _PADDING_BELOW_HU]
    body = unpadded[unpadded > _BODY_ABOVE_HU]
    has_fat_or_air = _share(unpadded, -np.inf, -60) > 0.002
    # A scanner's stored values have air near 0 and tissue near 1000, with few voxels in between.
    if _share(body, 850, 1250) > max(2 * _share(body, 200, 850), 0.3 if has_fat_or_air else 0.05):
        return (
            "is not in Hounsfield units: soft tissue reads about 1000, so an offset of 1024 or 1000 was not subtracted."
        )
    if _share(sample, -200, 300) < 0.02 and min(_share(sample, -2100, -1900), _share(sample, -1200, -900)) > 0.05:
        return "is not in Hounsfield units: soft tissue reads about -1000, so an offset of 1024 was subtracted twice."
    if not has_fat_or_air:
        return "is not a CT in Hounsfield units: nothing in it is as dark as fat or air, as in an MR or PET image."
    if _share(body, -200, 300) < 0.4:
        return "is not a CT of a body in Hounsfield units: it has little or no soft tissue near 0."
    return None


def to_int16(values_hu: np.ndarray) -> np.ndarray:
    return values_hu.clip(-(2**15), 2**15 - 1).round().astype(np.int16)


def _share(values: np.ndarray, low: float, high: float) -> float:
    return np.count_nonzero((values > low) & (values < high)) / max(values.size, 1)
