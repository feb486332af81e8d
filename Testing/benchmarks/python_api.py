"""Each feature from Python. Imports are late, so that a feature's first call pays for those that it needs."""

import resource
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import shapeseg
from benchmarks.timing import PEAK, cold_and_warm, peak_gb

DRAG_STEPS, TRAINING_STEPS = 30, 6


class _Timings(dict):
    def time(self, feature, action, repeats=3):
        """Returns the action's result."""

        def keep():
            self.result = None
            self.result = action()

        self[feature] = cold_and_warm(keep, repeats)
        return self.result

    def finish(self, write):
        with TemporaryDirectory() as folder:
            self.time("Write every file", lambda: write(Path(folder)))
        return self | {PEAK: peak_gb(resource.getrusage(resource.RUSAGE_SELF))}


def aorta(path):
    def read():
        from shapeseg.io.scan import read_scan

        return read_scan(path).volume

    def report():
        from shapeseg.report.aorta import aorta_report

        return aorta_report(sheet, scan, name="")

    timings = _Timings()
    scan = timings.time("Read", read, repeats=1)
    result = timings.time("Segment", lambda: shapeseg.segment_aorta(scan))
    sheet = timings.time("Measure", lambda: shapeseg.measure_aorta(result).sheet)

    from shapeseg.aorta.measure import measure
    from shapeseg.jobs.aorta import write_aorta

    timings.time("Drag step", lambda: measure(sheet.vessels, sheet.landmarks), DRAG_STEPS)
    timings.time("Report", report)
    return timings.finish(lambda folder: write_aorta(folder, result, sheet, name=""))


def chest(path):
    def report():
        from shapeseg.report.chest import chest_report

        return chest_report(result, name="")

    timings = _Timings()
    result = timings.time("Read and fit", lambda: shapeseg.fit_chest(path), repeats=7)

    import numpy as np

    from shapeseg.chest.drag import drag
    from shapeseg.chest.measurements import measure
    from shapeseg.jobs.chest import write_chest

    points, pose, corner = result.landmarks, result.pose, 21
    target, pinned = points[corner] + 5, np.arange(len(points)) % 30 == 0
    timings.time("Drag step", lambda: measure(drag(points, corner, target, pinned, pose), pose), DRAG_STEPS)
    timings.time("Refit on release", lambda: shapeseg.fit_chest(result.film, pins={corner: target}))
    timings.time("Report", report)
    return timings.finish(lambda folder: write_chest(result, folder))


def training(task, folder):
    """Seconds until the first step ends, seconds of a later one, and peak gigabytes."""
    ends = [time.perf_counter()]

    from torch.optim.optimizer import register_optimizer_step_post_hook

    from shapeseg.model_file import shipped_model
    from shapeseg_training.cli import main

    register_optimizer_step_post_hook(lambda *_: ends.append(time.perf_counter()))
    # A new chest network would download ImageNet's weights.
    start = [f"--from={shipped_model(task)}"] * (task == "chest")
    schedule = [f"--steps={TRAINING_STEPS}", "--validations=1"]
    assert main([task, f"--data={folder}/{task}", f"--output={folder}/{task}-run", *schedule, *start]) == 0
    first_s, *later_s = (end - begin for begin, end in pairwise(ends))
    return first_s, median(later_s), peak_gb(resource.getrusage(resource.RUSAGE_SELF))
