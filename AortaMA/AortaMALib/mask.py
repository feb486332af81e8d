"""Any segmentation node as the engine's labels."""

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import vtk_to_numpy

from shapeseg.aorta.labels import AORTA
from shapeseg.errors import ShapeSegError
from shapeseg.io.mask import onto_grid
from shapeseg.io.segments import aorta_label_named
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import Node, box_round, to_world, volume_of


def segment_labels(node: Node, earlier: dict[str, int]) -> dict[str, int]:
    """The label of each segment of the vessel: by its name, by its earlier label, or as the only one that is shown."""
    segments, display = node.GetSegmentation(), node.GetDisplayNode()
    names = {segment_id: segments.GetSegment(segment_id).GetName() for segment_id in segments.GetSegmentIDs()}
    labels = {key: label for key, name in names.items() if (label := aorta_label_named(name) or earlier.get(key))}
    if AORTA in labels.values():
        return dict(sorted(labels.items(), key=lambda entry: entry[1]))
    others = [segment_id for segment_id in names if segment_id not in labels]
    shown = [
        segment_id
        for segment_id in others
        if len(others) == 1 or not display or display.GetSegmentVisibility(segment_id)
    ]
    if len(shown) != 1:
        message = _("'{name}' has no segment named 'Aorta'; rename the aorta's segment, or hide all the others.")
        raise ShapeSegError(message.format(name=node.GetName()))
    return {shown[0]: AORTA, **labels}


def labels_box(node: Node, labels: dict[str, int]) -> Volume:
    """The smallest box of voxels that holds these segments, placed where the scene shows it."""
    node.CreateBinaryLabelmapRepresentation()
    segment_ids, values = vtk.vtkStringArray(), vtk.vtkIntArray()
    for segment_id, label in labels.items():
        segment_ids.InsertNextValue(segment_id)
        values.InsertNextValue(label)
    image = slicer.vtkOrientedImageData()
    extent = slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS
    node.GenerateMergedLabelmapForAllSegments(image, extent, None, segment_ids, values)
    scalars = None if image.IsEmpty() else image.GetPointData().GetScalars()
    if scalars is None or scalars.GetRange()[1] == 0:
        raise ShapeSegError(_("The aorta's segment in '{name}' is empty.").format(name=node.GetName()))
    merged = Volume(
        vtk_to_numpy(scalars).reshape(image.GetDimensions()[::-1]).astype(np.uint8), _placement(node, image)
    )
    return merged.crop(box_round(merged.voxels))


def labels_in_field(node: Node, box: Volume) -> Volume:
    """Without a scan: the labels within the whole field of view, whose edge tells where the vessel was cut."""
    field = reference_grid(node)
    # A surface has no field of view: Slicer makes up a grid that touches it on all sides.
    if field and node.GetSegmentation().IsSourceRepresentationImageData():
        return onto_grid(box, field)[0]
    ijk_to_ras = box.ijk_to_ras.copy()
    ijk_to_ras[:3, 3] = box.to_ras([-2, -2, -2])
    return Volume(np.pad(box.voxels, 2), ijk_to_ras)


def reference_grid(node: Node) -> Volume | None:
    """The grid that the segmentation was drawn on, with no voxels in memory."""
    converter, image = slicer.vtkSegmentationConverter, slicer.vtkOrientedImageData()
    geometry = node.GetSegmentation().GetConversionParameter(converter.GetReferenceImageGeometryParameterName())
    if not geometry or not converter.DeserializeImageGeometry(geometry, image, False):
        return None
    return Volume(np.broadcast_to(np.uint8(0), image.GetDimensions()[::-1]), _placement(node, image))


def scan_of(node: Node, candidate: Node | None) -> Node | None:
    """The volume that the segmentation was drawn on: the one it names, or the candidate if its grid is the same."""
    if named := node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()):
        return named
    if candidate and (grid := reference_grid(node)):
        scan = volume_of(candidate)
        if grid.voxels.shape == scan.voxels.shape and np.allclose(grid.ijk_to_ras, scan.ijk_to_ras, atol=0.01):
            return candidate
    return None


def _placement(node: Node, image: Node) -> np.ndarray:
    """An oriented image counts its voxels from its extent's corner, not from zero."""
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    ijk_to_ras = to_world(node) @ slicer.util.arrayFromVTKMatrix(matrix)
    ijk_to_ras[:, 3] = ijk_to_ras @ [*image.GetExtent()[::2], 1]
    return ijk_to_ras
