import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from shapeseg.aorta.model import AortaModel
from shapeseg.errors import ShapeSegError
from shapeseg.volume import Volume
from shapeseg_training.aorta.commands import split
from shapeseg_training.aorta.dataset import Case, labelled_part, read_cases, write_cache
from shapeseg_training.aorta.folder import read_folder
from shapeseg_training.cli import main
from shapeseg_training.metrics import hausdorff_mm

TRAIN_PY = Path(__file__).parents[3] / "Training" / "train.py"
# As on a bare GPU box, which has none of the libraries that read scans.
WITHOUT_READERS = (
    "import runpy, sys; sys.modules.update(dict.fromkeys(['SimpleITK', 'vtk', 'vtkmodules', 'pydicom']));"
    "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
)


@pytest.fixture
def a_folder(data, tmp_path):
    """Three short real scans, two of them of one patient."""
    for kind, ending in (("images", "_0000.nii.gz"), ("labels", ".nii.gz")):
        (tmp_path / "data" / f"{kind}Tr").mkdir(parents=True)
        for name in ("hcc_007_nc", "hcc_007_fu_nc", "hcc_009_nc"):
            image = sitk.ReadImage(data / "aorta" / f"{kind}Tr" / f"{name}{ending}")
            sitk.WriteImage(image[:, :, :8], tmp_path / "data" / f"{kind}Tr" / f"{name}{ending}")
    (tmp_path / "data" / "scans.csv").write_text("scan,patient,renal_z_mm\nhcc_007_nc,a,-12.5\nhcc_007_fu_nc,a,\n")
    return tmp_path / "data"


def test_train_py_makes_a_model_that_loads_from_a_cache_alone(a_folder, tmp_path):
    write_cache(read_cases(a_folder), tmp_path / "cache")
    options = ["--data", tmp_path / "cache", "-o", tmp_path / "run", "--steps=1", "--size=small", "--validation=a"]
    subprocess.run([sys.executable, "-c", WITHOUT_READERS, TRAIN_PY, "aorta", *options], check=True, cwd=tmp_path)
    assert AortaModel.load(tmp_path / "run" / "model.safetensors").preprocessing.outliner_pixel_mm == 1
    settings = json.loads((tmp_path / "run" / "settings.json").read_text())
    assert settings["training_scans"] == ["hcc_009_nc"]


def test_no_patient_is_on_both_sides_of_the_split(a_folder):
    cases = read_cases(a_folder)
    for seed in range(6):
        training, validation = split(cases, None, seed)
        assert {len(training), len(validation)} == {1, 2}
        assert not {case.patient for case in training} & {case.patient for case in validation}
        assert [case.name for case in split(cases, None, seed, learnt=["hcc_007_nc"])[1]] == ["hcc_009_nc"]


def test_scans_csv_reads_the_same_after_a_spreadsheet(a_folder):
    expected = read_folder(a_folder, "Tr", lambda entry: entry)
    assert [entry.renal_z_mm for entry in expected] == [None, -12.5, None]
    saved = "Scan;Patient;Renal_Z_mm\r\nHCC_007_NC;a;-12,5\r\nhcc_007_fu_nc;a;\r\nhcc_009_nc;;\r\n;;\r\n"
    (a_folder / "scans.csv").write_bytes(saved.encode("utf-8-sig"))
    assert read_folder(a_folder, "Tr", lambda entry: entry) == expected


def test_a_misnamed_patient_column_is_refused_as_it_would_split_one_patients_scans(a_folder):
    (a_folder / "scans.csv").write_text("scan,patient_id\nhcc_007_nc,a\nhcc_007_fu_nc,a\n")
    with pytest.raises(ShapeSegError, match="needs a column named patient"):
        read_cases(a_folder)


