"""Times the chest fit beside nnU-Net's 2D network, and a drag step: `python Testing/benchmarks/chest.py [FILM]`."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from PIL import Image

import shapeseg
from shapeseg.chest.drag import drag
from shapeseg.chest.measurements import measure
from shapeseg.chest.phantom import chest_phantom


def seconds(action, repeats=7):
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def nnunet_seconds():
    """Its plan for 256² pixels, with random weights: two networks, each on four mirrored copies."""
    network = PlainConvUNet(
        1,
        7,
        [32, 64, 128, 256, 512, 512, 512],
        torch.nn.Conv2d,
        kernel_sizes=3,
        strides=[1, 2, 2, 2, 2, 2, 2],
        n_conv_per_stage=2,
        num_classes=4,
        n_conv_per_stage_decoder=2,
        conv_bias=True,
        norm_op=torch.nn.InstanceNorm2d,
        norm_op_kwargs={"affine": True},
        nonlin=torch.nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    ).eval()
    film = torch.randn(1, 1, 256, 256)
    with torch.inference_mode():
        return seconds(lambda: [network(film.flip(axes)) for axes in 2 * [(), (2,), (3,), (2, 3)]], 3)


def main(folder):
    small, large = Path(sys.argv[1]) if sys.argv[1:] else folder / "film.png", folder / "large.tif"
    pixels = chest_phantom()[0].pixels
    Image.fromarray(pixels).save(folder / "film.png")
    Image.fromarray(pixels.repeat(6, axis=0).repeat(6, axis=1)).save(large)
    result = shapeseg.fit_chest(small, device="cpu")
    target, pinned = result.landmarks[21] + 5, np.arange(166) % 30 == 0
    command = [Path(sys.executable).with_name("shapeseg"), "chest", small, "-o", folder / "out", "--device", "cpu"]

    peer = nnunet_seconds()
    print(f"{torch.get_num_threads()} CPU threads. nnU-Net, 2 networks × 4 mirrored passes at 256²: {peer:.2f} s")
    for name, action in {
        f"warm fit_chest, {small.name}": lambda: shapeseg.fit_chest(small, device="cpu"),
        "warm fit_chest, 3072² at 16 bits": lambda: shapeseg.fit_chest(large, device="cpu"),
        "refit with a pin": lambda: shapeseg.fit_chest(result.film, pins={21: target}, device="cpu"),
    }.items():
        took = seconds(action)
        print(f"{name}: {took * 1000:.0f} ms, {peer / took:.1f} times as fast")
    step = seconds(lambda: measure(drag(result.landmarks, 21, target, pinned, result.pose), result.pose), 200)
    print(f"drag step with its measurements: {step * 1000:.2f} ms (a frame at 60 Hz is 16.7)")
    cold = seconds(lambda: subprocess.run(command, check=True, capture_output=True), 2)
    print(f"cold command with all its files: {cold:.2f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
