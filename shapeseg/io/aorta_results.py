"""The aorta's result files, written and read back."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeseg.aorta.labels import Anatomy
from shapeseg.aorta.sheet import Landmarks, Row, Sheet
from shapeseg.errors import ShapeSegError
from shapeseg.io.folder import ANATOMY, MEASUREMENTS
from shapeseg.io.itk import LPS_TO_RAS
from shapeseg.io.results import FORMAT_VERSION, Markup, write_markups
from shapeseg.io.volume_file import reading

if TYPE_CHECKING:
    from vtkmodules.vtkCommonDataModel import vtkPolyData

SEGMENTATION = "aorta.seg.nrrd"
_RENAL_KEYS = ("renal_r_mm", "renal_a_mm", "renal_s_mm")
_CENTERLINE_COLOUR = (1.0, 0.9, 0.3)
_CENTERLINE_EVERY = 2
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def flat_record(rows: Sequence[Row], warnings: Sequence[str]) -> dict[str, Any]:
    """A doubt about a value follows it, under the value's key plus `_note`."""
    record: dict[str, Any] = {}
    for row in rows:
        record[row.key] = row.value
        if row.value is not None and row.note:
            record[f"{row.key}_note"] = row.note
    not_measured = {row.key: row.reason for row in rows if row.value is None}
    return record | {"warnings": list(warnings), "not_measured": not_measured}


def sheet_record(sheet: Sheet, warnings: Sequence[str]) -> dict[str, Any]:
    """What measurements.json holds. The renal point is there so that a later comparison can start from it."""
    renal_ras = sheet.landmarks.renal_ras if sheet.renal_mm is not None else None
    values = [None] * 4 if renal_ras is None else [*renal_ras.round(2).tolist(), sheet.landmarks.renal_confirmed]
    reason = "No renal level is known." if renal_ras is None else ""
    points = _bare_rows((*_RENAL_KEYS, "renal_confirmed"), values, reason)
    for name, ostium_ras in sheet.ostia_ras.items():
        keys = [f"{name}_{axis}_mm" for axis in "ras"]
        if isinstance(ostium_ras, str):
            points += _bare_rows(keys, [None] * 3, ostium_ras)
        else:
            points += _bare_rows(keys, ostium_ras.round(1).tolist())
    return flat_record([*sheet.rows, *points], [*warnings, *sheet.warnings])


def _bare_rows(keys: Sequence[str], values: Sequence[float | None], reason: str = "") -> list[Row]:
    return [Row(key, key, "", "", "", value, reason) for key, value in zip(keys, values, strict=True)]


def read_record(folder: Path) -> tuple[Landmarks, list[str], list[str]]:
    """A stored result's renal point, its warnings, and those of them that stood beside its diameter."""
    path = folder / MEASUREMENTS
    with reading(path):
        text = path.read_bytes()
    try:
        record = json.loads(text)
        if record["format_version"] > FORMAT_VERSION:
            raise ShapeSegError(f"'{path}' was made by a newer ShapeSeg; update ShapeSeg to use it.")
        renal = [record[key] for key in _RENAL_KEYS]
        landmarks = Landmarks() if None in renal else Landmarks(np.array(renal, float), bool(record["renal_confirmed"]))
        warnings = [str(warning) for warning in record["warnings"]]
        return landmarks, warnings, [text for text in warnings if text in record.get("max_diameter_mm_note", "")]
    except (ValueError, KeyError, TypeError) as error:
        raise ShapeSegError(f"'{path}' is damaged or is not an aorta result of ShapeSeg.") from error


def write_anatomy(path: Path, anatomy: Anatomy) -> None:
    path.write_text(json.dumps(asdict(anatomy), indent=2), encoding="utf-8")


def read_anatomy(folder: Path) -> Anatomy | None:
    """What a stored result needs besides its mask to withhold the same values again. A given mask has none."""
    if not (path := folder / ANATOMY).is_file():
        return None
    with reading(path):
        text = path.read_bytes()
    try:
        return Anatomy(**json.loads(text))
    except (ValueError, TypeError) as error:
        raise ShapeSegError(f"'{path}' is damaged or was made by a newer ShapeSeg.") from error


def write_centerline(path: Path, sheet: Sheet) -> None:
    curves = [
        Markup("Curve", name, np.vstack([points[:-1:_CENTERLINE_EVERY], points[-1]]), _CENTERLINE_COLOUR)
        for name, points in ((name, branch.points_ras) for name, branch in sheet.vessels.branches.items())
    ]
    write_markups(path, curves)


def write_stl(path: Path, surface_ras: "vtkPolyData") -> None:
    """The file is in LPS and says so, as Slicer's own do."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    corner_ids = vtk_to_numpy(surface_ras.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    corners_ras = vtk_to_numpy(surface_ras.GetPoints().GetData())[corner_ids]
    triangles = np.zeros(len(corners_ras), _STL_TRIANGLE)
    triangles["corners"] = corners = corners_ras @ LPS_TO_RAS[:3, :3]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    triangles["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    path.write_bytes(b"ShapeSeg. SPACE=LPS".ljust(80) + len(triangles).to_bytes(4, "little") + triangles.tobytes())
