"""A volume node as the engine's film."""

from dataclasses import replace

import numpy as np

from shapeseg.chest.film import Film, volume_refusal
from shapeseg.io.dicom_frames import is_dicom
from shapeseg.io.itk import to_image
from shapeseg.io.radiograph_dicom import Header, read_header
from shapeseg.io.radiograph_itk import film_from_image
from shapeseg_slicer.nodes import Node, source_files, volume_of


def film_of(node: Node, header: Header) -> Film:
    """One slice in any plane, placed where the scene shows it."""
    volume = volume_of(node)
    if min(volume.voxels.shape[:3]) > 1:
        raise volume_refusal(len(volume.voxels))
    return replace(film_from_image(to_image(volume)), **header._asdict())


def header_of(node: Node) -> Header:
    """From the DICOM file, if there is one. The node's own spacing may be a default, or dots per inch."""
    for path in source_files(node):
        if is_dicom(path):
            return read_header(path, volume_of(node).voxels.shape[1:3])
    return Header(None, None, None)


def to_ras(film: Film, points_px: np.ndarray) -> np.ndarray:
    return points_px @ film.ijk_to_ras[:3, :2].T + film.ijk_to_ras[:3, 3]


def to_px(film: Film, points_ras: np.ndarray) -> np.ndarray:
    """A point that was dragged off the film in a 3D view falls back on to it."""
    return np.linalg.solve(film.ijk_to_ras[:3, :3], (points_ras - film.ijk_to_ras[:3, 3]).T).T[:, :2]
