"""What both modules register with Slicer. It is imported as Slicer starts, so it leaves the engine until needed."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

RECORD_CLASS = "vtkMRMLScriptedModuleNode"
MODULE_ATTRIBUTE = "ShapeSeg.Module"


def records_of(module_name: str) -> list[Any]:
    records = slicer.util.getNodesByClass(RECORD_CLASS)
    return [record for record in records if record.GetAttribute(MODULE_ATTRIBUTE) == module_name]


class Module(ScriptedLoadableModule):
    def __init__(self, parent: Any, *, title: str, category: str, help_text: str, credit: str, sample: str) -> None:
        super().__init__(parent)
        parent.title = title
        parent.categories = [category]
        parent.dependencies = ["Markups", "Models", "Plots", "Segmentations", "Tables", "Volumes"]
        parent.contributors = ["The ShapeSeg contributors"]
        parent.helpText = help_text + _("<p>For research use; not a medical device. Nothing leaves this computer.</p>")
        parent.acknowledgementText = credit
        self.sample = sample
        slicer.app.connect("startupCompleted()", self._started)

    @staticmethod
    def make_phantom() -> Any:
        """The module's sample, as a Volume."""
        raise NotImplementedError

    def _started(self) -> None:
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
        self._wake()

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
