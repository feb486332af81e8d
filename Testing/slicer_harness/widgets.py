"""The CTK and qMRML widgets that the panels use, with the properties and defaults of their C++ headers."""

import slicer
from PySide6 import QtCore, QtWidgets


def plain_property(kind, name, default):
    return QtCore.Property(
        kind, lambda self: vars(self).get(name + "_", default), lambda self, value: setattr(self, name + "_", value)
    )


def holding(owner, child):
    layout = QtWidgets.QHBoxLayout(owner)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(child)
    return child


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    def _collapse(self, collapsed):
        self._collapsed = collapsed
        self.setMaximumHeight(24 if collapsed else 2**24 - 1)

    _collapsed = False
    text = QtCore.Property(str, QtWidgets.QGroupBox.title, QtWidgets.QGroupBox.setTitle)
    collapsed = QtCore.Property(bool, lambda self: self._collapsed, _collapse)


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files = 1, 2
    currentPathChanged = QtCore.Signal(str)
    filters = plain_property(int, "filters", 0x7)
    nameFilters = plain_property("QStringList", "nameFilters", [])
    showHistoryButton = plain_property(bool, "showHistoryButton", True)
    currentPath = QtCore.Property(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))

    def __init__(self):
        super().__init__()
        self._edit = holding(self, QtWidgets.QLineEdit())
        self._edit.textChanged.connect(self.currentPathChanged)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    currentNodeChanged = QtCore.Signal(object)
    nodeTypes = plain_property("QStringList", "nodeTypes", [])
    showChildNodeTypes = plain_property(bool, "showChildNodeTypes", True)
    noneEnabled = plain_property(bool, "noneEnabled", False)
    addEnabled = plain_property(bool, "addEnabled", True)
    removeEnabled = plain_property(bool, "removeEnabled", True)

    def __init__(self):
        super().__init__()
        self._box = holding(self, QtWidgets.QComboBox())
        self._current, self._scene, self._tags = None, None, []

    def setMRMLScene(self, scene):
        for tag in self._tags:
            self._scene.RemoveObserver(tag)
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent) if scene else ()
        self._scene, self._tags = scene, [scene.AddObserver(event, self._follow_scene) for event in events]
        events = (scene.EndImportEvent, scene.EndCloseEvent) if scene else ()
        self._tags += [scene.AddObserver(event, self._rebuild) for event in events]
        self._follow_scene()

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        node = node if node in self._listed() else None
        self._box.clear()
        self._box.addItem(node.GetName() if node else "None")
        if node is not self._current:
            self._current = node
            self.currentNodeChanged.emit(node)

    def _listed(self):
        if self._scene is None:
            return []
        nodes = [node for kind in self.nodeTypes for node in slicer.util.getNodesByClass(kind, self._scene)]
        exact = [node for node in nodes if self.showChildNodeTypes or node.GetClassName() in self.nodeTypes]
        return [node for node in exact if not node.GetHideFromEditors()]

    def _rebuild(self, *_):
        """qMRMLSceneModel empties the list and fills it again, which forgets the choice."""
        self.setCurrentNode(None)
        self._follow_scene()

    def _follow_scene(self, *_):
        listed = self._listed()
        if self._current not in listed:
            self.setCurrentNode(listed[0] if listed and not self.noneEnabled else None)
