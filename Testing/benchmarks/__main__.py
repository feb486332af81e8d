"""Times every feature through each interface on the CPU, and prints the tables of docs/benchmarks.md."""

import argparse
import json
import os
import platform
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import PEAK, call, duration, print_table, python

COHORT = {"aorta": 3, "chest": 8}
LONG_SCANS = ((".nii", 200), (".nii", 2000), ("DICOM", 600))
WHOLE_JOB = "Whole job"


def aorta(folder, options):
    figures = _features("aorta", folder, options.scan)
    peer = call("peers", "aorta", folder / "small/aorta.seg.nrrd")
    rows = [
        [size, duration(peer), f"{peer / found['Python']['Segment'][1]:.0f}", f"{_cold_command(found) / peer:.0%}"]
        for size, found in figures.items()
    ]
    heads = ["Voxels", "Its passes", "Warm `segment_aorta`, times as fast", "Cold command, share of its time"]
    print_table("Aorta beside TotalSegmentator", heads, rows)


def chest(folder, options):
    figures = _features("chest", folder, options.film)
    peer = call("peers", "chest")
    rows = [
        [size, duration(peer), f"{peer / found['Python']['Read and fit'][1]:.0f}"] for size, found in figures.items()
    ]
    print_table("Chest beside nnU-Net", ["Pixels", "Its passes", "Warm `fit_chest`, times as fast"], rows)


def long_scans(folder, options):
    rows = []
    for form, slices in LONG_SCANS:
        with TemporaryDirectory(dir=folder) as scratch:
            run = _shapeseg("aorta", call("inputs", "long_scan", scratch, options.scan, form, slices), "-o", scratch)
            diameter_mm = json.loads(Path(scratch, "measurements.json").read_bytes())["max_diameter_mm"]
        rows.append(
            [f"512 × 512 × {slices}", form, duration(run.seconds), f"{run.peak_gb:.2f} GB", f"{diameter_mm} mm"]
        )
    print_table("Long scans", ["Voxels", "Format", "Cold command", PEAK, "Maximum diameter"], rows)


def training(folder, options):
    call("inputs", "training_data", folder)
    rows = []
    for task in ("aorta", "chest"):
        cold_s, warm_s, used_gb = call("python_api", "training", task, folder)
        rows.append([f"`train.py {task}`", duration(cold_s), duration(warm_s), f"{used_gb:.2f} GB"])
    print_table("Training", ["Command", "Until the first step ends", "A later step", PEAK], rows)


def _features(job, folder, source):
    """Prints the job's table, and returns its figures by size, interface and feature."""
    figures = {
        size: {
            "Python": call("python_api", job, path),
            "Command": _command(job, Path(path)),
            "Module": call("slicer_modules", job, path),
        }
        for size, path in call("inputs", job, folder, source).items()
    }
    small, large = figures.values()
    rows = [
        [interface, feature, *_cells(small[interface][feature]), *_cells(large[interface][feature])]
        for interface, features in small.items()
        for feature in features
    ]
    heads = ["Interface", "Feature", *(f"{size}, {state}" for size in figures for state in ("cold", "warm"))]
    print_table(f"{job.title()}, from {f'`{Path(source).name}`' if source else 'the phantom'}", heads, rows)
    return figures


def _command(job, path):
    """Its results stay beside the input, in a folder of the same name."""
    name, _, suffix = path.name.partition(".")
    results = path.with_name(name)
    single = _shapeseg(job, path, "-o", results)
    figures = {WHOLE_JOB: (single.seconds, None), PEAK: single.peak_gb}
    if job == "aorta":
        record = json.loads((results / "measurements.json").read_bytes())
        renal = ",".join(str(record[f"renal_{axis}_mm"]) for axis in "ras")
        given = ["--mask", results / "aorta.seg.nrrd", *["--renal", renal] * ("None" not in renal)]
        figures["Measure a given mask"] = _shapeseg(job, path, *given, "-o", results).seconds, None

    copies = [shutil.copy(path, path.with_name(f"{number}.{suffix}")) for number in range(COHORT[job])]
    cohort = _shapeseg(job, *copies, "-o", f"{results}-cohort")
    first_s, *_, last_s = (at_s for at_s, line in cohort.lines if line.startswith("["))
    figures["Cohort, for each input"] = first_s, (last_s - first_s) / (len(copies) - 1)
    return figures | {f"{PEAK} in a cohort": cohort.peak_gb}


def _shapeseg(*words):
    return python("-m", "shapeseg", *words)


def _cold_command(figures):
    return figures["Command"][WHOLE_JOB][0]


def _cells(figure):
    return [f"{figure:.2f} GB", ""] if isinstance(figure, float) else map(duration, figure)


def _hardware():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    name = names[0].partition(":")[2].strip() if names else platform.machine()
    return f"{name}, {python('-c', 'import torch; print(torch.get_num_threads())').lines[0][1].strip()} threads"


def main():
    parts = {part.__name__: part for part in (aorta, chest, long_scans, training)}
    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--scan", default="", metavar="PATH", help="a CT, in place of the phantom")
    parser.add_argument("--film", default="", metavar="FILE", help="a chest radiograph, in place of the phantom")
    options = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    software = f"Python {platform.python_version()}, torch {version('torch')}"
    print(f"{_hardware()}; {software}. `shapeseg --help` takes {duration(_shapeseg('--help').seconds)}.", flush=True)
    for name in options.only:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


main()
