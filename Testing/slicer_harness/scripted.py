"""How Slicer loads a scripted module, and the base classes that it gives it."""

import importlib.util
import sys
import unittest
from pathlib import Path

import slicer
from PySide6 import QtWidgets

from slicer_harness.pythonqt import QtObject
from slicer_harness.widgets import qMRMLNodeComboBox


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__

    def resourcePath(self, filename):
        return str(Path(self.parent.path).parent / "Resources" / filename)


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def setup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        slicer.app.processEvents()


class ModuleFrame:
    """qSlicerScriptedLoadableModuleWidget."""

    def __init__(self, widget):
        self.self = lambda: widget


class LoadedModule:
    """qSlicerScriptedLoadableModule. The slots are its Qt properties, so that a misspelt one raises."""

    __slots__ = (
        *("acknowledgementText", "categories", "contributors", "dependencies", "helpText", "path", "title"),
        *("instance", "name", "source", "widget"),
    )

    def __init__(self, path):
        self.path, self.name, self.widget = str(path), path.stem, None
        sys.path.append(str(path.parent))
        spec = importlib.util.spec_from_file_location(self.name, path)
        self.source = sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.source)
        self.instance = getattr(self.source, self.name)(self)
        setattr(slicer.modules, self.name.lower(), self)

    def widgetRepresentation(self):
        if self.widget is None:
            frame = QtWidgets.QWidget()
            frame.setLayout(QtWidgets.QVBoxLayout())
            frame.resize(460, 900)
            self.widget = getattr(self.source, self.name + "Widget")(QtObject(frame))
            self.widget.setup()
            frame.show()
        return ModuleFrame(self.widget)

    def close_widget(self):
        if self.widget:
            self.widget.cleanup()
            for selector in self.widget.parent.native.findChildren(qMRMLNodeComboBox):
                selector.blockSignals(True)
                selector.setMRMLScene(None)
            self.widget.parent.close()
            self.widget = None

    def run_self_test(self):
        getattr(self.source, self.name + "Test")().runTest()
