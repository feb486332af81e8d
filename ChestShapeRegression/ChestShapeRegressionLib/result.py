"""A fitted chest in the scene. Its landmarks, in the film's pixels, are the truth; the curves show and edit them."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from ChestShapeRegressionLib.film import film_of, to_px, to_ras
from shapeseg.chest.drag import drag
from shapeseg.chest.film import Pose
from shapeseg.chest.outlines import masks, untangle
from shapeseg.chest.result import ChestResult
from shapeseg.chest.structures import HEART, LANDMARK_COUNT, STRUCTURES, Structure
from shapeseg.errors import ShapeSegError
from shapeseg.io.chest_training import export_film
from shapeseg.io.radiograph_dicom import Header
from shapeseg.io.segments import CHEST_SEGMENTS
from shapeseg.jobs.chest import write_chest
from shapeseg.volume import Volume
from shapeseg_slicer import views
from shapeseg_slicer.nodes import (
    Node,
    add_segments,
    draw_on,
    frame_of,
    points_of,
    set_points,
    style_calliper,
    style_markup,
    volume_fingerprint,
    volume_of,
)
from shapeseg_slicer.patients import pseudonym_of
from shapeseg_slicer.result import Line, Result

Fit = dict[str, Any]
"""The worker's reply, and `pinned`: the numbers of the landmarks that the user has moved."""
MOVED_PX = 0.05
PIN_COLOUR = (1.0, 1.0, 1.0)


