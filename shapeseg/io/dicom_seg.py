"""The aorta as a DICOM Segmentation of the series it came from. It needs highdicom."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import highdicom
import numpy as np
from highdicom.sr import CodedConcept
from pydicom.dataset import Dataset

from shapeseg import __version__
from shapeseg.io.dicom_frames import Frame, read_dataset
from shapeseg.io.itk import LPS_TO_RAS
from shapeseg.io.segments import ANATOMICAL_STRUCTURE, AORTA_SEGMENTS, Code, Segment
from shapeseg.volume import Volume

# The standard lets these be empty but not absent, and anonymisers remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "SliceThickness"),
)
_SERIES_NUMBER = 9001
_ARTIFICIAL_INTELLIGENCE = CodedConcept("123110", "DCM", "Artificial Intelligence")


def write_dicom_seg(path: Path, labels: Volume, frames: Sequence[Frame], *, automatic: bool) -> None:
    """It refers to the original slices, so it carries the patient's and the study's identifiers."""
    positions_ras = np.array([frame.position_lps for frame in frames]) @ LPS_TO_RAS[:3, :3]
    planes = [labels.voxels[k] for k in labels.to_ijk(positions_ras)[:, 2].round().astype(int)]
    drawn = [(frame, plane) for frame, plane in zip(frames, planes, strict=True) if plane.any()]
    present = np.unique(np.concatenate([plane[plane > 0] for _, plane in drawn]))
    # Segments are numbered from 1 without gaps.
    numbers = np.zeros(max(AORTA_SEGMENTS) + 1, np.uint8)
    numbers[present] = range(1, len(present) + 1)

    with warnings.catch_warnings(action="ignore"):
        sources = [_source(file) for file in dict.fromkeys(frame.path for frame, _ in drawn)]
        multi_frame = len(sources) == 1 and "PerFrameFunctionalGroupsSequence" in sources[0]
        pixels = np.zeros((int(sources[0].NumberOfFrames) if multi_frame else len(drawn), *frames[0].shape), np.uint8)
        for place, (frame, plane) in enumerate(drawn):
            pixels[frame.index if multi_frame else place] = numbers[plane]
        segmentation = highdicom.seg.Segmentation(
            source_images=sources,
            pixel_array=pixels,
            segmentation_type="BINARY",
            segment_descriptions=[_describe(int(numbers[n]), AORTA_SEGMENTS[n], automatic) for n in present.tolist()],
            series_instance_uid=highdicom.UID(),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            manufacturer="ShapeSeg",
            manufacturer_model_name="AortaMA",
            software_versions=__version__,
            device_serial_number="0",
            series_description="Aorta (ShapeSeg, research use only)",
        )
        segmentation.save_as(path)


def _source(path: Path) -> Dataset:
    dataset = read_dataset(path)
    for name in _MAY_BE_EMPTY:
        dataset.setdefault(name, None)
    return dataset


def _describe(number: int, segment: Segment, automatic: bool) -> highdicom.seg.SegmentDescription:
    algorithm = highdicom.AlgorithmIdentificationSequence("ShapeSeg", _ARTIFICIAL_INTELLIGENCE, __version__)
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name,
        segmented_property_category=_concept(ANATOMICAL_STRUCTURE),
        segmented_property_type=_concept(segment.structure),
        algorithm_type="AUTOMATIC" if automatic else "MANUAL",
        algorithm_identification=algorithm if automatic else None,
        display_color=highdicom.color.CIELabColor.from_rgb(*segment.rgb),
    )
    if segment.side:
        modifiers = [_concept(segment.side)]
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = modifiers
    return description


def _concept(code: Code) -> CodedConcept:
    return CodedConcept(code.value, "SCT", code.meaning)
