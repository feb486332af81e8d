"""DICOM slices that Slicer has stacked evenly, or by their files' names, though their headers say otherwise.

Only the DICOM module corrects that, with a transform, and not for a multi-frame file or when that setting is off.
"""

import json
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from AortaMALib.ct import WARNINGS_ATTRIBUTE
from shapeseg.aorta.vessels import unit
from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_frames import Frame, survey
from shapeseg.io.dicom_grid import ASTRAY_MM
from shapeseg.io.dicom_pixels import read_stored
from shapeseg.io.dicom_series import find_stacks
from shapeseg.io.dicom_volume import read_frames
from shapeseg_slicer.acquisition import acquisition_of
from shapeseg_slicer.nodes import Node, series_files, volume_node

REREAD_ROLE = "ShapeSeg.Reread"
# A gap or a wrong order moves most slices, so a few headers show it, and a sound series costs no wait.
HEADERS_READ = 32


def is_misplaced(node: Node) -> bool:
    image = node.GetImageData()
    if not image or acquisition_of(node):
        return False
    frames = _some_frames(series_files(node), image.GetDimensions()[::-1])
    if len(frames) < 2:
        return False
    directions = np.eye(3)
    node.GetIJKToRASDirections(directions)
    shown_mm = np.outer([*frames], directions[:, 2] * node.GetSpacing()[2])
    true_mm = np.array([frame.position_lps for frame in frames.values()]) - frames[0].position_lps
    astray_mm = _seen_from_a_slice(shown_mm, directions.T[:2]) - _seen_from_a_slice(true_mm, frames[0].axes_lps)
    worst_k = [*frames][np.abs(astray_mm).max(axis=1).argmax()]
    # Hardening the DICOM module's transform resamples the slices into their places, and may keep their number.
    return bool(np.abs(astray_mm).max() > ASTRAY_MM) and _holds_unchanged(node, worst_k, frames[worst_k])


def rightly_placed(node: Node) -> Node:
    """The node or, if Slicer has misplaced its slices, one beside it that holds its files as the engine reads them."""
    if not is_misplaced(node):
        return node
    if not (reread := node.GetNodeReference(REREAD_ROLE)):
        stacks = find_stacks([frame for path in series_files(node) for frame in survey(path).frames])
        if len(stacks) != 1:
            message = _("'{name}' is not one pass over the patient; load one acquisition of the series by itself.")
            raise ShapeSegError(message.format(name=node.GetName()))
        dicom = read_frames(stacks[0].frames, f"'{node.GetName()}'")
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        reread = volume_node(dicom.volume, _("{name} in place").format(name=node.GetName()))
        reread.SetAttribute(WARNINGS_ATTRIBUTE, json.dumps(dicom.warnings))
        reread.SetAndObserveTransformNodeID(node.GetTransformNodeID())
        hierarchy.CreateItem(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)), reread)
        node.SetNodeReferenceID(REREAD_ROLE, reread.GetID())
    return reread


def _some_frames(paths: list[Path], shape: tuple[int, ...]) -> dict[int, Frame]:
    """By their k, from the first to the last. Empty unless the files are a DICOM CT of this shape."""
    if len(paths) == 1:
        frames = dict(enumerate(survey(paths[0]).frames))
    elif len(paths) == shape[0]:
        chosen_k = np.unique(np.linspace(0, len(paths) - 1, HEADERS_READ).round().astype(int)).tolist()
        frames = {k: frame for k in chosen_k for frame in survey(paths[k]).frames}
    else:
        return {}
    return frames if 0 in frames and (max(frames) + 1, *frames[0].shape) == shape else {}


def _holds_unchanged(node: Node, k: int, frame: Frame) -> bool:
    # A multi-frame file gets no transform that could have been hardened.
    if frame.index:
        return True
    slope, intercept = frame.rescale
    values_hu, voxels = read_stored(frame.path)[0][0] * slope + intercept, slicer.util.arrayFromVolume(node)
    # Add Data reverses the slices where that makes the axes right-handed.
    return any(np.allclose(plane, values_hu, atol=1) for plane in (voxels[k], voxels[-1 - k]))


def _seen_from_a_slice(offsets_mm: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """How far each offset goes along the slice's two axes and in all, which no rigid transform changes."""
    return np.abs(np.column_stack([*(offsets_mm @ unit(axis) for axis in axes), np.linalg.norm(offsets_mm, axis=1)]))
