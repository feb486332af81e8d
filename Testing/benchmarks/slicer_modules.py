"""Times both modules from the click to the finished scene, and a drag step, on the phantoms.

    PYTHONPATH=Testing python Testing/benchmarks/slicer_modules.py

The scene, the worker and Qt are real. Drawing the views is left out, since it depends on the graphics card.
"""

import statistics
import time
from pathlib import Path

import numpy as np

from slicer_harness import app
from slicer_harness.application import VIEW_SIZE
from slicer_harness.scenes import open_panel, press, settle
from slicer_harness.views import SliceView


def seconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    app.qt.processEvents()
    return time.perf_counter() - started


def time_module(module, sample, view_name, role, step_ras):
    from shapeseg_slicer.nodes import points_of

    app.samples[sample]()
    panel, view = open_panel(module), SliceView(view_name, VIEW_SIZE)
    cold, *warm = [seconds(press, panel, panel.run) for _ in range(4)]
    assert not panel.error.text, panel.error.text
    start_ras = points_of(panel.logic.current.node(role))[0]
    view.grab(start_ras)
    steps = [seconds(view.move_mouse, start_ras + count * np.array(step_ras)) for count in range(1, 21)]
    release = seconds(view.release) + seconds(settle, panel)
    print(
        f"{module}: first click {cold:.2f} s, warm click {statistics.median(warm):.2f} s, "
        f"drag step {1000 * statistics.median(steps):.1f} ms, release {1000 * release:.0f} ms"
    )
    view.close()
    app.close_scene()
    app.emit("aboutToQuit()")


if __name__ == "__main__":
    app.start(Path(__file__).parents[2])
    time_module("AortaMA", "Aneurysm phantom", "Green", "renal", [0, 0, 0.7])
    time_module("ChestShapeRegression", "Chest phantom", "Red", "heart", [1, 0, 0])
