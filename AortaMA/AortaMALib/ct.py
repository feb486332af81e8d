"""A volume node as the engine's scan, the same as the command line reads from its files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from shapeseg.aorta.vessels import unit
from shapeseg.io.dicom_frames import Frame, read_dataset, survey
from shapeseg.io.dicom_grid import ASTRAY_MM
from shapeseg.io.dicom_padding import padding_range_hu, turn_padding_to_air
from shapeseg.io.scan import Scan, open_scan, read_scan
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import Node, slices_of, source_files, volume_node

WARNINGS_ATTRIBUTE = "ShapeSeg.Warnings"
PADDING_ATTRIBUTE = "ShapeSeg.PaddingHU"
REREAD_ROLE = "ShapeSeg.Reread"


def ct_of(node: Node) -> Scan:
    """Its values have not been looked at."""
    (volume, uneven), warnings = slices_of(node), json.loads(node.GetAttribute(WARNINGS_ATTRIBUTE) or "[]")
    if padding_hu := _padding_hu(node):
        voxels = volume.voxels.astype(np.result_type(volume.voxels, np.int16))
        for plane in voxels:
            turn_padding_to_air(plane, padding_hu)
        volume = Volume(voxels, volume.ijk_to_ras)
    if uneven:
        volume, filling = uneven.filled(volume.voxels, volume.ijk_to_ras)
        warnings += filling
    return replace(open_scan(volume), warnings=tuple(warnings))


def _padding_hu(node: Node) -> list[float]:
    """The range of values that mark what the scanner didn't see. The node keeps it, as its files may go away."""
    if node.GetAttribute(PADDING_ATTRIBUTE) is None and (frames := _frames_of(node)):
        padding_hu = padding_range_hu(read_dataset(frames[0].path), frames[0].rescale)
        node.SetAttribute(PADDING_ATTRIBUTE, json.dumps(padding_hu))
    return json.loads(node.GetAttribute(PADDING_ATTRIBUTE) or "[]")


def _frames_of(node: Node) -> list[Frame]:
    """Those of its first file, if that is a DICOM CT."""
    paths = source_files(node)
    return survey(paths[0]).frames if paths else []


def misread_file(node: Node) -> Path | None:
    """The multi-frame file whose slices Slicer has misplaced. It spaces them evenly and adds no transform."""
    frames, image = _frames_of(node), node.GetImageData()
    if len(frames) < 2 or not image or (len(frames), *frames[0].shape) != image.GetDimensions()[::-1]:
        return None
    directions = np.eye(3)
    node.GetIJKToRASDirections(directions)
    shown_mm = np.outer(range(len(frames)), directions[:, 2] * node.GetSpacing()[2])
    true_mm = np.array([frame.position_lps for frame in frames]) - frames[0].position_lps
    astray_mm = _seen_from_a_slice(shown_mm, directions.T[:2]) - _seen_from_a_slice(true_mm, frames[0].axes_lps)
    return frames[0].path if np.abs(astray_mm).max() > ASTRAY_MM else None


def rightly_placed(node: Node) -> Node:
    """The node or, if Slicer has misplaced its slices, one beside it that holds the file as the engine reads it."""
    if not (path := misread_file(node)):
        return node
    if not (reread := node.GetNodeReference(REREAD_ROLE)):
        scan, hierarchy = read_scan(path), slicer.mrmlScene.GetSubjectHierarchyNode()
        reread = volume_node(scan.volume, _("{name} in place").format(name=node.GetName()))
        reread.SetAttribute(WARNINGS_ATTRIBUTE, json.dumps(scan.warnings))
        reread.SetAndObserveTransformNodeID(node.GetTransformNodeID())
        hierarchy.CreateItem(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)), reread)
        node.SetNodeReferenceID(REREAD_ROLE, reread.GetID())
    return reread


def _seen_from_a_slice(offsets_mm: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """How far each offset goes along the slice's two axes and in all, which no rigid transform changes."""
    return np.abs(np.column_stack([*(offsets_mm @ unit(axis) for axis in axes), np.linalg.norm(offsets_mm, axis=1)]))
