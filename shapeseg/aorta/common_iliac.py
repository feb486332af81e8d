"""Where along an iliac artery the common iliac ends."""

import numpy as np

from shapeseg.aorta.labels import EXTERNAL_ILIAC_OF
from shapeseg.aorta.vessels import Branch, Iliac
from shapeseg.aorta.wall import values_at
from shapeseg.volume import Volume

FEWEST_SECTIONS = 2
BEFORE_SHORT_CUT_MM = 5.0


def split_iliac(vessel: Branch, labels: Volume, side: int, short_cut_ras: np.ndarray | None) -> Iliac:
    """At the one section that agrees best with the labels, which may be mixed where they meet."""
    core = values_at(labels, (vessel.points_ras[:, None] + vessel.contours_ras[:, ::8]) / 2)
    external = (core == EXTERNAL_ILIAC_OF[side]).mean(axis=1)
    agreement = np.cumsum((core == side).mean(axis=1) - external)
    last = max(int(agreement.argmax()), FEWEST_SECTIONS)
    followed_mm = np.inf if short_cut_ras is None else vessel.locate(short_cut_ras)[0] - BEFORE_SHORT_CUT_MM
    return Iliac(vessel, last if external[last:].sum() >= FEWEST_SECTIONS else None, followed_mm)
