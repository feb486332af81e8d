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

    def onReload(self):
        slicer.util.reloadScriptedModule(self.moduleName)


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        slicer.app.processEvents()


class ModuleFrame(QtObject):
    """qSlicerScriptedLoadableModuleWidget."""

    def __init__(self, module):
        frame = QtWidgets.QWidget()
        frame.setLayout(QtWidgets.QVBoxLayout())
        frame.resize(460, 900)
        super().__init__(frame)
        vars(self)["module"] = module

    def self(self):
        return self.module.widget

    def reload(self):
        name = self.module.name + "Widget"
        self.module.widget = getattr(sys.modules[self.module.name], name)(self)
        setattr(slicer.modules, name, self.module.widget)
        self.module.widget.setup()


class LoadedModule:
    """qSlicerScriptedLoadableModule. The slots are its Qt properties, so that a misspelt one raises."""

    __slots__ = (
        *("acknowledgementText", "categories", "contributors", "dependencies", "helpText", "path", "title"),
        *("instance", "name", "widget"),
    )

    def __init__(self, path):
        self.path, self.name, self.widget = str(path), path.stem, None
        sys.path.append(str(path.parent))
        spec = importlib.util.spec_from_file_location(self.name, path)
        source = sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(source)
        self.instance = getattr(source, self.name)(self)
        if hasattr(self.instance, "setup"):
            self.instance.setup()
        setattr(slicer.modules, self.name.lower(), self)

    def widgetRepresentation(self):
        if self.widget is None:
            frame = ModuleFrame(self)
            frame.reload()
            frame.show()
        return self.widget.parent

    def close_widget(self):
        if self.widget:
            self.widget.cleanup()
            for selector in self.widget.parent.native.findChildren(qMRMLNodeComboBox):
                selector.blockSignals(True)
                selector.setMRMLScene(None)
            self.widget.parent.close()
            self.widget = None
            delattr(slicer.modules, self.name + "Widget")

    def run_self_test(self):
        getattr(sys.modules[self.name], self.name + "Test")().runTest()
