"""Both jobs and the worker, from the installed wheel, on real inputs. `newest.sh` and `windows.sh` run these."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

import shapeseg
from shapeseg.io.landmark_table import read_landmarks
from shapeseg.io.mask import onto_grid, read_mask
from shapeseg.io.radiograph import read_film
from shapeseg.io.scan import read_scan
from shapeseg.worker import MARK, REPLY, REQUEST, take_values, write_values

NAME = "Zoë 图"
FILM, FILM_LANDMARKS = "chest/test/images/WS001.png", "chest/test/landmarks/WS001.csv"
SERIES, SERIES_LABELS = "aorta/dicom/noncontrast_abdomen", "aorta/labelsTs/hcc_005_nc.nii.gz"


def run(*words):
    done = subprocess.run([sys.executable, "-m", "shapeseg", *words], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr


def record_in(folder):
    assert (folder / "report.html").stat().st_size > 10_000
    return json.loads((folder / "measurements.json").read_bytes())


def aorta_dice(voxels, scan, labels_path):
    found, true = voxels == 1, onto_grid(read_mask(labels_path), scan)[0].voxels == 1
    return 2 * np.sum(found & true) / (found.sum() + true.sum())


def landmark_error_px(landmarks, data):
    """Over the structures whose landmarks the film's table gives."""
    true = read_landmarks(data / FILM_LANDMARKS)
    return np.nanmean(np.linalg.norm(landmarks - true, axis=1))


def test_the_engine_is_the_installed_one():
    assert Path(shapeseg.__file__).samefile(distribution("shapeseg").locate_file("shapeseg/__init__.py"))
    assert not (Path(shapeseg.__file__).parents[1] / "pyproject.toml").exists()


def test_a_real_aneurysm_is_measured(data, tmp_path):
    scan = shutil.copyfile(data / "aorta/imagesTs/hcc_011_fu_pv_0000.nii.gz", tmp_path / f"{NAME}.nii.gz")
    run("aorta", scan, "-o", tmp_path / NAME)
    assert record_in(tmp_path / NAME)["max_diameter_mm"] == pytest.approx(41, abs=4)
    found = read_mask(tmp_path / NAME / "aorta.seg.nrrd")
    assert aorta_dice(found.voxels, found, data / "aorta/labelsTs/hcc_011_fu_pv.nii.gz") > 0.85


def test_a_dicom_series_is_outlined(data, tmp_path):
    run("aorta", data / SERIES, "-o", tmp_path)
    assert 15 < record_in(tmp_path)["max_diameter_mm"] < 30
    found = read_mask(tmp_path / "aorta.seg.nrrd")
    assert aorta_dice(found.voxels, found, data / SERIES_LABELS) > 0.85


def test_a_picture_and_a_compressed_dicom_film_are_fitted_as_a_cohort(data, tmp_path):
    picture = shutil.copyfile(data / FILM, tmp_path / f"{NAME}.png")
    run("chest", picture, data / "chest/dicom/chest_rsna_jpeg_mono2.dcm", "-o", tmp_path / "out")
    for name in (NAME, "chest_rsna_jpeg_mono2"):
        assert 0.35 < record_in(tmp_path / "out" / name)["cardiothoracic_ratio"] < 0.65
    assert landmark_error_px(read_landmarks(tmp_path / "out" / NAME / "landmarks.csv"), data) < 8
    assert NAME in (tmp_path / "out/summary.csv").read_text("utf-8-sig")


def test_the_demo_runs(tmp_path):
    run("demo", "-o", tmp_path)
    assert record_in(tmp_path / "aorta")["max_diameter_mm"] == pytest.approx(55, abs=3)
    assert 0.3 < record_in(tmp_path / "chest")["cardiothoracic_ratio"] < 0.7


def test_the_worker_does_both_jobs_and_leaves_nothing(data, tmp_path):
    (folder := tmp_path / NAME).mkdir()
    command = [sys.executable, "-m", "shapeseg.worker", folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def ask(job, **values):
            write_values(folder / REQUEST, {"model": None, "device": None, **values})
            print(job, file=worker.stdin, flush=True)
            messages = (json.loads(line.removeprefix(MARK)) for line in worker.stdout if line.startswith(MARK))
            assert next(message for message in messages if message.keys() & {"done", "error"}) == {"done": True}
            return take_values(folder / REPLY)

        scan = read_scan(data / SERIES).volume
        labels = ask("segment_aorta", voxels=scan.voxels, ijk_to_ras=scan.ijk_to_ras)["labels"]
        landmarks = ask("fit_chest", pixels=read_film(data / FILM).pixels, pins=[])["landmarks"]
    assert aorta_dice(labels, scan, data / SERIES_LABELS) > 0.85
    assert landmark_error_px(np.array(landmarks), data) < 8
    assert (worker.returncode, folder.exists()) == (0, False)
