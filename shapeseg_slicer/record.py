"""What a result keeps in the scene: its nodes, in one folder, and a hidden record that ties them together.

All that a result knows is in its record, so a saved scene brings it back alive.
"""

import json
from collections.abc import Callable
from typing import Any, ClassVar

import slicer
from slicer.i18n import tr as _

from shapeseg.errors import ShapeSegError
from shapeseg_slicer.module import MODULE_ATTRIBUTE, RECORD_CLASS
from shapeseg_slicer.nodes import Node, in_scene

FORMAT_VERSION = 1


class Recorded:
    module_name: ClassVar[str]
    essential_roles: ClassVar[tuple[str, ...]]
    """Deleting one of these nodes ends the result. Any other is made again when it is next drawn."""

    def __init__(self, record: Node) -> None:
        super().__init__()
        self.record = record
        self.state: dict[str, Any] = json.loads(record.GetParameter("state"))
        if self.state["format_version"] > FORMAT_VERSION:
            raise ShapeSegError(_("This scene was saved by a newer ShapeSeg; update ShapeSeg to work on its results."))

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

    def save_state(self) -> None:
        self.record.SetParameter("state", json.dumps(self.state))

    def remove_nodes(self) -> None:
        folder = self._folder()
        for node in [*self.parts(), self.record]:
            slicer.mrmlScene.RemoveNode(node)
        slicer.mrmlScene.GetSubjectHierarchyNode().RemoveItem(folder)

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
