"""Between the engine's arrays and MRML nodes."""

import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk

from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_grid import EvenGrid
from shapeseg.io.segments import Segment
from shapeseg.volume import Volume
from shapeseg_slicer.acquisition import acquisition_of

Node = Any
CHECKSUM_VOXELS = 2**24


def in_scene(node: Node | None) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def frame_of(node: Node) -> str | None:
    """The ID of the linear transform that moves the node, for its results to share."""
    return (node.GetParentTransformNode() if acquisition_of(node) else node).GetTransformNodeID()


def to_world(node: Node) -> np.ndarray:
    """From the node's own coordinates to the scene's, 4 × 4."""
    matrix, parent = vtk.vtkMatrix4x4(), node.GetParentTransformNode()
    if (acquisition := acquisition_of(node)) and acquisition.even_grid.complete:
        return to_world(parent) @ acquisition.to_parent
    if parent and not parent.IsTransformToWorldLinear():
        message = _(
            "'{name}' is under a non-linear transform; right-click that transform's icon in the Data module and choose"
            " 'Harden transform'."
        )
        raise ShapeSegError(message.format(name=node.GetName()))
    if parent:
        parent.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def volume_of(node: Node) -> Volume:
    """The node's voxels, placed where the scene shows them. They are a view, unless the slices are uneven."""
    volume, uneven = slices_of(node)
    return uneven.filled(volume.voxels, volume.ijk_to_ras)[0] if uneven else volume


def slices_of(node: Node) -> tuple[Volume, EvenGrid | None]:
    """A view of the voxels, and the grid on to which they have yet to be put if they are uneven."""
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None:
        raise ShapeSegError(_("'{name}' holds no image.").format(name=node.GetName()))
    ijk_to_local = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(ijk_to_local)
    local = Volume(slicer.util.arrayFromVolume(node), slicer.util.arrayFromVTKMatrix(ijk_to_local))
    if (acquisition := acquisition_of(node)) and not acquisition.even_grid.complete and acquisition.fits(local):
        local_to_world = to_world(node.GetParentTransformNode()) @ acquisition.to_parent
        return Volume(local.voxels, local_to_world @ local.ijk_to_ras), acquisition.even_grid
    return Volume(local.voxels, to_world(node) @ local.ijk_to_ras), None


def source_files(node: Node) -> list[Path]:
    """Its first file in the DICOM database and the file that it is stored in, as far as they are there."""
    uids, storage = (node.GetAttribute("DICOM.instanceUIDs") or "").split(), node.GetStorageNode()
    names = [slicer.dicomDatabase.fileForInstance(uids[0]) if uids else None, storage and storage.GetFileName()]
    return _existing(names)


def series_files(node: Node) -> list[Path]:
    """The files that its slices were read from, in their order, as far as they are there."""
    uids, storage = (node.GetAttribute("DICOM.instanceUIDs") or "").split(), node.GetStorageNode()
    stored = [storage.GetNthFileName(index) for index in range(storage.GetNumberOfFileNames())] if storage else []
    return _existing(map(slicer.dicomDatabase.fileForInstance, uids) if uids else stored) or source_files(node)


def _existing(names: Iterable[str | bytes | None]) -> list[Path]:
    # VTK gives a name that is not UTF-8 as bytes.
    return [path for name in names if name and (path := Path(os.fsdecode(name))).is_file()]


def name_uniquely(node: Node, name: str) -> None:
    """Slicer saves each node in a file of its name, less any unusual characters, and one would overwrite the other."""
    others = [other for other in slicer.util.getNodesByClass("vtkMRMLStorableNode") if other is not node]
    taken = {_file_stem(other.GetName() or "") for other in others if not other.GetHideFromEditors()}
    names = chain([name], (f"{name} ({number})" for number in count(2)))
    node.SetName(next(name for name in names if _file_stem(name) not in taken))


def _file_stem(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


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
    volume, uneven = slices_of(node)
    places_k = uneven.places_k.tolist() if uneven else []
    return [*fingerprint_of(volume, step=1 + volume.voxels.size // CHECKSUM_VOXELS), *places_k]


def box_round(voxels: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds all that is not zero."""
    plane = np.asarray(voxels.any(axis=0))
    used = map(np.flatnonzero, (voxels.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)))
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in used)


def draw_on(segmentation: Node, node: Node, volume: Volume) -> None:
    """Give the segmentation the grid of `volume`, which is that of `node` only if its slices are even."""
    converter, grid = slicer.vtkSegmentationConverter, slicer.vtkOrientedImageData()
    grid.SetDimensions(volume.voxels.shape[2::-1])
    grid.SetImageToWorldMatrix(_ijk_to_local(segmentation, volume))
    geometry = converter.SerializeImageGeometry(grid)
    segmentation.GetSegmentation().SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)
    segmentation.SetNodeReferenceID(segmentation.GetReferenceImageGeometryReferenceRole(), node.GetID())


def _ijk_to_local(node: Node, volume: Volume) -> Any:
    return slicer.util.vtkMatrixFromArray(np.linalg.solve(to_world(node), volume.ijk_to_ras))


def add_segments(segmentation: Node, labels: Volume, segments: Mapping[int, Segment]) -> None:
    """One segment for each label that is present. `labels` is in the scene's coordinates."""
    box = box_round(labels.voxels)
    ijk_to_local = _ijk_to_local(segmentation, labels)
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
