"""Adding scans to a training folder that is already in use."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeseg.errors import ShapeSegError
from shapeseg.io.aorta_training import export_scan
from shapeseg.io.case_table import with_case
from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume
from shapeseg_training.aorta.folder import read_folder

TILTED = np.array([[0.8, 0, 0, 5], [0, 0.8, 0, -7], [0, 0.2, 2.5, 90], [0, 0, 0, 1]])


def export(folder, seed, **notes):
    voxels = np.random.default_rng(seed).integers(-1000, 1000, (12, 32, 32), np.int16)
    return export_scan(folder, Volume(voxels, TILTED), Volume((voxels > 0).astype(np.uint8), TILTED), **notes)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_tilted_scan_keeps_its_place_and_another_scan_leaves_it_alone(tmp_path):
    first = export(tmp_path, 1, renal_z_mm=-12.5, patient="p")
    before = first.read_bytes()
    export(tmp_path, 2, patient="p")
    assert first.read_bytes() == before
    np.testing.assert_allclose(read_volume(first).ijk_to_ras, TILTED, atol=1e-9)
    assert {(entry.patient, entry.renal_z_mm) for entry in read_folder(tmp_path, "Tr", lambda entry: entry)} == {
        ("p", -12.5),
        ("p", None),
    }


def test_a_table_from_a_spreadsheet_keeps_its_form_and_the_patient_that_was_typed(tmp_path):
    name = export(tmp_path, 1).name.removesuffix("_0000.nrrd")
    (tmp_path / "scans.csv").write_bytes(f"Scan;Notiz;Patient\r\n{name};größer;P7\r\nold;;P1\r\n".encode("cp1252"))
    export(tmp_path, 1, renal_z_mm=12.5, patient="other")
    expected = f"Scan;Notiz;Patient;renal_z_mm\r\n{name};größer;P7;12,5\r\nold;;P1;\r\n"
    assert (tmp_path / "scans.csv").read_bytes() == expected.encode("cp1252")
    assert [(entry.patient, entry.renal_z_mm) for entry in read_folder(tmp_path, "Tr", lambda entry: entry)] == [
        ("P7", 12.5)
    ]


@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1)), max_size=4), st.sampled_from(",;\t"))
def test_any_notes_of_other_cases_survive(tmp_path_factory, notes, delimiter):
    rows = [["scan", "patient", "note"], *(["a", "b", note] for note in notes)]
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    text = with_case(path, "scan", "new", "", {}).decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)) == [*rows, ["new", "new", ""]]


def test_a_locked_or_foreign_table_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    def replace(path, target, real=Path.replace):
        if path == tmp_path / "scans.csv":
            raise PermissionError(13, "It is open in another program")
        return real(path, target)

    export(tmp_path, 1)
    before = contents(tmp_path)
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(ShapeSegError, match="open in another program"):
        export(tmp_path, 2)
    assert contents(tmp_path) == before
    (tmp_path / "scans.csv").write_text("something,else\n")
    with pytest.raises(ShapeSegError, match="column 'scan'"):
        export(tmp_path, 2)
    assert contents(tmp_path).keys() == before.keys()
