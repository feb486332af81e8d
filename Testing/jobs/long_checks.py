"""Checks of whole jobs that take too long for every run of the suite: `make test-long`."""

import json
import os
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import pytest
import SimpleITK as sitk
from PIL import Image

from ct_files import ct_slices, save, small_ct, write_dicom
from damage import FORMATS, clean, cut, scribbled
from shapeseg import measure_aorta, segment_aorta
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.chest.phantom import chest_phantom
from shapeseg.io.itk import to_image, to_volume
from shapeseg.io.landmark_table import read_landmarks
from shapeseg.model_file import shipped_model
from shapeseg.volume import Volume
from shapeseg.worker import MARK, REPLY, REQUEST, take_values, write_values
from shapeseg_training.metrics import dice

ROOT = Path(__file__).parents[2]
segmented = cache(segment_aorta)


def damaged(path, damage, rng):
    path.write_bytes(damage(bytearray(path.read_bytes()), rng))
    return path


def ct_with(damage):
    def words(folder, rng):
        source, victim = clean(folder, rng.choice(FORMATS))
        damaged(victim, damage, rng)
        return "aorta", source

    return words


def nifti_with(layout, offsets, values):
    def words(folder, rng):
        def damage(content, rng):
            struct.pack_into(layout, content, rng.choice(offsets), rng.choice(values))
            return content

        return "aorta", damaged(save(small_ct(), folder / "ct.nii"), damage, rng)

    return words


def nan_voxels(folder, rng):
    ct = small_ct()
    voxels = np.where(rng.random(ct.voxels.shape) < rng.choice([0.01, 0.5, 1]), np.nan, ct.voxels)
    return "aorta", save(Volume(voxels, ct.ijk_to_ras), folder / rng.choice(["ct.nii", "ct.nrrd"]))


def cut_film(folder, rng):
    path = folder / rng.choice(["film.png", "film.tif", "film.jpg", "film.bmp"])
    Image.fromarray(rng.integers(0, 256, (80, 90), np.uint8)).save(path)
    return "chest", damaged(path, lambda content, rng: cut(content[:-64], rng), rng)


def wrong_model(folder, rng):
    (model := folder / "model.safetensors").write_bytes(
        shipped_model(kind := rng.choice(["aorta", "chest"])).read_bytes()
    )
    return (
        "aorta",
        save(small_ct(), folder / "ct.nii"),
        "--model",
        damaged(model, cut, rng) if kind == "aorta" else model,
    )


# Each kind of damage, and how many files have it. None shows an aorta, so one that can be read is refused too.
DAMAGE = {
    "cut short": (ct_with(cut), 60),
    "scribbled header": (ct_with(scribbled(0, 290)), 40),
    "wrong size": (nifti_with("<h", [42, 44, 46], [-7, 0, 1, 11, 33, 9000, 32767]), 30),
    "zero or NaN spacing": (nifti_with("<f", [80, 84, 88, 280, 300, 320], [0, np.nan, np.inf]), 20),
    "NaN voxels": (nan_voxels, 10),
    "cut film": (cut_film, 30),
    "wrong model": (wrong_model, 10),
}


@pytest.mark.parametrize(("kind", "seed"), [(kind, n) for kind, (_, count) in DAMAGE.items() for n in range(count)])
def test_a_damaged_file_gets_one_line_and_no_output(shapeseg, tmp_path, kind, seed):
    run = shapeseg(*DAMAGE[kind][0](tmp_path, np.random.default_rng(seed)), "-o", tmp_path / "out")
    assert run.status == 1
    assert run.err.endswith(".\n")
    assert not (tmp_path / "out").exists()


def tilted(scan):
    """The same patient on slices that lean by 18°, with air wherever the scan has no voxels."""
    ijk_to_ras, tilt, reach_mm = scan.ijk_to_ras.copy(), np.radians(18), 110
    ijk_to_ras[1:3, 1] = np.sign(ijk_to_ras[1, 1]) * np.cos(tilt), np.sin(tilt)
    ijk_to_ras[2, 3] -= reach_mm
    shape = np.add(scan.voxels.shape, [int(reach_mm / scan.spacing_mm[2]), 16, 0])
    grid = to_image(Volume(np.zeros(shape, np.int16), ijk_to_ras))
    return ct_slices(to_volume(sitk.Resample(to_image(scan), grid, defaultPixelValue=-1000)))


