"""The whole job with the shipped weights: single scans, cohorts and a cluster."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from distributed import LocalCluster

from ct_files import ct_slices, save, write_dicom
from shapeseg import segment_aorta
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.io.itk import to_image, to_volume
from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume
from shapeseg_training.metrics import dice


@pytest.fixture(scope="module")
def scan():
    """The phantom from above its neck to below its sac, which keeps these tests quick."""

    return aneurysm_phantom().scan.crop(np.s_[25:85, :, :])


@pytest.fixture(scope="module")
def clean(scan):
    return segment_aorta(to_image(scan)).mask


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_mask_is_an_image_on_the_scans_grid(scan, clean):
    assert clean.IsSameImageGeometryAs(to_image(scan), 0, 0)
    assert clean.GetPixelID() == sitk.sitkUInt8
    assert sitk.GetArrayViewFromImage(clean).any()


def test_tilted_dicom_with_missing_slices_gives_the_clean_mask(scan, clean, tmp_path):
    ijk_to_ras = scan.ijk_to_ras.copy()
    # A tilt of one slice in sixteen rows.
    ijk_to_ras[:, 1] += ijk_to_ras[:, 2] / 16
    ijk_to_ras[:, 3] -= ijk_to_ras[:, 2] * 16
    grid = to_image(Volume(np.zeros(np.add(scan.voxels.shape, [16, 0, 0]), np.int16), ijk_to_ras))
    slices = ct_slices(to_volume(sitk.Resample(to_image(scan), grid, useNearestNeighborExtrapolator=True)))
    result = segment_aorta(write_dicom(tmp_path, slices[:30] + slices[31:]))
    found = sitk.Resample(result.mask, clean, interpolator=sitk.sitkLabelLinear)
    assert dice(sitk.GetArrayFromImage(found) > 0, sitk.GetArrayFromImage(clean) > 0) >= 0.97


def test_a_head_is_refused(data, shapeseg, tmp_path):
    assert "aorta" in shapeseg("aorta", data / "aorta/dicom/tilted_uneven_head", "-o", tmp_path / "out").err
    assert not (tmp_path / "out").exists()


def test_a_cohort_goes_on_past_a_bad_scan_and_a_rerun_does_what_is_left(scan, clean, shapeseg, tmp_path):
    for site in ("north", "south"):
        (tmp_path / site).mkdir()
    inputs = [save(scan, tmp_path / "north/ct.nii"), tmp_path / "south/CT.nii", save(scan, tmp_path / "=cmd().nrrd")]
    inputs[1].write_bytes(inputs[0].read_bytes()[:9999])
    out = tmp_path / "out"

    run = shapeseg("aorta", *inputs, "-o", out)
    rows = summary(out)
    assert "1 of 3 inputs failed" in run.err
    assert "[3/3]" in run.out
    assert [row["status"] for row in rows] == ["done", "failed", "done"]
    assert "cut short" in rows[1]["reason"]
    assert rows[2]["folder"] == "'=cmd()"
    assert len(list(out.iterdir())) == 3
    record = json.loads((out / "=cmd()/measurements.json").read_text())
    assert float(rows[2]["max_diameter_mm"]) == record["max_diameter_mm"]
    np.testing.assert_array_equal(read_volume(out / "=cmd()/aorta.seg.nrrd").voxels, sitk.GetArrayFromImage(clean))

    finished = {path: path.stat().st_mtime_ns for path in out.glob("*/*")}
    shutil.copy(inputs[0], inputs[1])
    run = shapeseg("aorta", *inputs[::-1], "-o", out)
    assert (run.status, "2 of 3 inputs are already done" in run.out) == (0, True)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert len({row["folder"].casefold() for row in summary(out) if row["status"] == "done"}) == 3

    inputs[0].write_bytes(b"")
    assert shapeseg("aorta", *inputs, "-o", out).status == 1
    assert (summary(out)[0]["status"], summary(out)[0]["max_diameter_mm"]) == ("failed", "")


def test_a_cohort_runs_on_a_dask_cluster(drawn, shapeseg, tmp_path, monkeypatch):
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.chdir(drawn.scan.parent)
        on_cluster = ["-o", tmp_path, "--scheduler", cluster.scheduler_address]
        assert shapeseg("aorta", drawn.scan.name, *drawn.options, *on_cluster).status == 0
        assert float(summary(tmp_path)[0]["neck_length_mm"]) == drawn.record["neck_length_mm"]
        assert shapeseg("aorta", "absent.nii", drawn.mask, *on_cluster).status == 1
    reasons = {Path(row["input"]).name: row["reason"] for row in summary(tmp_path)}
    assert "does not exist" in reasons["absent.nii"]
    assert "Hounsfield" in reasons["mask.nrrd"]


def test_the_manuals_example_runs(capsys):
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")
    exec(manual.split("```python")[1].split("```")[0], names := {})
    assert names["measured"]["renal_confirmed"]
    assert str(names["measured"].max_diameter_mm) in capsys.readouterr().out
