"""Each feature in its module, on a real scene, worker and Qt. Drawing depends on the graphics card, and is left out."""

import itertools
import resource
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.python_api import DRAG_STEPS
from benchmarks.timing import PEAK, cold_and_warm, peak_gb, seconds
from shapeseg.io.itk import ijk_to_ras_of
from shapeseg.volume import Volume
from slicer_harness import app
from slicer_harness.application import VIEW_SIZE
from slicer_harness.scenes import open_panel, press, settle
from slicer_harness.views import SliceView


def aorta(path):
    figures = _time_module("AortaMA", path, "Green", "renal", [0, 0, 0.7])
    del figures["Refit on release"]
    return figures


def chest(path):
    return _time_module("ChestShapeRegression", path, "Red", "heart", [1, 0, 0])


def _time_module(module, path, view_name, role, step_ras):
    app.start(Path(__file__).parents[2])
    from shapeseg_slicer.nodes import points_of, volume_node

    # slicer-core reads no PNG or TIFF.
    image = sitk.ReadImage(path)
    image = image if image.GetDimension() == 3 else sitk.JoinSeries(image)
    volume = volume_node(Volume(sitk.GetArrayViewFromImage(image), ijk_to_ras_of(image)), "input")
    del image
    panel, view = open_panel(module), SliceView(view_name, VIEW_SIZE)
    panel.input.setCurrentNode(volume)
    figures = {"Click": cold_and_warm(lambda: press(panel, panel.run), repeats=2)}
    assert not panel.error.text, panel.error.text
    figures["Report"] = cold_and_warm(panel.logic.current.report, repeats=1)

    handle = panel.logic.current.node(role)
    start_ras, steps = points_of(handle)[0], itertools.count(1)

    def step():
        view.move_mouse(start_ras + next(steps) * np.array(step_ras))
        app.qt.processEvents()

    view.grab(start_ras)
    figures["Drag step"] = cold_and_warm(step, DRAG_STEPS)
    assert not np.allclose(points_of(handle)[0], start_ras), "the drag moved nothing"
    figures["Refit on release"] = None, seconds(view.release) + seconds(lambda: settle(panel))
    view.close()
    app.close_scene()
    app.emit("aboutToQuit()")
    scene, worker = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return figures | {PEAK: peak_gb(scene) + peak_gb(worker)}
