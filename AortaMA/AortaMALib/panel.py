"""AortaMA's panel."""

import qt
import slicer
from slicer.i18n import tr as _

from AortaMALib import handles
from AortaMALib.logic import AortaLogic
from AortaMALib.mask import scan_of
from AortaMALib.result import MeasuredAorta
from shapeseg_slicer import controls
from shapeseg_slicer.controls import Widget
from shapeseg_slicer.nodes import Node
from shapeseg_slicer.panel import Panel

VOLUMES, SEGMENTATIONS = ["vtkMRMLScalarVolumeNode"], ["vtkMRMLSegmentationNode"]


class AortaPanel(Panel[AortaLogic]):
    def __init__(self) -> None:
        super().__init__(
            AortaLogic(),
            caption=_("CT:"),
            selector=controls.selector(VOLUMES, _("A CT in Hounsfield units, with or without contrast.")),
            action=_("Segment and measure"),
            tooltip=_("Outline the aorta and the iliac arteries, and fill in the planning sheet."),
        )
        self.measure_again = self.button(
            _("Measure again"), _("Measure the segmentation as it is now."), self._measure_again
        )
        self.stale = controls.notice(
            _("Out of date: the segmentation, the CT or their position has changed."),
            self.measure_again,
            controls.ERROR,
        )
        self.confirm = self.button(
            _("Confirm"),
            _("Accept the renal point where it is."),
            lambda: self.logic.require_result().confirm_renal(),
        )
        self.unconfirmed = controls.notice(
            _("Drag the renal point to the lower rim of the lowest renal ostium, or confirm it."),
            self.confirm,
        )
        self.place_renal = self.button(
            _("Place it"),
            _("Then click on the lower rim of the lowest renal ostium in a slice view."),
            lambda: handles.start_placing_renal(self.logic.require_result()),
        )
        self.no_renal = controls.notice(_("The neck's values need a renal point."), self.place_renal)
        self.reset_ends = self.button(
            _("Reset the neck and iliac ends"),
            _("Put the ends that you dragged back where they were computed."),
            lambda: self.logic.require_result().reset_ends(),
        )
        self.table.widget.connect("cellClicked(int,int)", self._row_clicked)
        self._follow_up_of: MeasuredAorta | None = None
        self.follow_up = self._follow_up_section()
        self.lay_out(
            above_table=[self.stale, self.unconfirmed, self.no_renal],
            below_table=[self.reset_ends],
            sections=[self.follow_up, self._measuring_section()],
        )

    def refresh(self) -> None:
        super().refresh()
        result = self.logic.current
        self.follow_up.visible = result is not None
        self.measure.enabled = self.segmentation.currentNode() is not None and not self.logic.job
        if result:
            self._show_follow_up(result)
            has_renal = handles.position(result, "renal") is not None
            self.stale.visible = result.stale
            self.unconfirmed.visible = not result.stale and has_renal and not result.renal_confirmed
            self.no_renal.visible = not result.stale and not has_renal
            self.reset_ends.visible = not result.stale and bool({*result.state["placed"]} - {"renal"})

    def scene_loaded(self, *_event: object) -> None:
        self._follow_up_of = None
        super().scene_loaded()

    def _measuring_section(self) -> Widget:
        self.segmentation = controls.selector(
            SEGMENTATIONS,
            _("From any tool. Segments are known by names such as 'Aorta' or 'Left iliac'."),
            optional=True,
        )
        self.its_scan = controls.selector(
            VOLUMES, _("The CT that it was drawn on, for the calcium and a suggested renal level."), optional=True
        )
        self.measure = self.button(
            _("Measure"),
            _("Fill in the planning sheet from this segmentation."),
            lambda: self.logic.start_measuring(self.segmentation.currentNode(), self.its_scan.currentNode()),
        )
        self.segmentation.connect("currentNodeChanged(vtkMRMLNode*)", self._segmentation_chosen)
        rows = [(_("Segmentation:"), self.segmentation), (_("Its CT:"), self.its_scan), ("", self.measure)]
        return controls.section(_("Measure another segmentation"), rows)

    def _follow_up_section(self) -> Widget:
        self.earlier = controls.selector(
            SEGMENTATIONS, _("The measured segmentation of the same patient's earlier scan."), optional=True
        )
        self.days = qt.QSpinBox()
        self.days.maximum = 36500
        self.days.specialValueText = _("From the scans' DICOM dates")
        self.days.toolTip = _("Without an interval there is no yearly rate.")
        self.same_patient = qt.QCheckBox(_("Same patient"))
        self.same_patient.toolTip = _("Compare the scans even if their DICOM patient IDs differ.")
        self.compare = self.button(
            _("Compare"),
            _("Add the growth in diameter and volume to the top of the sheet."),
            lambda: self.logic.compare_with(
                self.earlier.currentNode(), days=self.days.value, same_patient=self.same_patient.checked
            ),
        )
        rows = [(_("Earlier:"), self.earlier), (_("Days between:"), self.days), ("", self.same_patient)]
        return controls.section(_("Follow-up"), [*rows, ("", self.compare)])

    def _show_follow_up(self, result: MeasuredAorta) -> None:
        """The days that were typed for one patient, and the tick that skips the ID check, must not pass to the next."""
        if result is not self._follow_up_of:
            self._follow_up_of, settings = result, result.state.get("follow_up", {})
            self.earlier.setCurrentNode(result.node("earlier"))
            self.days.value, self.same_patient.checked = settings.get("days", 0), settings.get("same_patient", False)

    def _measure_again(self) -> None:
        with slicer.util.WaitCursor():
            if self.logic.current:
                self.logic.current.measure()

    def _row_clicked(self, row: int) -> None:
        with self.logic.reporting():
            self.logic.require_result().pick(self.table.rows[row].key)

    def _segmentation_chosen(self, segmentation: Node | None) -> None:
        if self.loading:
            return
        with self.logic.reporting():
            self.its_scan.setCurrentNode(None)
            self.its_scan.setCurrentNode(segmentation and scan_of(segmentation, self.input.currentNode()))
