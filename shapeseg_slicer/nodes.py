"""Between the engine's arrays and MRML nodes."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk

from shapeseg.errors import ShapeSegError
from shapeseg.io.segments import Segment
from shapeseg.volume import Volume

Node = Any
CHECKSUM_VOXELS = 2**24


def in_scene(node: Node | None) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def to_world(node: Node) -> np.ndarray:
    """From the node's own coordinates to the scene's, 4 × 4."""
    matrix = vtk.vtkMatrix4x4()
    if parent := node.GetParentTransformNode():
        if not parent.IsTransformToWorldLinear():
            message = _(
                "'{name}' is under a non-linear transform, which Slicer also adds to a tilted or unevenly spaced DICOM"
                " series; right-click that transform's icon in the Data module and choose 'Harden transform'."
            )
            raise ShapeSegError(message.format(name=node.GetName()))
        parent.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def volume_of(node: Node) -> Volume:
    """A view of the node's voxels, placed where the scene shows them."""
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None:
        raise ShapeSegError(_("'{name}' holds no image.").format(name=node.GetName()))
    ijk_to_local = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(ijk_to_local)
    return Volume(slicer.util.arrayFromVolume(node), to_world(node) @ slicer.util.arrayFromVTKMatrix(ijk_to_local))


def volume_node(volume: Volume, name: str) -> Node:
    return slicer.util.addVolumeFromArray(volume.voxels, volume.ijk_to_ras, slicer.mrmlScene.GenerateUniqueName(name))


def title_of(volume: Node) -> str:
    """Its name and, if it shows one frame of a sequence, which."""
    for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
        if browser.IsProxyNodeID(volume.GetID()):
            return _("{name}, frame {frame}").format(name=volume.GetName(), frame=browser.GetSelectedItemNumber())
    return volume.GetName()


def fingerprint_of(volume: Volume, step: int = 1) -> list[float]:
    """A checksum of every `step`th row, then the volume's place."""
    return [zlib.crc32(np.ascontiguousarray(volume.voxels[:, ::step]).data), *volume.ijk_to_ras[:3].ravel()]


def volume_fingerprint(node: Node) -> list[float]:
    volume = volume_of(node)
    return fingerprint_of(volume, step=1 + volume.voxels.size // CHECKSUM_VOXELS)


def box_round(voxels: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds all that is not zero."""
    plane = np.asarray(voxels.any(axis=0))
    used = map(np.flatnonzero, (voxels.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)))
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in used)


def add_segments(segmentation: Node, labels: Volume, segments: Mapping[int, Segment]) -> None:
    """One segment for each label that is present. `labels` is in the scene's coordinates."""
    box = box_round(labels.voxels)
    ijk_to_local = slicer.util.vtkMatrixFromArray(np.linalg.solve(to_world(segmentation), labels.ijk_to_ras))
    for label, segment in segments.items():
        if (mask := labels.voxels[box] == label).any():
            image = slicer.vtkOrientedImageData()
            image.SetExtent([end for side in box[::-1] for end in (side.start, side.stop - 1)])
            image.SetImageToWorldMatrix(ijk_to_local)
            image.GetPointData().SetScalars(numpy_to_vtk(mask.astype(np.uint8).ravel(), deep=True))
            name = segmentation.AddSegmentFromBinaryLabelmapRepresentation(image, segment.name, list(segment.colour))
            added = segmentation.GetSegmentation().GetSegment(name)
            added.SetTag(added.GetTerminologyEntryTagName(), segment.terminology)


def style_markup(node: Node, colour: Sequence[float], *, glyph_scale: float, draggable: bool = False) -> None:
    node.SetLocked(not draggable)
    display = node.GetDisplayNode()
    display.SetColor(colour)
    display.SetSelectedColor(colour)
    display.SetGlyphScale(glyph_scale)
    display.SetTextScale(2.8)
    display.SetPointLabelsVisibility(False)
    display.SetPropertiesLabelVisibility(False)


def style_calliper(line: Node, colour: Sequence[float]) -> None:
    style_markup(line, colour, glyph_scale=1.2)
    line.GetDisplayNode().SetLineThickness(0.35)
    line.GetDisplayNode().SetOccludedVisibility(True)
    line.GetDisplayNode().SetOccludedOpacity(1.0)
    # Slicer's own length is rounded unlike the table's, and on a film its millimetres may be no such thing.
    line.GetMeasurement("length").SetEnabled(False)


def points_of(markup: Node) -> np.ndarray:
    return slicer.util.arrayFromMarkupsControlPoints(markup, world=True)


def set_points(markup: Node, points_ras: np.ndarray) -> None:
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(np.asarray(points_ras, float).reshape(-1, 3), deep=True))
    # One call would do, but only a pending modification keeps a curve from being rebuilt after every point.
    with slicer.util.NodeModify(markup):
        markup.SetControlPointPositionsWorld(points)


def set_rows(table: Node, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    columns = [vtk.vtkStringArray() for _heading in headings]
    for row in rows:
        for column, text in zip(columns, row, strict=True):
            column.InsertNextValue(text)
    with slicer.util.NodeModify(table):
        table.RemoveAllColumns()
        for column, heading in zip(columns, headings, strict=True):
            column.SetName(heading)
            table.AddColumn(column)
        table.SetUseColumnTitleAsColumnHeader(True)
        table.SetLocked(True)