# The other odd series in Testing/io give the clean voxels exactly.
ODD_SERIES = {
    "missing": lambda scan: [dataset for k, dataset in enumerate(ct_slices(scan)) if k % 17 != 9],
    "uneven": lambda scan: [dataset for k, dataset in enumerate(ct_slices(scan)) if k < 50 or k % 2 == 0],
    "tilted": tilted,
}


@pytest.mark.parametrize("oddity", ODD_SERIES)
@pytest.mark.parametrize("name", ["btcv_0024", "acrinflt_001_abd_nc"])
def test_an_odd_series_of_a_real_scan_gives_the_clean_result(data, tmp_path, name, oddity):
    expected = segmented(data / f"aorta/imagesTs/{name}_0000.nii.gz")
    found = segment_aorta(write_dicom(tmp_path, ODD_SERIES[oddity](expected.scan.volume)))
    mask = sitk.Resample(found.mask, expected.mask, interpolator=sitk.sitkLabelLinear)
    both = sitk.GetArrayViewFromImage(mask), expected.labels.voxels
    overlap, externals = (dice(*(np.isin(labels, parts) for labels in both)) for parts in ((1, 2, 3), (4, 5)))
    error_mm = abs(measure_aorta(found).max_diameter_mm - measure_aorta(expected).max_diameter_mm)
    print(f"{name}, {oddity}: Dice {overlap:.4f}, external iliacs {externals:.3f}, diameter within {error_mm:.1f} mm")
    assert overlap >= 0.97
    assert error_mm <= 1


def test_a_film_of_10_000_pixels_a_side_is_outlined(shapeseg, tmp_path):
    film, truth_px = chest_phantom()
    scale = 10_000 / len(film.pixels)
    Image.fromarray(film.pixels).resize((10_000, 10_000), Image.Resampling.NEAREST).save(tmp_path / "film.tif")
    assert shapeseg("chest", tmp_path / "film.tif", "-o", tmp_path).status == 0
    assert np.linalg.norm(read_landmarks(tmp_path / "landmarks.csv") / scale - truth_px, axis=1).mean() < 10


def test_fifty_aortas_in_one_worker_do_not_grow_it(tmp_path):
    scan = aneurysm_phantom().scan.crop(np.s_[40:70, 40:-40, 80:-80])
    command, used_mb = [sys.executable, "-m", "shapeseg.worker", tmp_path], []
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        messages = (json.loads(line.partition(MARK)[2]) for line in worker.stdout if MARK in line)
        for _ in range(50):
            write_values(tmp_path / REQUEST, {"voxels": scan.voxels, "ijk_to_ras": scan.ijk_to_ras, "model": None})
            print("segment_aorta", file=worker.stdin, flush=True)
            assert next(message for message in messages if message.keys() & {"done", "error"}) == {"done": True}
            assert take_values(tmp_path / REPLY)["labels"].any()
            used_mb.append(psutil.Process(worker.pid).memory_info().rss / 1e6)
    early_mb, late_mb = np.median(used_mb[5:15]), np.median(used_mb[-10:])
    print(f"Worker: {early_mb:.0f} MB in runs 6 to 15, {late_mb:.0f} MB in the last ten")
    assert late_mb < 1.05 * early_mb


def test_the_last_commit_installs_from_git_and_runs_both_jobs_elsewhere(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path / "site", f"git+{ROOT.as_uri()}"], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([tmp_path / "site/bin/shapeseg", "demo", "-o", "demo"], cwd=tmp_path, env=environment, check=True)
    record = json.loads((tmp_path / "demo/aorta/measurements.json").read_bytes())
    assert record["max_diameter_mm"] == pytest.approx(55, abs=3)
    assert read_landmarks(tmp_path / "demo/chest/landmarks.csv").shape == (166, 2)
