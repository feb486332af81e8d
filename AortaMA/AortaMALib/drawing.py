"""An aorta's result as nodes: the model, the centerlines, the callipers and the diameter plot."""

from functools import partial

import numpy as np
import slicer
from slicer.i18n import tr as _

from shapeseg.aorta.labels import AORTA
from shapeseg.aorta.sheet import Row, Sheet
from shapeseg.aorta.surface import surface
from shapeseg.aorta.vessels import Branch, Vessels
from shapeseg.io.segments import AORTA_SEGMENTS
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import Node, name_uniquely, set_points, style_calliper, style_markup, to_world
from shapeseg_slicer.result import Result

CENTERLINE_COLOUR, CALLIPER_COLOUR, SECTION_COLOUR = (1.0, 1.0, 1.0), (1.0, 0.9, 0.2), (0.4, 0.9, 1.0)
CENTERLINE_STEP = 4
"""In sections. Slicer draws a spline through the points, and slows down with many."""


def draw_model(result: Result, labels: Volume) -> None:
    def style(model: Node) -> None:
        display = model.GetDisplayNode()
        display.SetColor(AORTA_SEGMENTS[AORTA].colour)
        display.SetOpacity(0.55)
        model.SetAttribute("Terminologies.TerminologyEntry", AORTA_SEGMENTS[AORTA].terminology)

    model = result.part("model", "vtkMRMLModelNode", _("{name} model").format(name=result.title), style)
    model.SetAndObservePolyData(surface(Volume(labels.voxels, np.linalg.solve(to_world(model), labels.ijk_to_ras))))


def draw_centerlines(result: Result, vessels: Vessels) -> None:
    roles = {f"centerline{index}": entry for index, entry in enumerate(vessels.branches.items())}
    for role in result.state["parts"]:
        if role.startswith("centerline"):
            result.remove_part(role)
    style = partial(style_markup, colour=CENTERLINE_COLOUR, glyph_scale=0.5)
    for role, (name, branch) in roles.items():
        curve = result.part(role, "vtkMRMLMarkupsCurveNode", _("{name} centerline").format(name=name), style)
        curve.GetDisplayNode().SetLineThickness(1.0)
        set_points(curve, np.r_[branch.points_ras[:-1:CENTERLINE_STEP], branch.points_ras[-1:]])


def draw_callipers(result: Result, widest: Row, picked: Row | None) -> None:
    """The maximum diameter in every view, and both diameters of the picked row's section in the red one."""
    if widest.section:
        name = _marked(_("Maximum {diameter} mm").format(diameter=widest.text), widest)
        line = _calliper(result, "widest", name, widest.section.major_ras, CALLIPER_COLOUR)
        line.GetDisplayNode().SetPropertiesLabelVisibility(True)
    else:
        result.remove_part("widest")
    if not (picked and (section := picked.section)):
        result.remove_part("major")
        result.remove_part("minor")
        return
    major_mm, minor_mm = np.linalg.norm(np.diff([section.major_ras, section.minor_ras], axis=1)[:, 0], axis=1)
    # One label for both, since Slicer writes each at its line's middle.
    name = _marked(_("{major:.1f} × {minor:.1f} mm").format(major=major_mm, minor=minor_mm), picked)
    is_widest = bool(widest.section and np.allclose(section.major_ras, widest.section.major_ras))
    major = _calliper(result, "major", name, section.major_ras, CALLIPER_COLOUR if is_widest else SECTION_COLOUR)
    minor = _calliper(result, "minor", _("Minor diameter"), section.minor_ras, SECTION_COLOUR)
    major.GetDisplayNode().SetPropertiesLabelVisibility(not is_widest)
    for line in (major, minor):
        line.GetDisplayNode().AddViewNodeID("vtkMRMLSliceNodeRed")


def draw_diameters(result: Result, aorta: Branch) -> None:
    columns = {
        _("Distance (mm)"): aorta.distance_mm[aorta.whole],
        _("Major"): aorta.major_mm[aorta.whole],
        _("Minor"): aorta.minor_mm[aorta.whole],
    }
    table = _number_table(result, "diameters", _("{name} diameters").format(name=result.title), columns)
    for column, colour in ((1, AORTA_SEGMENTS[AORTA].colour), (2, (0.5, 0.5, 0.5))):
        _series(result, f"series{column}", table.GetColumnName(column), table, column, colour)


def draw_neck_on_plot(result: Result, sheet: Sheet) -> None:
    aorta = sheet.vessels.aorta
    neck = np.zeros_like(aorta.whole)
    if sheet.renal_mm is not None and sheet.neck_end_mm is not None:
        neck = aorta.whole & aorta.between(sheet.renal_mm, sheet.neck_end_mm)
    columns = {_("Distance (mm)"): aorta.distance_mm[neck], _("Major"): aorta.major_mm[neck]}
    table = _number_table(result, "neck", _("{name} neck").format(name=result.title), columns)
    name = _("Neck") if sheet.landmarks.renal_confirmed else _("Neck (renal level unconfirmed)")
    _series(result, "neck_series", name, table, 1, (0.1, 0.5, 0.9)).SetLineWidth(5)


def chart(result: Result) -> Node:
    def style(node: Node) -> None:
        node.SetXAxisTitle(_("Along the centerline (mm)"))
        node.SetYAxisTitle(_("Diameter (mm)"))

    return result.part("chart", "vtkMRMLPlotChartNode", _("{name} plot").format(name=result.title), style)


def _marked(name: str, row: Row) -> str:
    return _("{name} (unconfirmed)").format(name=name) if row.unconfirmed else name


def _calliper(result: Result, role: str, name: str, ends_ras: np.ndarray, colour: tuple) -> Node:
    line = result.part(role, "vtkMRMLMarkupsLineNode", name, partial(style_calliper, colour=colour))
    name_uniquely(line, name)
    line.GetDisplayNode().SetSelectedColor(colour)
    set_points(line, ends_ras)
    return line


def _number_table(result: Result, role: str, name: str, columns: dict[str, np.ndarray]) -> Node:
    table = result.part(role, "vtkMRMLTableNode", name)
    with slicer.util.NodeModify(table):
        slicer.util.updateTableFromArray(table, list(columns.values()), list(columns))
    return table


def _series(result: Result, role: str, name: str, table: Node, column: int, colour: tuple) -> Node:
    series = result.part(role, "vtkMRMLPlotSeriesNode", name)
    with slicer.util.NodeModify(series):
        series.SetName(name)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetColor(colour)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(table.GetColumnName(0))
        series.SetYColumnName(table.GetColumnName(column))
    if not chart(result).HasPlotSeriesNodeID(series.GetID()):
        chart(result).AddAndObservePlotSeriesNodeID(series.GetID())
    return series
