"""slicer.app, slicer.mrmlScene and slicer.modules."""

import importlib.util
import os
import shlex
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from slicer_harness import hierarchy, scripted, widgets
from slicer_harness.pythonqt import QtClass, QtObject, qt_member

LOGICS = {
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Models": slicer.vtkSlicerModelsLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
    "Plots": slicer.vtkSlicerPlotsLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
}
SLICE_VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
VIEW_SIZE = 600
# Like the real one, it runs the interpreter as its child, which outlives it, and turns a kill into status 1.
# Like Slicer 5.10's on Windows, it garbles what is not ASCII in the arguments.
LAUNCHER = r"""#!/bin/sh
for argument do
    shift
    set -- "$@" "$(printf %s "$argument" | LC_ALL=C tr '\200-\377' '?')"
done
{python} "$@"
status=$?
[ $status -gt 128 ] && exit 1
exit $status
"""


def offer_module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    return module


class Application:
    def __init__(self):
        self.qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self.folder = tempfile.TemporaryDirectory(prefix="slicer é ")
        self.slots = {"startupCompleted()": [], "aboutToQuit()": []}
        self.samples, self.dicom_files = {}, {}
        self.paused_renders = 0
        self._build_scene()
        self._build_views()
        self._offer_python_api()
        self._offer_launcher()

    def start(self, root):
        self.add_modules(root)
        self.emit("startupCompleted()")

    def add_modules(self, root):
        """Load the modules of a checkout, or of an installed extension's qt-scripted-modules folder."""
        paths = [*root.glob("AortaMA/*.py"), *root.glob("ChestShapeRegression/*.py")] or root.glob("*.py")
        self.modules = {path.stem: scripted.LoadedModule(path) for path in paths}

    def emit(self, signature):
        for slot in self.slots[signature]:
            slot()

    def wait_until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            self.qt.processEvents()
            time.sleep(0.005)

    def close_scene(self):
        self.scene.Clear(0)
        self._reset_views()

    def _build_scene(self):
        self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.scene)
        self.logic.SetTemporaryPath(self.folder.name)
        colours = self.logic.GetColorLogic()
        colours.SetMRMLScene(self.scene)
        colours.AddDefaultColorNodes()
        self.logic.SetModuleLogic("Colors", colours)
        self.bundles = slicer.vtkMRMLRemoteIOLogic()
        self.bundles.SetMRMLScene(self.scene)
        self.bundles.GetCacheManager().SetRemoteCacheDirectory(tempfile.mkdtemp(dir=self.folder.name))
        self.bundles.AddDataIOToScene()
        hierarchy.follow(self.scene)
        slicer.modules = SimpleNamespace()
        for name, kind in LOGICS.items():
            logic = kind()
            if name == "Terminologies":
                carrier = Path(importlib.util.find_spec("trame_slicer").origin).parent
                logic.SetModuleShareDirectory(str(carrier / "resources" / "terminologies"))
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(self.scene)
            self.logic.SetModuleLogic(name, logic)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))

    def _build_views(self):
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)
        slices, three_d = vtk.vtkCollection(), vtk.vtkCollection()
        self.logic.SetSliceLogics(slices)
        self.logic.SetViewLogics(three_d)
        for name in [*SLICE_VIEWS, "1"]:
            logic = slicer.vtkMRMLSliceLogic() if name in SLICE_VIEWS else slicer.vtkMRMLViewLogic()
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(self.scene)
            (logic.AddSliceNode if name in SLICE_VIEWS else logic.AddViewNode)(name)
            (slices if name in SLICE_VIEWS else three_d).AddItem(logic)
        self.layouts = slicer.vtkMRMLLayoutLogic()
        self.layouts.SetMRMLScene(self.scene)
        self.layout = self.layouts.GetLayoutNode()
        self._reset_views()

    def _reset_views(self):
        self.layout.SetViewArrangement(self.layout.SlicerLayoutFourUpView)
        for name, orientation in SLICE_VIEWS.items():
            logic = self.logic.GetSliceLogicByLayoutName(name)
            logic.GetSliceNode().SetOrientation(orientation)
            logic.ResizeSliceNode(VIEW_SIZE, VIEW_SIZE)
        for node in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode"):
            node.SetMappedInLayout(True)

    def _offer_python_api(self):
        # slicer-core copies slicer.util's names to the top level; the application doesn't.
        for name, member in vars(slicer.util).items():
            if getattr(member, "__module__", None) == "slicer.util" and hasattr(slicer, name):
                delattr(slicer, name)
        offer_module("qt", __getattr__=qt_member)
        offer_module(
            "ctk",
            ctkCollapsibleButton=QtClass(widgets.ctkCollapsibleButton),
            ctkPathLineEdit=QtClass(widgets.ctkPathLineEdit),
        )
        slicer.qMRMLNodeComboBox = QtClass(widgets.qMRMLNodeComboBox)
        offer_module("slicer.i18n", tr=lambda text: text, translate=lambda context, text: text)
        bases = {name: kind for name, kind in vars(scripted).items() if name.startswith("ScriptedLoadableModule")}
        offer_module("slicer.ScriptedLoadableModule", **bases)
        offer_module("SampleData", SampleDataLogic=SimpleNamespace(registerCustomSampleDataSource=self._add_sample))
        slicer.qSlicerScriptedLoadableModule = scripted.LoadedModule
        slicer.qSlicerScriptedLoadableModuleWidget = scripted.ModuleFrame
        slicer.dicomDatabase = SimpleNamespace(fileForInstance=lambda uid: self.dicom_files.get(uid, ""))
        settings = QtCore.QSettings(str(Path(self.folder.name, "Slicer.ini")), QtCore.QSettings.IniFormat)
        slicer.app = SimpleNamespace(
            applicationName="Slicer",
            applicationLogic=lambda: self.logic,
            connect=lambda signature, slot: self.slots[signature].append(slot),
            defaultScenePath=self.folder.name,
            layoutManager=lambda: SimpleNamespace(mrmlSliceLogics=self.logic.GetSliceLogics),
            moduleManager=lambda: SimpleNamespace(module=self.modules.get),
            pauseRender=lambda: self._pause_render(1),
            processEvents=self.qt.processEvents,
            resumeRender=lambda: self._pause_render(-1),
            temporaryPath=self.folder.name,
            testingEnabled=lambda: True,
            topLevelWidgets=list,
            userSettings=lambda: QtObject(settings),
        )

    def _offer_launcher(self):
        launcher = Path(self.folder.name, "PythonSlicer")
        launcher.write_text(LAUNCHER.format(python=shlex.quote(sys.executable)))
        launcher.chmod(0o755)
        os.environ["PATH"] += os.pathsep + self.folder.name

    def _pause_render(self, change):
        self.paused_renders += change

    def _add_sample(self, *, category, sampleName, uris, fileNames, nodeNames, customDownloader, thumbnailFileName):
        # SampleDataSource iterates over these three, even with a custom downloader.
        assert all(isinstance(text, str) for text in (category, uris, fileNames, nodeNames))
        assert Path(thumbnailFileName).is_file()
        self.samples[sampleName] = lambda: customDownloader(SimpleNamespace(sampleName=sampleName))
