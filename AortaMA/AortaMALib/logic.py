"""What AortaMA does: segment a CT, measure a segmentation, and compare two results."""

import slicer
from slicer.i18n import tr as _

from AortaMALib.anatomy import reading_of
from AortaMALib.ct import ct_of
from AortaMALib.follow_up import follow_up
from AortaMALib.mask import labels_box, segment_labels
from AortaMALib.misplaced import is_misplaced, rightly_placed
from AortaMALib.result import MeasuredAorta
from shapeseg.aorta.labels import Anatomy
from shapeseg.errors import ShapeSegError
from shapeseg.io.scan import read_scan
from shapeseg.io.segments import AORTA_SEGMENTS
from shapeseg.jobs.aorta import adopt_mask
from shapeseg.volume import Volume
from shapeseg.worker import Values
from shapeseg_slicer.install import is_installed
from shapeseg_slicer.logic import Logic
from shapeseg_slicer.nodes import Node, add_segments, draw_on, in_scene, title_of


class AortaLogic(Logic[MeasuredAorta]):
    result_class = MeasuredAorta
    network_module = "shapeseg.aorta.segment"
    kind = "aorta"

    def start(self, volume: Node) -> None:
        volume = rightly_placed(volume)
        scan = read_scan(ct_of(volume).volume).volume
        ijk_to_ras = scan.ijk_to_ras

        def add(reply: Values) -> None:
            title = slicer.mrmlScene.GenerateUniqueName(_("{name} aorta").format(name=title_of(volume)))
            with self.adding(_record(title, reply["warnings"], volume=volume)) as result:
                name = _("{name} segmentation").format(name=title)
                segmentation = result.part("segmentation", "vtkMRMLSegmentationNode", name)
                labels = Volume(reply["labels"], ijk_to_ras)
                draw_on(segmentation, volume, labels)
                segmentation.GetDisplayNode().SetOpacity2DFill(0.15)
                add_segments(segmentation, labels, AORTA_SEGMENTS)
                if reply["anatomy"]:
                    result.state["reading"] = reading_of(Anatomy(**reply["anatomy"]), labels)
                result.measure(reply["renal_ras"])

        self.submit("segment_aorta", {"voxels": scan.voxels, "ijk_to_ras": ijk_to_ras}, volume, add)

    def start_measuring(self, segmentation: Node, volume: Node | None = None) -> None:
        """Measure anyone's segmentation. Its CT adds the calcium and, if torch is there, a suggested renal level."""

        def add(reply: Values) -> None:
            if not in_scene(segmentation):
                raise ShapeSegError(_("The segmentation was deleted during the run."))
            record = _record(
                segmentation.GetName(), reply.get("warnings", []), volume=volume, segmentation=segmentation
            )
            with self.adding(record) as result:
                result.measure(reply.get("renal_ras"))

        if volume and is_misplaced(volume):
            message = _(
                "Slicer has misplaced the slices of '{name}'; 'Segment and measure' loads them in their places."
            )
            raise ShapeSegError(message.format(name=volume.GetName()))
        result = self.latest("segmentation", segmentation)
        if result and result.node("volume") is volume:
            result.state["segments"] = {}
            result.measure()
            self.select(result)
            return
        box = labels_box(segmentation, segment_labels(segmentation, {}))
        inputs = adopt_mask(box, ct_of(volume)) if volume else None
        if inputs and inputs.scan and all(map(is_installed, self.packages)):
            scan = inputs.scan.volume
            arguments = {"voxels": scan.voxels, "labels": inputs.labels.voxels, "ijk_to_ras": scan.ijk_to_ras}
            self.submit("suggest_renal", arguments, volume, add)
        else:
            add({})

    def compare_with(self, segmentation: Node | None, *, days: int = 0, same_patient: bool = False) -> None:
        """Add the growth since this earlier, measured segmentation to the current sheet, or with None take it off."""
        later, earlier = self.require_result(), self.latest("segmentation", segmentation)
        if segmentation and not earlier:
            message = _("'{name}' has not been measured yet; measure it and confirm its renal level first.")
            raise ShapeSegError(message.format(name=segmentation.GetName()))
        if earlier:
            follow_up(earlier, later, days=days, same_patient=same_patient)
        with later.updating():
            later.record.SetNodeReferenceID("earlier", segmentation and segmentation.GetID())
            later.state["follow_up"] = {"days": days, "same_patient": same_patient}

    def result_changed(self) -> None:
        """A change to either result changes the growth."""
        for later in self.results:
            earlier, before = self.latest("segmentation", later.node("earlier")), later.growth
            try:
                later.growth = follow_up(earlier, later, **later.state["follow_up"]) if earlier else ([], [])
            except ShapeSegError as error:
                later.growth = [], [_("No follow-up: {reason}").format(reason=error)]
            if later.growth != before and later.node("table") and not slicer.mrmlScene.IsClosing():
                later.fill_table()
        super().result_changed()


def _record(title: str, warnings: list[str], **inputs: Node | None) -> Node:
    state = {"warnings": warnings, "mask_warnings": [], "segments": {}, "placed": [], "picked": "neck_diameter_mm"}
    return MeasuredAorta.new_record(title, state, **inputs)
