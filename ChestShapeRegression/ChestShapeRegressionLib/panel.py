"""ChestShapeRegression's panel."""

import qt
from slicer.i18n import tr as _

from ChestShapeRegressionLib.logic import ChestLogic
from shapeseg_slicer import controls
from shapeseg_slicer.panel import Panel

VIEWS = (None, "PA", "AP")


class ChestPanel(Panel[ChestLogic]):
    def __init__(self) -> None:
        super().__init__(
            ChestLogic(),
            caption=_("Radiograph:"),
            selector=controls.selector(
                ["vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode"], _("One frontal chest radiograph, PA or AP.")
            ),
            action=_("Fit outlines"),
            tooltip=_("Outline the lungs, the heart and the clavicles, and measure the cardiothoracic ratio."),
        )
        self.stale = controls.label(controls.ERROR)
        self.view = qt.QComboBox()
        self.view.addItems([_("View unknown"), _("PA view"), _("AP view")])
        self.view.toolTip = _("The limit of 0.50 holds only for a PA film.")
        self.view.connect("activated(int)", self._view_chosen)
        self.undo = self.button(_("Undo"), _("Take back the last drag or reset."), self.logic.undo)
        self.reset = self.button(
            _("Reset"), _("Free all pinned points and go back to the first fit."), self.logic.reset
        )
        self.segment = self.button(
            _("Make a segmentation"),
            _("Fill the five outlines, as they are now, into a new segmentation."),
            lambda: self.logic.require_result().make_segmentation(),
        )
        self.editing = controls.side_by_side(self.view, self.undo, self.reset)
        self.lay_out(above_table=[self.stale, self.editing], below_table=[self.segment], sections=[])

    def refresh(self) -> None:
        super().refresh()
        if result := self.logic.current:
            controls.say(self.stale, _("Out of date: the radiograph has changed. Fit it again.") * result.stale)
            self.editing.enabled = self.segment.enabled = not result.stale
            self.view.currentIndex = VIEWS.index(result.state["header"]["view"])
            self.undo.enabled = bool(result.history)
            self.reset.enabled = bool(result.pins)

    def _view_chosen(self, index: int) -> None:
        with self.logic.reporting():
            self.logic.require_result().set_view(VIEWS[index])
