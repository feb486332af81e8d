"""What qSlicerSubjectHierarchyPluginLogic does to keep the Data module's tree in step with the scene."""

import slicer
import vtk


def follow(scene):
    scene.AddObserver(scene.NodeAddedEvent, _added)
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _about_to_be_removed)
    for event in (scene.EndImportEvent, scene.EndCloseEvent):
        scene.AddObserver(event, _resolve)
    _resolve(scene)


def _resolve(scene, *_event):
    """Merges a loaded scene's tree into the one in use. Without this, a slice view never returns from a load."""
    slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _added(scene, _event, node):
    if node.IsA("vtkMRMLSubjectHierarchyNode"):
        _resolve(scene)
    elif node.IsA("vtkMRMLDisplayableNode") and not (node.GetHideFromEditors() or scene.IsImporting()):
        hierarchy = scene.GetSubjectHierarchyNode()
        hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _about_to_be_removed(scene, _event, node):
    if scene.IsClosing() or node.IsA("vtkMRMLSubjectHierarchyNode"):
        return
    hierarchy = scene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(node):
        hierarchy.RemoveItem(item, False, False)
