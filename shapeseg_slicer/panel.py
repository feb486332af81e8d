"""The frame of both panels: one selector and one button, then progress, and a result once there is one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from shapeseg.io.folder import MEASUREMENTS, staged
from shapeseg_slicer import controls
from shapeseg_slicer.controls import Widget
from shapeseg_slicer.logic import Logic
from shapeseg_slicer.nodes import Node, source_files
from shapeseg_slicer.table import LinesTable
from shapeseg_slicer.views import background_volume

AnyLogic = TypeVar("AnyLogic", bound=Logic)
STATUS_MS = 8000
DEVICES = (None, "cpu", "cuda")
AFTER_THE_SELECTORS = -1.0
"""An observer's priority."""


class Panel(Generic[AnyLogic]):
    """It keeps no state of its own: `refresh` shows the logic's."""

    def __init__(self, logic: AnyLogic, *, caption: str, selector: Widget, action: str, tooltip: str) -> None:
        self.logic, self.input = logic, selector
        self.widget = qt.QWidget()
        self.run = self.button(action, tooltip, lambda: logic.start(self.input.currentNode()))
        self.run.minimumHeight = 36
        self.bar = qt.QProgressBar()
        self.cancel = self.button(_("Cancel"), _("Stop, and add nothing to the scene."), logic.cancel)
        self.progress = controls.side_by_side(self.bar, self.cancel)
        self.error = controls.label(controls.ERROR)
        self.model = ctk.ctkPathLineEdit()
        self.model.filters = ctk.ctkPathLineEdit.Files
        self.model.nameFilters = [_("ShapeSeg models") + " (*.safetensors)"]
        self.model.showHistoryButton = False
        self.model.toolTip = _("A model that you trained. Leave it empty for the shipped one.")
        self.model.connect("currentPathChanged(QString)", self._model_chosen)
        self.device = qt.QComboBox()
        self.device.addItems([_("Automatic"), _("CPU"), _("NVIDIA graphics card")])
        self.device.toolTip = _("Automatic takes an NVIDIA graphics card if there is one, and the CPU if that fails.")
        self.device.connect("currentIndexChanged(int)", self._device_chosen)

        self.result = qt.QGroupBox()
        self.warnings = controls.label(controls.CAUTION)
        self.table = LinesTable()
        self.save_report = self.button(
            _("Save report…"), _("Write a page that can be printed, and open it."), self._save_report
        )
        self.save_files = self.button(
            _("Save result files…"), _("Write the command line's files into a folder."), self._save_files
        )
        self.export = self.button(
            _("Add to training data…"),
            _("Write the image and these outlines, without the patient's details, into a folder to train on."),
            self._export,
        )
        self.advanced = controls.section(_("Advanced"), [(_("Model file:"), self.model), (_("Device:"), self.device)])
        self._caption, self._training_folder = caption, ""
        self.loading = False

    def lay_out(
        self, *, above_table: Sequence[Widget], below_table: Sequence[Widget], sections: Sequence[Widget]
    ) -> None:
        result = qt.QVBoxLayout(self.result)
        saving = controls.side_by_side(self.save_report, self.save_files)
        for widget in (self.warnings, *above_table, self.table.widget, *below_table, saving, self.export):
            result.addWidget(widget)
        layout, form = qt.QVBoxLayout(self.widget), qt.QFormLayout()
        layout.setContentsMargins(0, 0, 0, 0)
        form.addRow(self._caption, self.input)
        layout.addLayout(form)
        for widget in (self.run, self.progress, self.error):
            layout.addWidget(widget)
        layout.addWidget(self.result, 1)
        for widget in (*sections, self.advanced):
            layout.addWidget(widget)
        layout.addStretch(0)
        self.logic.on_change = self.refresh
        self.input.connect("currentNodeChanged(vtkMRMLNode*)", self._input_chosen)
        scene = slicer.mrmlScene
        self.logic.addObserver(scene, scene.StartImportEvent, self._loading_began)
        self.logic.addObserver(scene, scene.EndImportEvent, self.scene_loaded, priority=AFTER_THE_SELECTORS)
        self.scene_loaded()

    def scene_loaded(self, *_event: object) -> None:
        """Each selector has just built its list anew, and fallen back to the first entry."""
        self.loading, in_view = False, background_volume()
        if not self.logic.current and in_view and in_view.GetClassName() in self.input.nodeTypes:
            self.input.setCurrentNode(in_view)
        self.refresh()

    def button(self, text: str, tooltip: str, action: Callable[[], object]) -> Widget:
        def act() -> None:
            # Dialogs and installing packages keep Qt's events running, and a second click must not come in between.
            self.widget.enabled = False
            try:
                with self.logic.reporting():
                    action()
            finally:
                self.widget.enabled = True

        return controls.button(text, tooltip, act)

    def refresh(self) -> None:
        logic, result = self.logic, self.logic.current
        if result and result.node("volume"):
            self.input.setCurrentNode(result.node("volume"))
        self.run.enabled = self.input.currentNode() is not None and not logic.job
        self.input.enabled = not logic.job
        self.progress.visible = bool(logic.job)
        self.bar.value, self.bar.format = round(100 * logic.progress[0]), logic.progress[1]
        controls.say(self.error, logic.error)
        self.result.visible = result is not None
        if result:
            self.result.title = result.title.replace("&", "&&")
            controls.say(self.warnings, "\n".join(result.warnings))
            self.table.show(result.lines)
            for widget in (self.table.widget, self.save_report, self.save_files, self.export):
                widget.enabled = not result.stale

    def _loading_began(self, *_event: object) -> None:
        self.loading = True

    def _input_chosen(self, volume: Node | None) -> None:
        if self.loading:
            return
        # One patient's numbers must never stand under another's name.
        current = self.logic.current
        if slicer.mrmlScene.IsBatchProcessing() or (current and volume and current.node("volume") is volume):
            self.refresh()
        else:
            with self.logic.reporting():
                self.logic.select(self.logic.latest("volume", volume))

    def _device_chosen(self, index: int) -> None:
        self.logic.device = DEVICES[index]

    def _model_chosen(self, path: str) -> None:
        self.logic.model = Path(path.strip()) if path.strip() else None
        # The section is folded most of the time.
        self.advanced.text = _("Advanced (your own model is in use)") if self.logic.model else _("Advanced")

    def _beside_the_image(self) -> Path:
        files = source_files(self.logic.require_result().anchor())
        return files[0].parent if files else Path(slicer.app.defaultScenePath)

    def _save_report(self) -> None:
        offered = str(self._beside_the_image() / "report.html")
        if name := qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), _("Save report"), offered, "HTML (*.html)"):
            path = Path(name)
            with slicer.util.WaitCursor(), staged(path.parent) as scratch:
                (scratch / path.name).write_text(self.logic.require_result().report(), encoding="utf-8")
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(name))

    def _save_files(self) -> None:
        offered = str(self._beside_the_image())
        name = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), _("Save result files"), offered)
        question = _("This folder already holds a result. Replace it?")
        if name and (not Path(name, MEASUREMENTS).exists() or slicer.util.confirmOkCancelDisplay(question)):
            result = self.logic.require_result()
            with slicer.util.WaitCursor(), staged(Path(name), replaces=result.optional_files) as scratch:
                result.write_files(scratch)
            slicer.util.showStatusMessage(_("The result files are in {folder}.").format(folder=name), STATUS_MS)

    def _export(self) -> None:
        window, title = slicer.util.mainWindow(), _("Add to training data")
        if name := qt.QFileDialog.getExistingDirectory(window, title, self._training_folder):
            with slicer.util.WaitCursor():
                path = self.logic.export_for_training(name)
            self._training_folder = name
            slicer.util.showStatusMessage(_("Added as {path}.").format(path=path), STATUS_MS)
