"""The ShapeSeg engine: aortas from CT and landmarks from chest radiographs, with or without Slicer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shapeseg.errors import ShapeSegError

if TYPE_CHECKING:
    from shapeseg.jobs.aorta import measure_aorta, segment_aorta
    from shapeseg.jobs.chest import fit_chest

__version__ = "0.2.0"
__all__ = ["ShapeSegError", "fit_chest", "measure_aorta", "segment_aorta"]

_HOMES = {"segment_aorta": "aorta", "measure_aorta": "aorta", "fit_chest": "chest"}


def __getattr__(name: str) -> Any:
    # Imported on first use: Slicer's process must not load torch, and a training box has no SimpleITK.
    if name not in _HOMES:
        raise AttributeError(f"module 'shapeseg' has no attribute {name!r}")
    return getattr(import_module(f"shapeseg.jobs.{_HOMES[name]}"), name)
