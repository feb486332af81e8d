import sys
from pathlib import Path

import pytest
import slicer
import vtk
from PySide6 import QtGui, QtWidgets

from shapeseg.worker import JOBS, take_values, write_values
from slicer_harness import app
from slicer_harness.application import VIEW_SIZE
from slicer_harness.views import SliceView, ThreeDView, close_views

# Slicer logs this on loading any scene with an oblique slice view, which it then restores correctly.
HARMLESS = "invalid orientation preset name: Reformat"

app.start(Path(__file__).parents[2])


@pytest.fixture(scope="session", autouse=True)
def quit_at_the_end():
    yield
    app.emit("aboutToQuit()")


@pytest.fixture(autouse=True)
def strict_scene(monkeypatch):
    """A fresh scene. What Slicer would only log, a VTK error or an exception in a callback, fails the test."""
    log, earlier_log, raised = vtk.vtkStringOutputWindow(), vtk.vtkOutputWindow.GetInstance(), []
    vtk.vtkOutputWindow.SetInstance(log)
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, traceback: raised.append(error))
    yield
    app.qt.processEvents()
    app.close_scene()
    for module in app.modules.values():
        module.close_widget()
    vtk.vtkOutputWindow.SetInstance(earlier_log)
    if raised:
        raise raised[0]
    assert not [entry for entry in log.GetOutput().split("\n\n") if "ERROR" in entry and HARMLESS not in entry]
    assert app.paused_renders == 0


@pytest.fixture
def view():
    """Opens "Red", "Green", "Yellow" or "3D"."""
    yield lambda name: ThreeDView(VIEW_SIZE) if name == "3D" else SliceView(name, VIEW_SIZE)
    close_views()


@pytest.fixture
def user(monkeypatch):
    """Answers the dialogs: `path` for a file or folder, `agrees` for a question."""

    class User:
        def __init__(self):
            self.path, self.agrees, self.questions, self.opened, self.offered = "", True, [], [], []

        def choose(self, _window, _title, start="", *_filter):
            self.offered.append(start)
            return str(self.path)

        def ask(self, text, *title):
            self.questions.append(text)
            return self.agrees

    person = User()
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", person.ask)
    # PythonQt returns the bare name, where PySide adds the filter.
    for dialog in ("getSaveFileName", "getExistingDirectory"):
        monkeypatch.setattr(QtWidgets.QFileDialog, dialog, person.choose)
    monkeypatch.setattr(QtGui.QDesktopServices, "openUrl", lambda url: person.opened.append(url.toLocalFile()))
    return person


@pytest.fixture
def worker_in_this_process(monkeypatch, tmp_path):
    """The worker's jobs and its files without its process, for tests that patch what the engine sees."""

    def crossed(values):
        write_values(tmp_path / "values", values)
        return take_values(tmp_path / "values")

    def submit(_worker, job):
        job.on_done(crossed(JOBS[job.name](**crossed(job.arguments), progress=job.on_progress)))

    monkeypatch.setattr("shapeseg_slicer.worker_client.Worker.submit", submit)
