"""Whose scan it is and when it was taken. This is read to compare two scans, and is never stored."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from shapeseg.io.dicom_frames import read_dataset


@dataclass(frozen=True)
class Study:
    patient_id: str = ""
    day: date | None = None

    def is_another_patient_than(self, other: "Study") -> bool:
        return bool(self.patient_id and other.patient_id) and self.patient_id != other.patient_id


def read_study(path: Path) -> Study:
    day = None
    with warnings.catch_warnings(action="ignore"):
        dataset = read_dataset(path)
        with suppress(ValueError):
            day = date.fromisoformat(str(dataset.get("StudyDate")))
        return Study(str(dataset.get("PatientID") or "").strip(), day)
