"""The values in an aorta mask, and what segmenting returns."""

from dataclasses import dataclass

import numpy as np

from shapeseg.volume import Volume

AORTA, RIGHT_ILIAC, LEFT_ILIAC = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: Volume
    """uint8, on exactly the scan's grid, and never empty."""
    renal_ras: np.ndarray | None
    """A point on the aorta's axis at the suggested level of the lowest renal ostium, if that level is in view."""
    warnings: tuple[str, ...] = ()
