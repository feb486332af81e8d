"""One result in the scene: its nodes, in one folder, and a hidden record that ties them together.

All that a result knows is in its record, so a saved scene brings it back alive.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _
from vtkmodules.vtkCommonCore import vtkCommand

from shapeseg.errors import ShapeSegError
from shapeseg_slicer.module import MODULE_ATTRIBUTE, RECORD_CLASS
from shapeseg_slicer.nodes import Node, in_scene, set_rows

FORMAT_VERSION = 1
# Files keep fewer digits of a position than memory does.
SAME_PLACE_MM = 1e-3


class Line(NamedTuple):
    """One line of a results table."""

    label: str
    value: str
    note: str = ""
    group: str = ""
    definition: str = ""
    key: str = ""


class Result(slicer.util.VTKObservationMixin, ABC):
    module_name: ClassVar[str]
    essential_roles: ClassVar[tuple[str, ...]]
    """Deleting one of these nodes ends the result. Any other is made again when it is next drawn."""

    def __init__(self, record: Node) -> None:
        super().__init__()
        self.record = record
        self.state: dict[str, Any] = json.loads(record.GetParameter("state"))
        if self.state["format_version"] > FORMAT_VERSION:
            raise ShapeSegError(_("This scene was saved by a newer ShapeSeg; update ShapeSeg to work on its results."))
        self.on_change: Callable[[], None] = lambda: None
        self.on_grab: Callable[[], None] = lambda: None
        self.on_release: Callable[[], None] = lambda: None
        self._drawing = self._dragging = self._settling = False

    @classmethod
    def new_record(cls, title: str, state: dict[str, Any], **inputs: Node | None) -> Node:
        record = slicer.mrmlScene.AddNewNodeByClass(RECORD_CLASS, title)
        record.SetHideFromEditors(True)
        record.SetAttribute(MODULE_ATTRIBUTE, cls.module_name)
        record.SetParameter(
            "state", json.dumps({"format_version": FORMAT_VERSION, "stale": False, "parts": [], **state})
        )
        for role, node in inputs.items():
            record.SetNodeReferenceID(role, node and node.GetID())
        return record

    @property
    @abstractmethod
    def lines(self) -> list[Line]: ...

    @property
    @abstractmethod
    def warnings(self) -> list[str]: ...

    @abstractmethod
    def fingerprint(self) -> list[float]:
        """Checksums and positions of all that the numbers were made from."""

    @abstractmethod
    def resume(self) -> None:
        """Come alive in a scene that was just loaded."""

    @abstractmethod
    def follow_points(self) -> None:
        """Take in where the user has put the points, which may be where they were."""

    @abstractmethod
    def show_in_views(self) -> None: ...

    @abstractmethod
    def report(self) -> str:
        """The page of report.html."""

    @abstractmethod
    def write_files(self, folder: Path) -> None:
        """The files that the command line writes."""

    @property
    def title(self) -> str:
        return self.record.GetName()

    @property
    def stale(self) -> bool:
        return self.state["stale"]

    @property
    def whole(self) -> bool:
        return in_scene(self.record) and all(map(self.node, self.essential_roles))

    def node(self, role: str) -> Node:
        """None if there is none, or the user has deleted it."""
        node = self.record.GetNodeReference(role)
        return node if in_scene(node) else None

    def anchor(self) -> Node:
        """The input whose transform the result shares."""
        return self.node("volume") or self.node("segmentation")

    def part(self, role: str, class_name: str, name: str, style: Callable[[Node], None] | None = None) -> Node:
        """The node with this role. The first call makes it, in the result's folder and under the input's transform."""
        if node := self.node(role):
            return node
        hierarchy, folder = slicer.mrmlScene.GetSubjectHierarchyNode(), self._folder()
        node = slicer.mrmlScene.AddNewNodeByClass(class_name, name)
        hierarchy.CreateItem(folder, node)
        if node.IsA("vtkMRMLDisplayableNode"):
            node.CreateDefaultDisplayNodes()
            node.SetAndObserveTransformNodeID(self.anchor().GetTransformNodeID())
        if style:
            style(node)
        self.record.SetNodeReferenceID(role, node.GetID())
        self.state["parts"] = [*dict.fromkeys([*self.state["parts"], role])]
        return node

    def remove_part(self, role: str) -> None:
        if node := self.node(role):
            slicer.mrmlScene.RemoveNode(node)

    def parts(self) -> list[Node]:
        return [node for role in self.state["parts"] if (node := self.node(role))]

    def set_visible(self, visible: bool) -> None:
        for node in self.parts():
            if node.IsA("vtkMRMLDisplayableNode"):
                node.SetDisplayVisibility(visible and not (self.stale and node.IsA("vtkMRMLMarkupsNode")))

    def detach(self) -> None:
        self.removeObservers()
        self._settling = False

    def remove(self) -> None:
        self.detach()
        folder = self._folder()
        for node in [*self.parts(), self.record]:
            slicer.mrmlScene.RemoveNode(node)
        slicer.mrmlScene.GetSubjectHierarchyNode().RemoveItem(folder)

    def watch(self, node: Node, event: int, method: Callable[..., None]) -> None:
        if not self.hasObserver(node, event, method):
            self.addObserver(node, event, method)

    def watch_points(self, markup: Node) -> None:
        self.watch(markup, markup.PointStartInteractionEvent, self._grabbed)
        self.watch(markup, markup.PointModifiedEvent, self._point_modified)
        self.watch(markup, markup.PointEndInteractionEvent, self._released)

    def watch_volume(self) -> None:
        if volume := self.node("volume"):
            for event in (volume.ImageDataModifiedEvent, volume.TransformModifiedEvent, vtkCommand.ModifiedEvent):
                self.watch(volume, event, self.inputs_changed)

    def inputs_changed(self, *_event: object) -> None:
        # Events come in bursts, and hardening a transform takes a node through a wrong place, so look afterwards.
        self._settling = True
        qt.QTimer.singleShot(0, self._settled)

    def check_inputs(self) -> None:
        """Mark the numbers stale if what they were made from has really changed; events also come for less."""
        if self.stale or not self.whole or slicer.mrmlScene.IsClosing():
            return
        try:
            now, then = self.fingerprint(), self.state["fingerprint"]
            same = len(now) == len(then) and np.allclose(now, then, rtol=0, atol=SAME_PLACE_MM)
        except ShapeSegError:
            same = False
        if not same:
            with self.updating():
                self.state["stale"] = True
                for node in self.parts():
                    if node.IsA("vtkMRMLMarkupsNode"):
                        node.SetDisplayVisibility(False)

    def require_current(self) -> None:
        self.check_inputs()
        if self.stale:
            raise self.out_of_date()

    def out_of_date(self) -> ShapeSegError:
        return ShapeSegError(_("The numbers of '{name}' are out of date; update them first.").format(name=self.title))

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Change the state and the nodes in here; the record, the table and the panel follow."""
        self._drawing = True
        try:
            with slicer.util.RenderBlocker():
                yield
                self.fill_table()
        finally:
            self._drawing = False
            self.record.SetParameter("state", json.dumps(self.state))
        self.on_change()

    def fill_table(self) -> None:
        table = self.part("table", "vtkMRMLTableNode", _("{name} measurements").format(name=self.title))
        stale = _("Out of date.") if self.stale else ""
        rows = [(line.label, line.value, f"{stale} {line.note}".strip(), line.group) for line in self.lines]
        set_rows(table, (_("Measurement"), _("Value"), _("Note"), _("Group")), rows)

    def _grabbed(self, *_event: object) -> None:
        self._dragging = True
        self.on_grab()

    def _point_modified(self, *_event: object) -> None:
        if self._drawing or self.stale:
            return
        if self._dragging:
            self.follow_points()
        else:
            self.inputs_changed()

    def _released(self, *_event: object) -> None:
        self._dragging = False
        self.on_release()

    def _settled(self) -> None:
        if not self._settling:
            return
        self._settling = False
        self.check_inputs()
        if not (self._dragging or self.stale):
            self.follow_points()
            self.on_release()

    def _folder(self) -> int:
        # Found through its nodes, since a folder's own ID changes when the scene is loaded.
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        for node in self.parts():
            if item := hierarchy.GetItemByDataNode(node):
                return hierarchy.GetItemParent(item)
        volume = self.node("volume")
        item = volume and hierarchy.GetItemByDataNode(volume)
        return hierarchy.CreateFolderItem(
            hierarchy.GetItemParent(item) if item else hierarchy.GetSceneItemID(), self.title
        )