def test_every_faulty_scan_is_named_at_once(a_folder):
    label = sitk.ReadImage(a_folder / "labelsTr" / "hcc_007_nc.nii.gz")
    sitk.WriteImage(label * 0, a_folder / "labelsTr" / "hcc_007_nc.nii.gz")
    sitk.WriteImage(label, a_folder / "labelsTr" / "hcc_009_nc.nii.gz")
    (a_folder / "labelsTr" / "hcc_007_fu_nc.nii.gz").rename(a_folder / "labelsTr" / "stray.nii.gz")
    with pytest.raises(ShapeSegError) as refusal:
        read_cases(a_folder)
    assert str(refusal.value).split("\n  ")[1:] == [
        "hcc_007_fu_nc: it needs one scan and one label, but has 1 in imagesTr and 0 in labelsTr.",
        "hcc_007_nc: the label must mark the aorta as 1, and may mark the iliacs as 2 to 5.",
        "hcc_009_nc: the label is not on its scan's grid.",
        "stray: it needs one scan and one label, but has 0 in imagesTr and 1 in labelsTr.",
    ]


def test_a_label_may_have_another_format_than_its_scan(a_folder):
    label = a_folder / "labelsTr" / "hcc_009_nc.nii.gz"
    expected = read_cases(a_folder)[2].labels
    sitk.WriteImage(sitk.ReadImage(label), label.with_name("hcc_009_nc.nrrd"))
    label.unlink()
    assert np.array_equal(read_cases(a_folder)[2].labels, expected)


def test_a_folder_in_another_layout_is_one_line_and_no_run(tmp_path, capsys):
    assert main(["aorta", "--data", str(tmp_path), "-o", str(tmp_path / "run")]) == 1
    assert "nnU-Net's folder layout" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_hausdorff_distances_are_in_millimetres():
    true = np.zeros((30, 30, 30), bool)
    true[5:15, 5:25, 5:25] = True
    found = np.roll(true, 2, axis=0)
    found[25, 10, 10] = True
    assert hausdorff_mm(found, true, np.array([3.0, 1, 1])) == (33, 6)


def test_evaluation_prints_a_row_for_each_scan_and_sac_and_their_means(a_folder, capsys):
    assert main(["evaluate", "aorta", "--data", str(a_folder), "--patients", "hcc_009_nc", "--sacs", "40"]) == 0
    _, scan, sac, *means = capsys.readouterr().out.partition("\n\n")[0].splitlines()
    assert scan.split()[0] == "hcc_009_nc"
    assert 0.85 < float(scan.split()[1]) < 1
    assert sac.startswith("hcc_009_nc + 40 mm sac")
    assert means[-1].split()[:5] == ["mean,", "real", "scans", "(1)", scan.split()[1]]


def test_evaluating_a_missing_model_is_refused_and_not_scored(a_folder, capsys):
    assert main(["evaluate", "aorta", "--data", str(a_folder), "--patients", "a", "--model", "nope"]) == 1
    assert capsys.readouterr().out == ""


def test_ostia_are_read_as_a_spreadsheet_saves_them_and_reach_the_cache(a_folder, tmp_path):
    rows = "Scan;Ostium;R_mm;A_mm;S_mm\r\nHCC_007_NC;SMA;1,5;-2;3\r\nhcc_007_nc;accessory_renal;0;0;0\r\n"
    (a_folder / "ostia.csv").write_bytes(rows.encode("utf-8-sig"))
    write_cache(read_cases(a_folder), tmp_path / "cache")
    assert [case.ostia_ras for case in read_cases(tmp_path / "cache")] == [{}, {"sma": [1.5, -2, 3]}, {}]
    (a_folder / "ostia.csv").write_text("scan,ostium,r_mm,a_mm,s_mm\nhcc_007_nc,celiac,1,2,3\n")
    with pytest.raises(ShapeSegError, match=r"hcc_007_nc: .*'celiac'"):
        read_cases(a_folder)


@pytest.mark.parametrize(
    ("right", "left", "partial", "first"),
    [("0044221", "0555331", False, 0), ("0044221", "0555331", True, 2), ("0000221", "0003331", False, 4)],
)
def test_nothing_is_learnt_below_a_label_that_stops_short_of_the_groin(right, left, partial, first):
    labels = np.array([[*right], [*left]], np.uint8).T[:, None]
    known = labelled_part(Case("a", "a", Volume(labels, np.eye(4)), labels, None, partial=partial))
    assert np.array_equal(known.labels, labels[first:])
    assert known.scan.ijk_to_ras[2, 3] == first
