"""The values in an aorta mask, and what segmenting returns."""

from dataclasses import dataclass, field

import numpy as np

from shapeseg.volume import Volume

AORTA, RIGHT_ILIAC, LEFT_ILIAC, RIGHT_EXTERNAL_ILIAC, LEFT_EXTERNAL_ILIAC = LABELS = 1, 2, 3, 4, 5
EXTERNAL_ILIAC_OF = {RIGHT_ILIAC: RIGHT_EXTERNAL_ILIAC, LEFT_ILIAC: LEFT_EXTERNAL_ILIAC}
OSTIA = ("coeliac", "sma", "right_renal", "left_renal")


@dataclass(frozen=True)
class Anatomy:
    """What the networks read from the image besides the outline.

    It is plain JSON, so `Anatomy(**asdict(anatomy))` survives the worker's pipe and a saved scene.
    """

    ostia_ras: dict[str, list[float]] = field(default_factory=dict)
    """The centre of each of the `OSTIA` that was seen."""
    root_ras: list[float] | None = None
    """The lowest point of the ascending aorta, if any of that is in view. No bifurcation lies at this end."""
    bifurcation_in_view: bool = False
    abdomen_top_s_mm: float | None = None
    """The S below which the descending aorta is abdominal. It may lie past either end of the scan."""
    unsure_labels: list[int] = field(default_factory=list)
    """Parts whose outline is too doubtful as a whole to give any value."""
    unsure_places_ras: list[list[float]] = field(default_factory=list)
    """Balls, as R, A, S and a radius in millimetres, inside which the aorta's wall may be several millimetres off."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: Volume
    """uint8, on exactly the scan's grid, and never empty."""
    renal_ras: np.ndarray | None
    """A point on the aorta's axis at the suggested level of the lowest renal ostium, if that level is in view."""
    warnings: tuple[str, ...] = ()
    anatomy: Anatomy | None = None
    """None from a model that wasn't taught it."""
