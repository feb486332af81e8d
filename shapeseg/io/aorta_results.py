"""The aorta's result files, written and read back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeseg.aorta.sheet import Landmarks, Row, Sheet
from shapeseg.errors import ShapeSegError
from shapeseg.io.folder import MEASUREMENTS
from shapeseg.io.itk import LPS_TO_RAS
from shapeseg.io.results import FORMAT_VERSION, Markup, write_markups
from shapeseg.io.volume_file import reading

if TYPE_CHECKING:
    from vtkmodules.vtkCommonDataModel import vtkPolyData

SEGMENTATION, DICOM_SEG = "aorta.seg.nrrd", "aorta.seg.dcm"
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
    renal_rows = [
        Row(key, key, group="", unit="", definition="", value=value, reason=reason)
        for key, value in zip((*_RENAL_KEYS, "renal_confirmed"), values, strict=True)
    ]
    return flat_record([*sheet.rows, *renal_rows], [*warnings, *sheet.warnings])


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
