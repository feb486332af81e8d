"""The points that the user can drag. Each is a node with one point, which has no position while it doesn't apply."""

import numpy as np
import slicer
from slicer.i18n import tr as _

from shapeseg.aorta.sheet import Sheet
from shapeseg_slicer.nodes import Node, points_of, set_points, style_markup, to_world
from shapeseg_slicer.result import Result

NAMES = ("renal", "neck_end", "right_iliac_end", "left_iliac_end")
SET_COLOUR, SUGGESTED_COLOUR, COMPUTED_COLOUR = (0.3, 1.0, 0.4), (1.0, 0.65, 0.1), (0.4, 0.9, 1.0)


def position(result: Result, name: str) -> np.ndarray | None:
    node = result.node(name)
    return points_of(node)[0] if node and node.GetNumberOfDefinedControlPoints() else None


def put(result: Result, name: str, point_ras: np.ndarray | None) -> None:
    if point_ras is not None:
        set_points(_handle(result, name), point_ras)
    elif position(result, name) is not None:
        _handle(result, name).UnsetNthControlPointPosition(0)


def remember(result: Result) -> None:
    """Keep the points in the record, in their own coordinates. Their files may be left out of a save, or mixed up."""
    nodes = {name: result.node(name) for name in NAMES if position(result, name) is not None}
    result.state["points_local"] = {name: [*node.GetNthControlPointPosition(0)] for name, node in nodes.items()}


def recall(result: Result) -> None:
    if (points_local := result.state.get("points_local")) is None:
        return
    for name in NAMES:
        point = points_local.get(name)
        put(result, name, point and to_world(_handle(result, name))[:3] @ [*point, 1])


def draw(result: Result, sheet: Sheet) -> None:
    """Move the points that the user has not set to where the sheet has them, and say which are which."""
    placed, vessels = result.state["placed"], sheet.vessels
    computed_ras = {
        "neck_end": sheet.neck_end_ras,
        "right_iliac_end": vessels.right_iliac.points_ras[-1] if vessels.right_iliac else None,
        "left_iliac_end": vessels.left_iliac.points_ras[-1] if vessels.left_iliac else None,
    }
    for name in NAMES:
        if name != "renal" and name not in placed:
            put(result, name, computed_ras[name])
        suggested = name == "renal" and name not in placed
        handle = _handle(result, name)
        handle.SetNthControlPointLabel(0, _("Renal (unconfirmed)") if suggested else _title(name))
        colour = SUGGESTED_COLOUR if suggested else SET_COLOUR if name in placed else COMPUTED_COLOUR
        handle.GetDisplayNode().SetSelectedColor(colour)


def start_placing_renal(result: Result) -> None:
    """The next click in a view places it."""
    markups = slicer.modules.markups.logic()
    markups.SetActiveList(_handle(result, "renal"))
    markups.StartPlaceMode(False)


def _title(name: str) -> str:
    titles = _("Renal"), _("Neck end"), _("Right iliac end"), _("Left iliac end")
    return titles[NAMES.index(name)]


def _handle(result: Result, name: str) -> Node:
    return result.part(name, "vtkMRMLMarkupsFiducialNode", _title(name), _style)


def _style(node: Node) -> None:
    style_markup(node, COMPUTED_COLOUR, glyph_scale=2.5, draggable=True)
    node.GetDisplayNode().SetPointLabelsVisibility(True)
    node.GetDisplayNode().SetOccludedVisibility(True)
    node.GetDisplayNode().SetOccludedOpacity(1.0)
    node.AddControlPoint([0.0, 0.0, 0.0])
    node.UnsetNthControlPointPosition(0)
    node.SetFixedNumberOfControlPoints(True)
