"""How exact measuring is: `PYTHONPATH=Testing python -m benchmarks.measuring_accuracy`."""

from pathlib import Path

import numpy as np

from analytic_aorta import errors, moved, random_case, tolerance
from real_shapes import aneurysm_diameters_mm, vmtk_distances_mm
from shapeseg.aorta.measure import measure
from shapeseg.aorta.trace import trace
from sick_shapes import branched, iliac_aneurysm, lopsided_at_the_end, saccular, side_by_side, touching, winding_iliac

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
# The settings were chosen on phantoms' seeds under 160 and from 300, and on sick shapes' seeds under 220.
SEEDS, SICK_SEEDS = range(200, 260), range(400, 420)


def print_phantoms():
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


def print_sick_shapes():
    print(f"{len(SICK_SEEDS)} of each kind {'':18} mean |error|  worst  over 2 mm  withheld")
    for make in (saccular, branched, touching, side_by_side, lopsided_at_the_end):
        cases = ((true_mm, measure(trace(mask))) for true_mm, mask in map(make, SICK_SEEDS))
        _print_errors(make.__name__, [(sheet["max_diameter_mm"].value, true_mm) for true_mm, sheet in cases])
    for make in (iliac_aneurysm, winding_iliac):
        cases = [(right.truth, measure(trace(mask)).values) for right, mask in map(make, SICK_SEEDS)]
        for name in ("max_diameter_mm", "length_mm"):
            _print_errors(
                f"{make.__name__} {name}", [(found[f"right_iliac_{name}"], true[name]) for true, found in cases]
            )


def _print_errors(name, pairs):
    sizes = np.abs([found - true for found, true in pairs if found is not None])
    print(f"{name:35} {sizes.mean():12.2f} {sizes.max():6.2f} {np.sum(sizes > 2):10d} {len(pairs) - len(sizes):9d}")


def print_real_shapes():
    print("Real aneurysm: ours {:.1f} mm, its authors' contours {:.1f} mm".format(*aneurysm_diameters_mm(DATA)))
    for spacing_mm in (0.5, 0.7, 1.0):
        there, back = (distances.mean() for distances in vmtk_distances_mm(DATA, spacing_mm))
        print(f"Centerline at {spacing_mm} mm voxels: {there:.2f} mm to VMTK's, {back:.2f} mm from it")


if __name__ == "__main__":
    print_phantoms()
    print_sick_shapes()
    if DATA.is_dir():
        print_real_shapes()
