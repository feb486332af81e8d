"""A measured aorta in the scene. Its segmentation and its points are the truth; the sheet is made from them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from AortaMALib import drawing, handles
from AortaMALib.anatomy import updated
from AortaMALib.ct import ct_of
from AortaMALib.mask import labels_box, labels_in_field, segment_labels
from shapeseg.aorta.labels import Anatomy
from shapeseg.aorta.measure import measure
from shapeseg.aorta.sheet import Landmarks, Row, Sheet
from shapeseg.aorta.vessels import Vessels
from shapeseg.errors import ShapeSegError
from shapeseg.io.aorta_training import export_scan
from shapeseg.io.folder import OPTIONAL_AORTA_FILES
from shapeseg.jobs.aorta import AortaResult, adopt_mask, write_aorta
from shapeseg.volume import Volume
from shapeseg_slicer import views
from shapeseg_slicer.nodes import Node, fingerprint_of, set_rows, volume_fingerprint
from shapeseg_slicer.patients import pseudonym_of
from shapeseg_slicer.result import SAME_PLACE_MM, Line, Result

SECTION_SPAN_MM = 170.0
SOFT_TISSUE_HU = (450, 60)
"""Window and level."""


class MeasuredAorta(Result):
    """Its state holds `segments` (ID to label), `points_local`, `placed` (those the user set) and `picked` (a row).

    If the networks named the anatomy, it holds their `reading` too.
    """

    module_name = "AortaMA"
    essential_roles = ("segmentation",)
    optional_files = OPTIONAL_AORTA_FILES

    def __init__(self, record: Node) -> None:
        super().__init__(record)
        self.sheet: Sheet | None = None
        """None in a scene that was saved with stale numbers."""
        self.growth: tuple[list[Line], list[str]] = [], []
        """The follow-up's lines and warnings."""
        self._shown_ras: dict[str, np.ndarray | None] = {}
        self._changed_since_saved: list[str] = []

    @property
    def lines(self) -> list[Line]:
        return [*self.growth[0], *(Line(*line) for line in self.state.get("lines", []))]

    @property
    def warnings(self) -> list[str]:
        sheet = self.sheet.warnings if self.sheet else ()
        inputs = [*self.state["mask_warnings"], *self.state["warnings"]]
        return [*self._changed_since_saved, *inputs, *sheet, *self.growth[1]]

    @property
    def renal_confirmed(self) -> bool:
        return "renal" in self.state["placed"]

    def inputs(self) -> AortaResult:
        """The labels and the scan, as the nodes have them now."""
        box, volume = self._box(), self.node("volume")
        if volume:
            found = adopt_mask(box, ct_of(volume))
        else:
            found = AortaResult(labels_in_field(self.node("segmentation"), box))
        self.state["mask_warnings"] = found.warnings
        if reading := self.state.get("reading"):
            reading = self.state["reading"] = updated(reading, found.labels)
            found = replace(found, anatomy=Anatomy(**reading["now"]))
        return replace(found, warnings=(*found.warnings, *self.state["warnings"]))

    def fingerprint(self) -> list[float]:
        volume = self.node("volume")
        return [*fingerprint_of(self._box()), *(volume_fingerprint(volume) if volume else ())]

    def measure(self, suggested_renal_ras: np.ndarray | None = None) -> None:
        """Trace the segmentation as it is now. The points that the user has set stay where they are."""
        self.state["segments"] = segment_labels(self.node("segmentation"), self.state["segments"])
        inputs = self.inputs()
        vessels = inputs.traced()
        with self.updating():
            self.state.update(stale=False, fingerprint=self.fingerprint())
            drawing.draw_model(self, inputs.labels)
            drawing.draw_centerlines(self, vessels)
            drawing.draw_diameters(self, vessels.aorta)
            if suggested_renal_ras is not None:
                handles.put(self, "renal", suggested_renal_ras)
            self._fill_sheet(vessels)
            self.set_visible(True)
        self._watch_inputs()

    def resume(self) -> None:
        handles.recall(self)
        self._watch_inputs()
        self.check_inputs()
        if self.stale:
            self._watch_handles()
            return
        saved, vessels = self.lines, self.inputs().traced()
        # The panel must show what a report would, even if this version measures otherwise.
        with self.updating():
            self._fill_sheet(vessels)
            self._keep_differences(saved)

    def check_inputs(self) -> None:
        super().check_inputs()
        if self.whole and not slicer.mrmlScene.IsClosing():
            # Hardening a transform changes the points' own coordinates, and no new sheet follows.
            handles.remember(self)
            self.save_state()

    def follow_points(self) -> None:
        now = {name: handles.position(self, name) for name in self._shown_ras}
        if moved := [name for name in now if not _same_point(now[name], self._shown_ras[name])]:
            self._set_placed([*self.state["placed"], *moved])

    def place(self, name: str, point_ras: np.ndarray) -> None:
        """Set "renal", "neck_end", "right_iliac_end" or "left_iliac_end", as a drag would."""
        handles.put(self, name, point_ras)
        self._set_placed([*self.state["placed"], name])

    def confirm_renal(self) -> None:
        self._set_placed([*self.state["placed"], "renal"])

    def reset_ends(self) -> None:
        self._set_placed(["renal"] * self.renal_confirmed)

    def pick(self, key: str) -> None:
        """Draw the callipers of this row's section, and turn the red view to it."""
        sheet = self.current_sheet()
        if key in sheet.values and sheet[key].section:
            with self.updating():
                self.state["picked"] = key
                drawing.draw_callipers(self, sheet["max_diameter_mm"], sheet[key])
                _show_section(sheet[key])

    def show_in_views(self) -> None:
        sheet = self.current_sheet()
        # Left to itself, Slicer puts the plot in place of the 3D view.
        views.set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalPlotView)
        slicer.modules.plots.logic().ShowChartInLayout(drawing.chart(self))
        if volume := self.node("volume"):
            slicer.util.setSliceViewerLayers(background=volume)
        # Slicer's own choice spans air to bone, in which the wall can't be seen.
        if volume and (display := volume.GetDisplayNode()) and display.GetAutoWindowLevel():
            display.SetAutoWindowLevel(False)
            display.SetWindowLevel(*SOFT_TISSUE_HU)
        aorta, renal_ras = sheet.vessels.aorta, handles.position(self, "renal")
        # Through the renal point, since a point can be dragged only on a slice that holds it.
        center_ras = aorta.point_at(aorta.length_mm / 2) if renal_ras is None else renal_ras
        span_mm = max(SECTION_SPAN_MM, 2.2 * np.abs(aorta.points_ras - center_ras)[:, 2].max())
        left, back, head = np.diag([-1.0, -1.0, 1.0])
        views.aim_slice("Green", center_ras, left, head, span_mm)
        views.aim_slice("Yellow", center_ras, back, head, span_mm)
        _show_section(sheet["max_diameter_mm"])
        if model := self.node("model"):
            views.aim_cameras(model)

    def fill_table(self) -> None:
        super().fill_table()
        drawing.chart(self).SetTitle(_("Out of date") if self.stale else "")

    def report(self) -> str:
        from shapeseg.report.aorta import aorta_report

        inputs = self.inputs()
        scan = inputs.scan.volume if inputs.scan else None
        return aorta_report(self.current_sheet(), scan, name=self.title, warnings=inputs.warnings)

    def write_files(self, folder: Path) -> None:
        write_aorta(folder, self.inputs(), self.current_sheet(), name=self.title)

    def export_for_training(self, folder: Path) -> Path:
        inputs = self.inputs()
        if not inputs.scan:
            raise ShapeSegError(_("Training needs the CT too; measure the segmentation together with its CT."))
        # An unconfirmed level is the network's own guess, from which it would learn nothing.
        renal_ras = handles.position(self, "renal") if self.renal_confirmed else None
        renal_z_mm = None if renal_ras is None else float(renal_ras[2])
        patient = pseudonym_of(self.anchor())
        return export_scan(folder, inputs.scan.volume, inputs.labels, renal_z_mm=renal_z_mm, patient=patient)

    def current_sheet(self) -> Sheet:
        if self.stale or not self.sheet:
            raise self.out_of_date()
        return self.sheet

    def _box(self) -> Volume:
        segmentation = self.node("segmentation")
        return labels_box(segmentation, segment_labels(segmentation, self.state["segments"]))

    def _keep_differences(self, saved: list[Line]) -> None:
        """In a table of their own, so that no number that was saved is lost."""
        now = {line.key: line.value for line in self.lines}
        rows = [(old.label, old.value, now.get(old.key, "")) for old in saved if now.get(old.key) != old.value]
        if rows:
            name = _("{name} saved values").format(name=self.title)
            table = self.part(f"saved{len(self.state['parts'])}", "vtkMRMLTableNode", name)
            set_rows(table, (_("Measurement"), _("Saved"), _("On opening")), rows)
            message = _(
                "Some values differ from those saved in the scene, as they may after an update of ShapeSeg; check the"
                " points. The table '{name}' lists them."
            )
            self._changed_since_saved = [message.format(name=table.GetName())]

    def _set_placed(self, names: list[str]) -> None:
        vessels = self.current_sheet().vessels
        with self.updating():
            self.state["placed"] = [name for name in dict.fromkeys(names) if handles.position(self, name) is not None]
            self._fill_sheet(vessels)

    def _landmarks(self) -> Landmarks:
        placed = {f"{name}_ras": handles.position(self, name) for name in {"renal", *self.state["placed"]}}
        return Landmarks(renal_confirmed=self.renal_confirmed, **placed)

    def _fill_sheet(self, vessels: Vessels) -> None:
        self.sheet = sheet = measure(vessels, self._landmarks())
        self.state["lines"] = [line_of(row) for row in sheet.rows]
        self._changed_since_saved = []
        handles.draw(self, sheet)
        handles.remember(self)
        picked = self.state["picked"]
        drawing.draw_callipers(self, sheet["max_diameter_mm"], sheet[picked] if picked in sheet.values else None)
        drawing.draw_neck_on_plot(self, sheet)
        self._watch_handles()

    def _watch_handles(self) -> None:
        self._shown_ras = {name: handles.position(self, name) for name in handles.NAMES}
        for handle in filter(None, map(self.node, handles.NAMES)):
            self.watch_points(handle)

    def _watch_inputs(self) -> None:
        segmentation, events = self.node("segmentation"), slicer.vtkSegmentation
        changes = (
            events.SourceRepresentationModified,
            events.SegmentAdded,
            events.SegmentRemoved,
            events.SegmentModified,
        )
        for event in (*changes, segmentation.TransformModifiedEvent):
            self.watch(segmentation, event, self.inputs_changed)
        self.watch_volume()


def line_of(row: Row) -> Line:
    value = row.text if row.value is None else f"{row.text} {row.unit}".replace(" °", "°").strip()
    return Line(row.label, value, row.note, row.group, row.definition, row.key)


def _same_point(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None:
        return first is second
    return bool(np.abs(first - second).max() < SAME_PLACE_MM)


def _show_section(row: Row) -> None:
    if not row.section:
        return
    # Seen from the feet, with the patient's left on the right as far as the section allows, like an axial slice.
    normal = row.section.normal_ras * (1 if row.section.normal_ras[2] < 0 else -1)
    right = np.array([-1.0, 0, 0] if abs(normal[0]) < 0.9 else [0, -1.0, 0])
    right -= (right @ normal) * normal
    right /= np.linalg.norm(right)
    views.aim_slice("Red", row.section.center_ras, right, np.cross(normal, right), SECTION_SPAN_MM)
