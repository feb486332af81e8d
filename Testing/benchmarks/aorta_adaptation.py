"""Fine-tunes the shipped aorta model on five scans of a made-up scanner, with the default settings.

`PYTHONPATH=Training python Testing/benchmarks/aorta_adaptation.py DATA SCRATCH`
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from shapeseg_training.cli import main

# The last is one that the shipped model never learnt, so it is the one held out.
FIVE = ("btcv_0005", "btcv_0027", "btcv_0031", "colon_0518_nc", "kits_00000_nc")


def shifted(hu):
    """A low dose through a bone kernel: ringing edges, and coarse noise in streaks from side to side."""
    rng = np.random.default_rng(0)
    streaks = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), (0, 0.8, 5))
    ringing = hu - ndimage.gaussian_filter(hu, (0, 2, 2))
    return hu + ringing + 45 * streaks / streaks.std() * (hu > -500)


def copy(data, split, names, folder):
    for kind in ("images", "labels"):
        (folder / f"{kind}{split}").mkdir(parents=True, exist_ok=True)
    for name in names:
        scan = sitk.ReadImage(data / f"images{split}" / f"{name}_0000.nii.gz", sitk.sitkFloat32)
        changed = sitk.GetImageFromArray(shifted(sitk.GetArrayFromImage(scan)).clip(-1024).astype(np.int16))
        changed.CopyInformation(scan)
        sitk.WriteImage(changed, folder / f"images{split}" / f"{name}_0000.nii")
        shutil.copyfile(data / f"labels{split}" / f"{name}.nii.gz", folder / f"labels{split}" / f"{name}.nii.gz")
    shutil.copyfile(data / "scans.csv", folder / "scans.csv")


if __name__ == "__main__":
    data, scratch = map(Path, sys.argv[1:])
    shifted_data, tuned = scratch / "shifted", f"--model={scratch / 'run' / 'model.safetensors'}"
    copy(data, "Tr", FIVE, shifted_data)
    copy(data, "Ts", [path.name.removesuffix(".nii.gz") for path in data.glob("labelsTs/*.nii.gz")], shifted_data)
    for command in (
        ["evaluate", "aorta", f"--data={shifted_data}"],
        ["aorta", "--from=shipped", f"--data={shifted_data}", f"--output={scratch / 'run'}"],
        ["evaluate", "aorta", f"--data={shifted_data}", tuned],
        ["evaluate", "aorta", f"--data={data}", tuned],
    ):
        print("\n==", *command, flush=True)
        if status := main(command):
            sys.exit(status)
