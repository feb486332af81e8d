import ast
from pathlib import Path

import pytest
import qt
from PySide6 import QtWidgets

from shapeseg_slicer.nodes import volume_node
from slicer_harness import app, widgets
from slicer_harness.scenes import open_panel, press

ROOT = Path(__file__).parents[2]
CONTROLS = (QtWidgets.QAbstractButton, QtWidgets.QSpinBox, widgets.qMRMLNodeComboBox, widgets.ctkPathLineEdit)


@pytest.mark.parametrize("name", ["AortaMA", "ChestShapeRegression"])
def test_each_module_has_help_and_every_control_a_tooltip(name):
    assert "research use" in app.modules[name].helpText
    panel = open_panel(name)
    children = [*panel.widget.native.findChildren(QtWidgets.QWidget)]
    in_table = panel.table.widget.native.findChildren(QtWidgets.QWidget)
    controls = [child for child in children if isinstance(child, CONTROLS) and child not in in_table]
    assert len(controls) > 8
    assert all(control.toolTip() for control in controls)


def test_translated_strings_are_plain_literals_that_lupdate_can_collect():
    folders = ("AortaMA", "ChestShapeRegression", "shapeseg_slicer")
    nodes = [
        node
        for name in folders
        for path in (ROOT / name).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    ]
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "_"]
    assert calls
    assert all(isinstance(call.args[0], ast.Constant) for call in calls)


def test_a_name_in_a_message_stays_text():
    panel = open_panel("AortaMA")
    app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "<img src=x>")
    panel.run.click()
    assert panel.error.text == "'<img src=x>' holds no image."
    assert panel.error.native.textFormat() == qt.Qt.PlainText


@pytest.mark.parametrize(
    "mistake",
    [
        lambda button: button.text(),
        lambda button: setattr(button, "enabeld", True),
        lambda button: button.connect("clicked(int)", print),
        lambda button: button.setText(text="keyword"),
    ],
)
def test_the_harness_refuses_what_pythonqt_would_not_do(mistake):
    with pytest.raises((AttributeError, TypeError)):
        mistake(qt.QPushButton())


@pytest.mark.parametrize("name", ["AortaMA", "ChestShapeRegression"])
def test_the_chosen_device_reaches_the_engine(name):
    panel = open_panel(name)
    volume_node(app.modules[name].instance.make_phantom(), "Phantom")
    panel.device.currentIndex = 1
    assert (panel.device.currentText, panel.logic.device) == ("CPU", "cpu")
    panel.logic.device = "cuda:99"
    press(panel, panel.run)
    assert "'cuda:99' is not available" in panel.error.text
