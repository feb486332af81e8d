"""The cold `shapeseg aorta` on large scans in each format, and on a cohort: time, peak memory and the diameter.

    python Testing/benchmarks/large_scans.py [FORMAT:SLICES ...]

The scans are the demo's phantom at 512 × 512, with fresh noise so that they compress no better than real ones.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from aorta_segmentation import PEAK_MEMORY

from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.io.itk import to_image, to_volume
from shapeseg.volume import Volume

sys.path.append(str(Path(__file__).parents[1]))
from ct_files import ct_slices, save, write_dicom

CASES = ("nii:200", "nii:2000", "nii.gz:600", "float.nii:600", "nrrd:600", "dicom:600")
COHORT = 5


def enlarged(scan, slices):
    image, size = to_image(scan), (512, 512, slices)
    spacing_mm = np.multiply(image.GetSize(), image.GetSpacing()) / size
    geometry = {"outputOrigin": image.GetOrigin(), "outputDirection": image.GetDirection()}
    large = to_volume(
        sitk.Resample(image, size, outputSpacing=spacing_mm, useNearestNeighborExtrapolator=True, **geometry)
    )
    return Volume(large.voxels + np.random.default_rng(0).normal(0, 10, size[:2]).astype(np.int16), large.ijk_to_ras)


def stored(scan, form, folder):
    if form == "dicom":
        return write_dicom(folder / "dicom", ct_slices(scan))
    if form.startswith("float"):
        scan = Volume(scan.voxels + np.float32(0.25), scan.ijk_to_ras)
    return save(scan, folder / f"scan.{form}", compress=form in ("nii.gz", "nrrd"))


def print_run(name, inputs, out):
    start = time.perf_counter()
    command = [sys.executable, "-c", PEAK_MEMORY, "aorta", *inputs, "-o", out, "--device", "cpu"]
    peak_gb = int(subprocess.check_output(command).split()[-1]) * 1024 / 1e9
    seconds = time.perf_counter() - start
    diameter_mm = json.loads(next(out.rglob("measurements.json")).read_text())["max_diameter_mm"]
    print(f"| {name} | {seconds:.1f} | {peak_gb:.2f} | {diameter_mm} |", flush=True)


if __name__ == "__main__":
    phantom = aneurysm_phantom().scan
    print("| Input | Cold command s | Peak GB | Maximum diameter mm |")
    for form, slices in (case.split(":") for case in sys.argv[1:] or CASES):
        with tempfile.TemporaryDirectory() as name:
            source = stored(enlarged(phantom, int(slices)), form, Path(name))
            print_run(f"{form}, 512×512×{slices}", [source], Path(name, "out"))
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as name:
            scans = [save(phantom, Path(name, f"{number}.nii.gz")) for number in range(COHORT)]
            print_run(f"a cohort of {COHORT} phantoms", scans, Path(name, "out"))