class FittedChest(Result):
    """Its state holds `header`, `fit`, and `first_fit`, to which Reset goes back."""

    module_name = "ChestShapeRegression"
    essential_roles = ("volume", *(structure.name for structure in STRUCTURES))

    def __init__(self, record: Node) -> None:
        super().__init__(record)
        self.history: list[Fit] = []
        self.before_drag: Fit | None = None
        """Set from a drag's first move until its end."""
        self._placement = np.zeros((4, 4))

    @property
    def lines(self) -> list[Line]:
        return [Line(*line) for line in self.state["lines"]]

    @property
    def warnings(self) -> list[str]:
        return list(self.state["fit"]["warnings"])

    @property
    def pins(self) -> dict[int, list[float]]:
        return {index: self.state["fit"]["landmarks"][index] for index in self.state["fit"]["pinned"]}

    def fingerprint(self) -> list[float]:
        # Only the pixels: the outlines follow the film wherever it is moved.
        return volume_fingerprint(self.node("volume"))[:1]

    def begin(self) -> None:
        self.state["fingerprint"] = self.fingerprint()
        self._read_film()
        self.show_fit(self.state["fit"])
        self.watch_volume()

    def resume(self) -> None:
        self.watch_volume()
        self.check_inputs()

    def check_inputs(self) -> None:
        super().check_inputs()
        if (
            self.whole
            and not self.stale
            and not np.array_equal(volume_of(self.node("volume")).ijk_to_ras, self._placement)
        ):
            self._read_film()
            self.show_fit(self.state["fit"])

    def show_fit(self, fit: Fit) -> None:
        landmarks, uncertainty_px = np.array(fit["landmarks"]), np.array(fit["uncertainty_px"])
        self.fitted = ChestResult(
            self.film, landmarks, uncertainty_px, Pose(**fit["pose"]), tuple(fit["warnings"]), tuple(fit["doubtful"])
        )
        measured = self.fitted.measurements
        ratio, *sizes = (Line(row.label, row.text, f"{row.doubt} {row.note}".strip()) for row in measured.rows)
        sizes = [line._replace(note=f"{line.note} {self.film.pixel_mm_source or ''}".strip()) for line in sizes]
        with self.updating():
            self.state.update(fit=fit, lines=[ratio, *sizes])
            for structure in STRUCTURES:
                self._draw_outline(structure, landmarks[structure.span], _mask_of(fit["pinned"])[structure.span])
            self._draw_calliper("heart_width", _("Heart width"), measured.heart_calliper_px, _colour(HEART))
            self._draw_calliper("chest_width", _("Chest width"), measured.chest_calliper_px, (1.0, 0.65, 0.1))

    def follow_points(self) -> None:
        seen_ras = np.concatenate([points_of(self.node(structure.name)) for structure in STRUCTURES])
        if len(seen_ras) != LANDMARK_COUNT:
            self.show_fit(self.state["fit"])
            return
        seen_px = to_px(self.film, seen_ras)
        moved = np.flatnonzero(np.abs(seen_px - self.fitted.landmarks).max(axis=1) > MOVED_PX).tolist()
        if not moved:
            return
        start = self.before_drag = self.before_drag or self.state["fit"]
        if len(moved) == 1:
            start_px = np.array(start["landmarks"])
            seen_px = drag(start_px, moved[0], seen_px[moved[0]], _mask_of(start["pinned"]), self.fitted.pose)
        self.show_fit({**start, "landmarks": seen_px.tolist(), "pinned": sorted({*start["pinned"], *moved})})

    def end_drag(self, start: Fit) -> None:
        """A drag that leaves an outline crossing itself is taken back."""
        fit, self.before_drag = self.state["fit"], None
        try:
            landmarks = untangle(self.fitted.landmarks, _mask_of(fit["pinned"]))
        except ShapeSegError as error:
            self.show_fit(start)
            raise ShapeSegError(_("That drag was taken back, as it made an outline cross itself.")) from error
        self.history.append(start)
        self.show_fit({**fit, "landmarks": landmarks.tolist()})

    def undo(self) -> None:
        self.show_fit(self.history.pop())

    def reset(self) -> None:
        self.history.append(self.state["fit"])
        self.show_fit(self.state["first_fit"])

    def set_view(self, view: str | None) -> None:
        self.state["header"]["view"] = view
        self._read_film()
        self.show_fit(self.state["fit"])

    def make_segmentation(self) -> Node:
        """A new one each time, so that no edit of an earlier one is lost."""
        with self.updating():
            role = f"segmentation{len(self.state['parts'])}"
            name = _("{name} segmentation").format(name=self.title)
            segmentation = self.part(role, "vtkMRMLSegmentationNode", name)
            segmentation.GetDisplayNode().SetOpacity2DFill(0.2)
            volume = volume_of(self.node("volume"))
            draw_on(segmentation, self.node("volume"), volume)
            for key, mask in masks(self.fitted.landmarks, self.film.pixels.shape).items():
                if mask.any():
                    labels = Volume(mask.reshape(volume.voxels.shape[:3]), volume.ijk_to_ras)
                    add_segments(segmentation, labels, {1: CHEST_SEGMENTS[key]})
        return segmentation

    def show_in_views(self) -> None:
        """Upright, however the film is stored."""
        views.set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
        slicer.util.setSliceViewerLayers(background=self.node("volume"))
        size_px = np.array(self.film.pixels.shape[::-1])
        steps_ras = self.fitted.pose.axes @ self.film.ijk_to_ras[:3, :2].T
        step_mm = np.linalg.norm(steps_ras, axis=1)
        right, down = steps_ras / step_mm[:, None]
        span_mm = np.abs(self.fitted.pose.axes) @ size_px * step_mm
        views.aim_slice("Red", to_ras(self.film, (size_px - 1) / 2), right, -down, span_mm)

    def report(self) -> str:
        from shapeseg.report.chest import chest_report

        return chest_report(self.fitted, name=self.title)

    def write_files(self, folder: Path) -> None:
        write_chest(self.fitted, folder, name=self.title)

    def export_for_training(self, folder: Path) -> Path:
        fitted = self.fitted
        return export_film(folder, fitted.film, fitted.landmarks, fitted.pose, patient=pseudonym_of(self.anchor()))

    def _read_film(self) -> None:
        volume = self.node("volume")
        self.film, self._placement = film_of(volume, Header(**self.state["header"])), volume_of(volume).ijk_to_ras
        for node in self.parts():
            if node.IsA("vtkMRMLMarkupsNode"):
                node.SetAndObserveTransformNodeID(frame_of(volume))

    def _draw_outline(self, structure: Structure, points_px: np.ndarray, pinned: np.ndarray) -> None:
        curve = self.part(structure.name, "vtkMRMLMarkupsClosedCurveNode", structure.title, partial(_style, structure))
        points_ras, shown_ras = to_ras(self.film, points_px), points_of(curve)
        with slicer.util.NodeModify(curve):
            if shown_ras.shape != points_ras.shape or np.abs(shown_ras - points_ras).max() > 1e-6:
                curve.SetFixedNumberOfControlPoints(False)
                set_points(curve, points_ras)
                curve.SetFixedNumberOfControlPoints(True)
            for index, is_pinned in enumerate(pinned.tolist()):
                if curve.GetNthControlPointSelected(index) != is_pinned:
                    curve.SetNthControlPointSelected(index, is_pinned)
        self.watch_points(curve)

    def _draw_calliper(self, role: str, name: str, ends_px: np.ndarray, colour: tuple[float, ...]) -> None:
        line = self.part(role, "vtkMRMLMarkupsLineNode", name, partial(style_calliper, colour=colour))
        set_points(line, to_ras(self.film, ends_px))


def _mask_of(indices: list[int]) -> np.ndarray:
    return np.isin(np.arange(LANDMARK_COUNT), indices)


def _colour(structure: Structure) -> tuple[float, ...]:
    return CHEST_SEGMENTS[structure.name].colour


def _style(structure: Structure, curve: Node) -> None:
    style_markup(curve, _colour(structure), glyph_scale=1.1, draggable=True)
    curve.GetDisplayNode().SetSelectedColor(PIN_COLOUR)
    curve.GetDisplayNode().SetLineThickness(0.3)
    curve.GetDisplayNode().SetFillVisibility(False)
    # The polygon is what is measured and filled; a spline would round its corners.
    curve.SetCurveTypeToLinear()
    curve.SetNumberOfPointsPerInterpolatingSegment(1)
    curve.SetAttribute("Terminologies.TerminologyEntry", CHEST_SEGMENTS[structure.name].terminology)
