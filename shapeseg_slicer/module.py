"""What both modules register with Slicer. It is imported as Slicer starts, so it leaves the engine until needed."""

import sys
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

RECORD_CLASS = "vtkMRMLScriptedModuleNode"
MODULE_ATTRIBUTE = "ShapeSeg.Module"
MODULES = ("AortaMA", "ChestShapeRegression")
PACKAGES = ("shapeseg", "shapeseg_slicer", *(f"{name}Lib" for name in MODULES))


def records_of(module_name: str) -> list[Any]:
    records = slicer.util.getNodesByClass(RECORD_CLASS)
    return [record for record in records if record.GetAttribute(MODULE_ATTRIBUTE) == module_name]


class Module(ScriptedLoadableModule):
    def __init__(self, parent: Any, *, title: str, category: str, help_text: str, credit: str, sample: str) -> None:
        super().__init__(parent)
        parent.title = title
        parent.categories = [category]
        parent.dependencies = ["Markups", "Models", "Plots", "SampleData", "Segmentations", "Tables", "Volumes"]
        parent.contributors = ["The ShapeSeg contributors"]
        parent.helpText = help_text + _("<p>For research use; not a medical device. Nothing leaves this computer.</p>")
        parent.acknowledgementText = credit
        self.sample = sample

    @staticmethod
    def make_phantom() -> Any:
        """The module's sample, as a Volume."""
        raise NotImplementedError

    def setup(self) -> None:
        """Slicer calls this after loading the dependencies, at start-up or when the module is added later."""
        import SampleData

        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="ShapeSeg",
            sampleName=self.sample,
            nodeNames=self.sample,
            # The phantom is made by code, so there is nothing to download.
            uris="",
            fileNames="",
            customDownloader=self._show_phantom,
            thumbnailFileName=self.resourcePath(f"Icons/{self.moduleName}.svg"),
        )
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, self._wake)
        qt.QTimer.singleShot(0, self._wake)

    def _show_phantom(self, _source: object) -> None:
        from shapeseg_slicer.nodes import volume_node

        slicer.util.setSliceViewerLayers(background=volume_node(self.make_phantom(), self.sample), fit=True)

    def _wake(self, *_event: object) -> None:
        """A loaded result answers to drags and edits even if the user never opens the module."""
        if records_of(self.moduleName):
            self.parent.widgetRepresentation()


class ModuleWidget(ScriptedLoadableModuleWidget):
    def make_panel(self) -> Any:
        raise NotImplementedError

    def setup(self) -> None:
        super().setup()
        self.panel = self.make_panel()
        self.logic = self.panel.logic
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        self.logic.warm_up()

    def cleanup(self) -> None:
        self.logic.close()

    def onReload(self) -> None:
        """Slicer rereads only the module's own file. Both modules share the packages, so both start afresh."""
        from shapeseg_slicer.worker_client import shared_worker

        shared_worker().stop()
        for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
            del sys.modules[name]
        for name in MODULES:
            if name != self.moduleName and hasattr(slicer.modules, f"{name}Widget"):
                slicer.util.reloadScriptedModule(name)
        super().onReload()
