import sys
from pathlib import Path

import pytest
import slicer
import vtk
from PySide6 import QtGui, QtWidgets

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
            self.path, self.agrees, self.questions, self.opened = "", True, [], []

        def ask(self, text, *title):
            self.questions.append(text)
            return self.agrees

    person = User()
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", person.ask)
    # PythonQt returns the bare name, where PySide adds the filter.
    for dialog in ("getSaveFileName", "getExistingDirectory"):
        monkeypatch.setattr(QtWidgets.QFileDialog, dialog, lambda *_: str(person.path))
    monkeypatch.setattr(QtGui.QDesktopServices, "openUrl", lambda url: person.opened.append(url.toLocalFile()))
    return person
