"""How exact and how fast measuring is: python Testing/benchmarks/aorta_measurements.py [accuracy] [speed]"""

import sys
import timeit
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "Testing"))

from analytic_aorta import errors, moved, random_case, tolerance  # noqa: E402
from real_shapes import aneurysm_diameters_mm, vmtk_distances_mm  # noqa: E402
from shapeseg.aorta.measure import measure  # noqa: E402
from shapeseg.aorta.phantom import aneurysm_phantom  # noqa: E402
from shapeseg.aorta.sheet import Landmarks  # noqa: E402
from shapeseg.aorta.surface import surface  # noqa: E402
from shapeseg.aorta.trace import trace  # noqa: E402
from shapeseg.report.aorta import aorta_report  # noqa: E402
from shapeseg.volume import Volume  # noqa: E402

# The settings were chosen on seeds under 160 and from 300.
SEEDS = range(200, 260)


def accuracy():
    still, turned = [], []
    for seed in SEEDS:
        aorta, spacing_mm = random_case(seed)
        mask = aorta.mask(spacing_mm)
        still.append(errors(aorta, mask))
        turned.append(errors(aorta, *moved(mask, np.random.default_rng(seed))))
    print(f"{len(SEEDS)} analytic phantoms {'':14} mean |error|  worst  over limit  worst change by a rigid motion")
    for key in still[0]:
        first, second = (np.array([case[key] for case in cases]) for cases in (still, turned))
        over = np.sum(np.abs([first, second]).max(axis=0) > tolerance(key))
        sizes = np.abs(first)
        print(f"{key:35} {sizes.mean():12.2f} {sizes.max():6.2f} {over:11d} {np.abs(second - first).max():8.2f}")

    data = ROOT.parent / "shared" / "data"
    if data.is_dir():
        print("Real aneurysm: ours {:.1f} mm, its authors' contours {:.1f} mm".format(*aneurysm_diameters_mm(data)))
        for spacing_mm in (0.5, 0.7, 1.0):
            there, back = (distances.mean() for distances in vmtk_distances_mm(data, spacing_mm))
            print(f"Centerline at {spacing_mm} mm voxels: {there:.2f} mm to VMTK's, {back:.2f} mm from it")


def regridded(volume, slices):
    """The same patient on 512 × 512 × `slices` voxels."""
    size = np.array([slices, 512, 512])
    step = np.array(volume.voxels.shape) / size
    voxels = volume.voxels
    for axis in (2, 1, 0):
        voxels = voxels.take((np.arange(size[axis]) * step[axis]).astype(int), axis)
    return Volume(voxels, volume.ijk_to_ras @ np.diag([*step[::-1], 1]))


def speed():
    from shapeseg.aorta.segment import segment

    phantom = aneurysm_phantom()
    landmarks = Landmarks(phantom.renal_ras)

    def seconds(step, *arguments, **options):
        return min(timeit.repeat(lambda: step(*arguments, **options), number=1, repeat=3))

    print(
        f"{'Seconds, best of three':24}"
        + "".join(f"{s:>9}" for s in ("segment", "measure", "drag", "surface", "report"))
    )
    for slices in (None, 200, 600, 2000):
        scan, labels = (regridded(volume, slices) if slices else volume for volume in (phantom.scan, phantom.labels))
        sheet = measure(trace(labels, scan), landmarks)
        times = (
            seconds(segment, scan),
            seconds(lambda *volumes: measure(trace(*volumes), landmarks), labels, scan),
            seconds(measure, sheet.vessels, landmarks),
            seconds(surface, labels),
            seconds(aorta_report, sheet, scan, name=""),
        )
        print(f"{' × '.join(map(str, scan.voxels.shape[::-1])):24}" + "".join(f"{time:9.3f}" for time in times))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("accuracy", "speed"):
        {"accuracy": accuracy, "speed": speed}[part]()
