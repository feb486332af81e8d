"""A volume node as the engine's scan, the same as the command line reads from its files."""

import json
from dataclasses import replace

import numpy as np

from shapeseg.io.dicom_frames import Frame, read_dataset, survey
from shapeseg.io.dicom_padding import padding_range_hu, turn_padding_to_air
from shapeseg.io.scan import Scan, open_scan
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import Node, slices_of, source_files

WARNINGS_ATTRIBUTE = "ShapeSeg.Warnings"
PADDING_ATTRIBUTE = "ShapeSeg.PaddingHU"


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
