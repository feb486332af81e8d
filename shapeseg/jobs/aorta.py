"""The aorta from end to end: a scan, its labels, the sheet and the result files. Only segmenting imports torch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from shapeseg.aorta.labels import Anatomy
from shapeseg.aorta.sheet import Landmarks, Sheet
from shapeseg.aorta.vessels import Vessels
from shapeseg.errors import ShapeSegError
from shapeseg.io.aorta_results import (
    SEGMENTATION,
    sheet_record,
    write_anatomy,
    write_centerline,
    write_stl,
)
from shapeseg.io.folder import ANATOMY, DICOM_SEG, MEASUREMENTS
from shapeseg.io.hounsfield import why_not_hounsfield
from shapeseg.io.itk import to_image
from shapeseg.io.mask import onto_grid, read_mask
from shapeseg.io.results import write_measurements, write_segmentation
from shapeseg.io.scan import ImageSource, Scan, in_whole_units, open_scan, read_scan
from shapeseg.io.segments import AORTA_SEGMENTS, Segment
from shapeseg.notices import CPU_INSTEAD
from shapeseg.progress import Progress, silent
from shapeseg.volume import Volume

_DARKEST_BLOOD_HU = -50
_MAX_DARK_SHARE = 0.25
_MASK_ALONE = "Only the mask was used, as the scan"


@dataclass(frozen=True, eq=False)
class AortaResult:
    labels: Volume = field(repr=False)
    """uint8: 1 aorta, 2 right and 3 left common iliac, 4 right and 5 left external iliac."""
    scan: Scan | None = field(default=None, repr=False)
    """The CT, on the same grid, if there is one."""
    renal_ras: np.ndarray | None = None
    """The suggested level of the lowest renal ostium."""
    warnings: tuple[str, ...] = ()
    automatic: bool = False
    """The network drew the labels."""
    anatomy: Anatomy | None = None
    """What the networks read from the scan besides the outline."""

    @cached_property
    def mask(self) -> sitk.Image:
        """The labels as an image on the scan's grid."""
        return to_image(self.labels)

    def traced(self) -> Vessels:
        """The slow step of measuring. Each warning that bears on the values goes along, to stand beside them."""
        from shapeseg.aorta.trace import trace

        doubts = [warning for warning in self.warnings if not warning.startswith((_MASK_ALONE, CPU_INSTEAD))]
        return trace(self.labels, self.scan.volume if self.scan else None, doubts, self.anatomy)


class AortaMeasurements(dict[str, Any]):
    """What measurements.json holds, by key or as attributes. `sheet` has the rows, centerlines and sections."""

    def __init__(self, sheet: Sheet, warnings: Sequence[str]) -> None:
        super().__init__(sheet_record(sheet, warnings))
        self.sheet = sheet

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"There is no measurement named {key!r}.")
        return self[key]


