"""Growth between two scans or stored results of one patient."""

from dataclasses import dataclass, replace
from pathlib import Path

from shapeseg.aorta.growth import Growth, compare
from shapeseg.aorta.measure import measure
from shapeseg.aorta.sheet import Sheet
from shapeseg.aorta.trace import trace
from shapeseg.errors import ShapeSegError
from shapeseg.io.aorta_results import SEGMENTATION, read_anatomy, read_record
from shapeseg.io.dicom_study import Study, read_study
from shapeseg.io.folder import DICOM_SEG, MEASUREMENTS
from shapeseg.io.mask import read_mask
from shapeseg.jobs.aorta import measure_aorta, segment_aorta


@dataclass(frozen=True, eq=False)
class _Visit:
    sheet: Sheet
    warnings: list[str]
    study: Study


def compare_aortas(
    earlier: Path,
    later: Path,
    *,
    interval_days: float | None = None,
    same_patient: bool = False,
    model: Path | None = None,
    device: str | None = None,
) -> Growth:
    """Each input is a scan or a folder of results. DICOM gives the dates, and shows if the patients differ."""
    first, second = (_visit(source, model, device) for source in (earlier, later))
    if not same_patient and first.study.is_another_patient_than(second.study):
        raise ShapeSegError("The two scans have different patient IDs; add --same-patient if they are of one person.")
    if interval_days is None and first.study.day and second.study.day:
        interval_days = (second.study.day - first.study.day).days
        if interval_days < 0:
            raise ShapeSegError("The first scan is dated after the second; give the earlier one first.")
    growth = compare(first.sheet, second.sheet, interval_days)
    warnings = [
        f"{name} scan: {text}" for name, visit in (("Earlier", first), ("Later", second)) for text in visit.warnings
    ]
    return replace(growth, warnings=(*growth.warnings, *warnings))


def _visit(source: Path, model: Path | None, device: str | None) -> _Visit:
    folder = source.parent if source.name in (MEASUREMENTS, SEGMENTATION) else source
    if (folder / MEASUREMENTS).is_file():
        landmarks, warnings, doubts = read_record(folder)
        sheet = measure(trace(read_mask(folder / SEGMENTATION), doubts=doubts, anatomy=read_anatomy(folder)), landmarks)
        return _Visit(sheet, warnings, read_study(folder / DICOM_SEG) if (folder / DICOM_SEG).is_file() else Study())
    result = segment_aorta(source, model=model, device=device)
    measured = measure_aorta(result)
    frames = result.scan.dicom_frames if result.scan else ()
    return _Visit(measured.sheet, measured["warnings"], read_study(frames[0].path) if frames else Study())
