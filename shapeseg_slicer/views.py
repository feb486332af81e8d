"""Pointing Slicer's views at a result."""

import numpy as np
import slicer
from numpy.typing import ArrayLike

from shapeseg_slicer.nodes import Node


def set_layout(arrangement: int) -> None:
    for layout in slicer.util.getNodesByClass("vtkMRMLLayoutNode"):
        layout.SetViewArrangement(arrangement)


def background_volume() -> Node | None:
    layers = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    return layers and slicer.mrmlScene.GetNodeByID(layers.GetBackgroundVolumeID() or "")


def aim_slice(name: str, center_ras: np.ndarray, right_ras: np.ndarray, up_ras: np.ndarray, span_mm: ArrayLike) -> None:
    """Centre the view on a point, with these unit vectors along its sides and at least `span_mm` of each in sight."""
    # Slicer has no views when it runs without its window.
    if not (node := slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")):
        return
    slice_to_ras = np.eye(4)
    slice_to_ras[:3] = np.column_stack([right_ras, up_ras, np.cross(right_ras, up_ras), center_ras])
    width, height, depth = node.GetFieldOfView()
    zoom = np.divide(span_mm, (width, height)).max()
    with slicer.util.NodeModify(node):
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(width * zoom, height * zoom, depth)
        slicer.util.updateVTKMatrixFromArray(node.GetSliceToRAS(), slice_to_ras)
        node.UpdateMatrices()


def aim_cameras(model: Node) -> None:
    """Look at the model from the front."""
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode"):
        # Fits the view's box and its axis labels round what is shown.
        view.InvokeEvent(view.ResetFocalPointRequestedEvent)
    bounds = np.zeros(6)
    model.GetRASBounds(bounds)
    center_ras, size_mm = bounds.reshape(3, 2).mean(axis=1), np.ptp(bounds.reshape(3, 2), axis=1).max()
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        distance_mm = 0.6 * size_mm / np.tan(np.radians(camera.GetViewAngle() / 2))
        camera.SetFocalPoint(center_ras)
        camera.SetPosition(center_ras + np.array([0, distance_mm, 0]))
        camera.SetViewUp(0, 0, 1)
        camera.SetParallelScale(0.6 * size_mm)
        camera.ResetClippingRange()
