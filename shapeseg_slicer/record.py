"""What a result keeps in the scene: its nodes, in one folder, and a hidden record that ties them together.

All that a result knows is in its record, so a saved scene brings it back alive.
"""

import json
import statistics
from collections.abc import Callable
from typing import Any, ClassVar

import slicer
from slicer.i18n import tr as _

from shapeseg.errors import ShapeSegError
from shapeseg_slicer.module import MODULE_ATTRIBUTE, RECORD_CLASS
from shapeseg_slicer.nodes import Node, frame_of, in_scene, name_uniquely

FORMAT_VERSION = 1
SEGMENTATION_CLASS = "vtkMRMLSegmentationNode"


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
        # Segment Editor moves a segmentation beside its volume anyway, and DICOM export looks for its study there.
        parent = self._beside_the_input() if class_name == SEGMENTATION_CLASS else self._folder()
        node = slicer.mrmlScene.AddNewNodeByClass(class_name, name)
        slicer.mrmlScene.GetSubjectHierarchyNode().CreateItem(parent, node)
        if node.IsA("vtkMRMLStorableNode"):
            name_uniquely(node, name)
        if node.IsA("vtkMRMLDisplayableNode"):
            node.CreateDefaultDisplayNodes()
            node.SetAndObserveTransformNodeID(frame_of(self.anchor()))
        if style:
            style(node)
        self.record.SetNodeReferenceID(role, node.GetID())
        self.state["parts"] = [*dict.fromkeys([*self.state["parts"], role])]
        return node

    def mend_names(self) -> None:
        """A scene that is added to another brings names that are taken."""
        for node in self.parts():
            if node.IsA("vtkMRMLStorableNode"):
                name_uniquely(node, node.GetName())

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
        items = [hierarchy.GetItemByDataNode(node) for node in self.parts() if not node.IsA(SEGMENTATION_CLASS)]
        if parents := [hierarchy.GetItemParent(item) for item in items if item]:
            return statistics.mode(parents)
        return hierarchy.CreateFolderItem(self._beside_the_input(), self.title)

    def _beside_the_input(self) -> int:
        hierarchy, anchor = slicer.mrmlScene.GetSubjectHierarchyNode(), self.anchor()
        item = anchor and hierarchy.GetItemByDataNode(anchor)
        return hierarchy.GetItemParent(item) if item else hierarchy.GetSceneItemID()