def segment_aorta(
    scan: ImageSource | Scan,
    *,
    series: str | None = None,
    model: str | PathLike[str] | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> AortaResult:
    """Finds and outlines the aorta in a CT: a file, a DICOM folder or a SimpleITK image."""
    scan = scan if isinstance(scan, Scan) else read_scan(scan, series=series)

    from shapeseg.aorta.segment import segment

    found = segment(scan.volume, model=Path(model) if model else None, device=device, progress=progress)
    warnings = (*scan.warnings, *found.warnings)
    return AortaResult(found.labels, scan, found.renal_ras, warnings, automatic=True, anatomy=found.anatomy)


def adopt_mask(mask: ImageSource, scan: ImageSource | Scan) -> AortaResult:
    """Someone else's mask, on the scan's grid. Its shape can be measured even if the scan is no CT."""
    opened = scan if isinstance(scan, Scan) else open_scan(scan)
    labels, warnings = onto_grid(read_mask(mask), opened.volume)
    if reason := why_not_hounsfield(opened.volume.voxels):
        return AortaResult(labels, warnings=(*opened.warnings, *warnings, f"{_MASK_ALONE} {reason}"))
    ct = in_whole_units(opened)
    under_hu = [hu[plane > 0] for hu, plane in zip(ct.volume.voxels, labels.voxels, strict=True) if plane.any()]
    if under_hu and np.mean(np.concatenate(under_hu) < _DARKEST_BLOOD_HU) > _MAX_DARK_SHARE:
        warnings += ("Much of the mask lies over fat or air, so it may belong to another scan or be flipped.",)
    return AortaResult(labels, ct, warnings=(*ct.warnings, *warnings))


def with_suggested_renal(result: AortaResult, *, model: Path | None = None, device: str | None = None) -> AortaResult:
    if result.scan is None:
        return result

    from shapeseg.aorta.segment import suggest_renal

    renal_ras, notices = suggest_renal(result.scan.volume, result.labels, model=model, device=device)
    return replace(result, renal_ras=renal_ras, warnings=(*result.warnings, *notices))


def measure_aorta(
    mask: AortaResult | ImageSource, *, scan: ImageSource | None = None, renal_ras: ArrayLike | None = None
) -> AortaMeasurements:
    """The planning sheet of a mask or of `segment_aorta`'s result, which brings its scan and a suggested renal level.

    `scan` adds the wall calcium. `renal_ras` is the lowest renal ostium, on which all neck values rest.
    """
    from shapeseg.aorta.measure import measure

    if not isinstance(mask, AortaResult):
        mask = AortaResult(read_mask(mask)) if scan is None else adopt_mask(mask, scan)
    landmarks = Landmarks(mask.renal_ras, renal_confirmed=False) if renal_ras is None else Landmarks(_point(renal_ras))
    sheet = measure(mask.traced(), landmarks)
    if renal_ras is not None and sheet.renal_mm is None:
        point = ", ".join(f"{value:g}" for value in _point(renal_ras))
        raise ShapeSegError(f"The renal point ({point}) lies outside the aorta; give it in RAS millimetres, not LPS.")
    return AortaMeasurements(sheet, mask.warnings)


def write_aorta(folder: Path, result: AortaResult, sheet: Sheet, *, name: str) -> None:
    """Into an existing folder, which `shapeseg.io.folder.staged` makes all-or-nothing. `name` heads the report."""
    from shapeseg.aorta.surface import surface
    from shapeseg.report.aorta import aorta_report

    with ThreadPoolExecutor(1) as pool:
        # Compressing releases the interpreter's lock.
        compressing = pool.submit(write_segmentation, folder / SEGMENTATION, result.labels, [_present(result.labels)])
        write_stl(folder / "aorta.stl", surface(result.labels))
        write_centerline(folder / "centerline.mrk.json", sheet)
        if result.anatomy:
            write_anatomy(folder / ANATOMY, result.anatomy)
        scan = result.scan.volume if result.scan else None
        report = aorta_report(sheet, scan, name=name, warnings=result.warnings)
        (folder / "report.html").write_text(report, encoding="utf-8", errors="backslashreplace")
        compressing.result()
    write_measurements(folder / MEASUREMENTS, sheet_record(sheet, [*result.warnings, *_export_dicom(folder, result)]))


def _export_dicom(folder: Path, result: AortaResult) -> list[str]:
    """A header that is good enough to read may be too poor to refer to. That costs only this file, with a warning."""
    if result.scan is None or not result.scan.dicom_frames:
        return []
    try:
        from shapeseg.io.dicom_seg import write_dicom_seg
    except ImportError:
        return [f"{DICOM_SEG} was not written, as it needs highdicom and pydicom 3 (pip install highdicom)."]
    try:
        write_dicom_seg(folder / DICOM_SEG, result.labels, result.scan.dicom_frames, automatic=result.automatic)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        (folder / DICOM_SEG).unlink(missing_ok=True)
        return [f"{DICOM_SEG} was not written, as the scan's DICOM headers don't allow it: {error}"]
    return []


def _present(labels: Volume) -> dict[int, Segment]:
    drawn = [plane for plane in labels.voxels if plane.any()]
    return {label: segment for label, segment in AORTA_SEGMENTS.items() if any((p == label).any() for p in drawn)}


def _point(renal_ras: ArrayLike) -> np.ndarray:
    with suppress(TypeError, ValueError):
        point = np.asarray(renal_ras, float)
        if point.shape == (3,) and np.isfinite(point).all():
            return point
    raise ShapeSegError("The renal point must be three numbers: R, A and S in millimetres.")
