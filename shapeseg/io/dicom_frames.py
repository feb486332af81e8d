"""The CT slices in a folder of DICOM files, from their headers alone."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import CTImageStorage

from shapeseg.io.listing import files_under

_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CardiacSynchronizationSequence",
)
# What can tell one pass over the patient from another, the most telling first.
PASS_TAGS = (
    ("AcquisitionNumber", "FrameAcquisitionNumber"),
    ("TemporalPositionIdentifier", "TemporalPositionIndex", "NominalPercentageOfCardiacPhase", "TriggerTime"),
    ("StackID", "ConvolutionKernel", "KVP"),
    ("AcquisitionDate", "AcquisitionTime", "FrameAcquisitionDateTime"),
    ("InstanceNumber",),
)


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    index: int
    """Within its file."""
    uid: str
    series_uid: str
    series_number: str
    description: str
    visit: str = field(repr=False)
    """The patient's ID and the study's date."""
    shape: tuple[int, int]
    position_lps: np.ndarray
    axes_lps: np.ndarray
    """2 × 3: the step in millimetres to the next column, and to the next row."""
    rescale: tuple[float, float]
    passes: tuple[tuple[tuple[float, str], ...], ...]
    """A sort key for each row of PASS_TAGS."""


@dataclass
class Survey:
    frames: list[Frame] = field(default_factory=list)
    other_modalities: set[str] = field(default_factory=set)
    damaged: list[Path] = field(default_factory=list)


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    # Old archives drop the preamble and begin with the first element.
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def read_dataset(path: Path, *, pixels: bool = False) -> Dataset:
    return pydicom.dcmread(path, force=True, stop_before_pixels=not pixels)


def survey(source: Path) -> Survey:
    """One file, or every file under a folder."""
    found = Survey()
    with warnings.catch_warnings(action="ignore"):
        for path in files_under(source) if source.is_dir() else [source]:
            try:
                if is_dicom(path):
                    dataset = read_dataset(path)
                    if (modality := str(dataset.get("Modality") or "CT")) == "CT":
                        found.frames += list(_frames_of(path, dataset))
                    else:
                        found.other_modalities.add(modality)
            except Exception:  # pydicom raises errors of every kind on a damaged header.
                found.damaged.append(path)
    return found


def _frames_of(path: Path, dataset: Dataset) -> Iterator[Frame]:
    kinds = dataset.get("ImageType") or ()
    # A slice that was cut short or stripped of its place must count as damaged, not pass for a stray file.
    is_slice = dataset.file_meta.get("MediaStorageSOPClassUID") == CTImageStorage and "SECONDARY" not in kinds
    if "LOCALIZER" in kinds or dataset.get("SamplesPerPixel") == 3 or not (is_slice or "Rows" in dataset):
        return
    shared = _macros(dataset.get("SharedFunctionalGroupsSequence", [Dataset()])[0])
    for index, groups in enumerate(dataset.get("PerFrameFunctionalGroupsSequence", [Dataset()])):
        tags = _Tags([*_macros(groups), *shared, dataset])
        if not is_slice and tags["ImagePositionPatient"] is None and tags["ImageOrientationPatient"] is None:
            continue  # A screenshot, such as the dose report.
        directions = np.array(tags["ImageOrientationPatient"], float).reshape(2, 3)
        row_mm, column_mm = map(float, tags["PixelSpacing"])
        position_lps = np.array(tags["ImagePositionPatient"], float).reshape(3)
        if not np.isfinite([*position_lps, *directions.flat, row_mm, column_mm]).all():
            raise ValueError("the slice has no place")
        yield Frame(
            path,
            index,
            uid=str(tags["SOPInstanceUID"]),
            series_uid=str(tags["SeriesInstanceUID"]),
            series_number=str(tags["SeriesNumber"] or 0),
            description=str(tags["SeriesDescription"] or ""),
            visit=f"{tags['PatientID']} {tags['StudyDate']}",
            shape=(int(dataset.Rows), int(dataset.Columns)),
            position_lps=position_lps,
            axes_lps=directions * [[column_mm], [row_mm]],
            rescale=(float(tags["RescaleSlope"] or 1), float(tags["RescaleIntercept"] or 0)),
            passes=tuple(tuple(_sort_key(tags[name]) for name in names) for names in PASS_TAGS),
        )


def _macros(groups: Dataset) -> list[Dataset]:
    return [item for name in _GROUPS for item in groups.get(name, ())]


@dataclass(frozen=True)
class _Tags:
    """A frame's tags, wherever a classic or an enhanced file keeps them."""

    places: list[Dataset]

    def __getitem__(self, keyword: str) -> Any:
        tag = pydicom.datadict.keyword_dict[keyword]
        return next((place[tag].value for place in self.places if tag in place), None)


def _sort_key(value: object) -> tuple[float, str]:
    return (float(value), "") if isinstance(value, int | float) else (0.0, str(value or ""))
