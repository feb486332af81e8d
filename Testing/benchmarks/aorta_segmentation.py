"""Warm `shapeseg.segment_aorta` beside the network passes of `TotalSegmentator --roi_subset aorta`, in one run.

    python Testing/benchmarks/aorta_segmentation.py [SCAN ...]

The peer is rebuilt from its published shapes with random weights, which cost the same time as trained ones. Only its
forward passes are timed: not its start-up, resampling or writing. Without a scan, the demo's phantom is used.
"""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet

import shapeseg
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.io.itk import to_image

TILE_STEP, CROP_MARGIN_MM = 0.8, 20
# Voxel size, tile side, features per stage and classes: the model that finds the aorta, then the one that draws it.
PEER_PASSES = ((6.0, 64, (32, 64, 128, 256, 320), 118), (1.5, 128, (32, 64, 128, 256, 320, 320), 19))
LARGE_SIZE = (512, 512, 600)
REPEATS = 5
PEAK_MEMORY = (
    "import re, sys; from pathlib import Path; from shapeseg.cli import main; status = main(sys.argv[1:]);"
    "print(re.search(r'VmHWM:\\s*(\\d+)', Path('/proc/self/status').read_text())[1]); sys.exit(status)"
)


def peer_network(features, classes):
    stages = len(features)
    return PlainConvUNet(
        1, stages, features, torch.nn.Conv3d, 3, [1] + [2] * (stages - 1), 2, classes, 2, conv_bias=True,
        norm_op=torch.nn.InstanceNorm3d, norm_op_kwargs={"affine": True},
        nonlin=torch.nn.LeakyReLU, nonlin_kwargs={"inplace": True},
    ).eval()  # fmt: skip


def peer_seconds(scan, mask):
    scan_mm = np.multiply(scan.GetSize(), scan.GetSpacing())
    aorta_ijk = np.argwhere(sitk.GetArrayViewFromImage(mask) == 1)[:, ::-1]
    crop_mm = np.minimum(scan_mm, (np.ptp(aorta_ijk, axis=0) + 1) * scan.GetSpacing() + 2 * CROP_MARGIN_MM)
    seconds = 0.0
    for extent_mm, (voxel_mm, side, features, classes) in zip((scan_mm, crop_mm), PEER_PASSES, strict=True):
        tiles = math.prod(math.ceil(max(0, n - side) / (side * TILE_STEP)) + 1 for n in np.round(extent_mm / voxel_mm))
        network, tile = peer_network(features, classes), torch.randn(1, 1, side, side, side)
        with torch.inference_mode():
            network(tile)
            seconds += sum(timed(network, tile) for _ in range(tiles))
    return seconds


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def cold_command(scan):
    """Seconds and peak gigabytes of the whole command, report included. The memory figure needs Linux."""
    with tempfile.TemporaryDirectory() as folder:
        sitk.WriteImage(scan, path := str(Path(folder) / "scan.nrrd"))
        start = time.perf_counter()
        command = [sys.executable, "-c", PEAK_MEMORY, "aorta", path, "-o", f"{folder}/out", "--device", "cpu"]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return time.perf_counter() - start, int(output.split()[-1]) * 1024 / 1e9


def enlarged(scan):
    spacing_mm = np.multiply(scan.GetSize(), scan.GetSpacing()) / LARGE_SIZE
    geometry = {"outputOrigin": scan.GetOrigin(), "outputDirection": scan.GetDirection()}
    return sitk.Resample(scan, LARGE_SIZE, outputSpacing=spacing_mm, useNearestNeighborExtrapolator=True, **geometry)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", nargs="*", type=Path)
    scans = {path.name: sitk.ReadImage(path) for path in parser.parse_args().scans}
    scans = scans or {"phantom": to_image(aneurysm_phantom().scan)}
    scans["the first, resampled"] = enlarged(next(iter(scans.values())))
    print(f"{torch.get_num_threads()} CPU threads")
    print("| Scan | Voxels | Peer's passes s | Warm segment s | Times faster | Measure s | Cold command s | Peak GB |")
    for name, scan in scans.items():
        result = shapeseg.segment_aorta(scan, device="cpu")
        ours = statistics.median(timed(shapeseg.segment_aorta, scan, device="cpu") for _ in range(REPEATS))
        measuring = statistics.median(timed(shapeseg.measure_aorta, result) for _ in range(REPEATS))
        peer, (cold, peak_gb) = peer_seconds(scan, result.mask), cold_command(scan)
        size = "×".join(map(str, scan.GetSize()))
        figures = f"{peer:.1f} | {ours:.2f} | {peer / ours:.1f} | {measuring:.2f} | {cold:.1f} | {peak_gb:.2f}"
        print(f"| {name} | {size} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
