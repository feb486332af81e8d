"""Loading a CT series as Slicer's DICOMScalarVolumePlugin does: its real reader, then its check of the geometry."""

import numpy as np
import pydicom
import slicer
import vtk

from slicer_harness import app
from slicer_harness.scenes import file_under

CORNER_TOLERANCE_MM = 1e-3
LPS_TO_RAS = np.array([-1, -1, 1])


def load_series(folder):
    headers = {path: pydicom.dcmread(path, stop_before_pixels=True) for path in folder.iterdir()}
    paths = sorted(headers, key=lambda path: _depth_mm(headers[path])) if len(headers) > 1 else [*headers]
    reader = slicer.vtkITKArchetypeImageSeriesScalarReader()
    reader.SetArchetype(str(paths[0]))
    for path in paths:
        reader.AddFileName(str(path))
        app.dicom_files[headers[path].SOPInstanceUID] = str(path)
    reader.SetSingleFile(0)
    reader.SetOutputScalarTypeToNative()
    reader.SetDesiredCoordinateOrientationToNative()
    reader.SetUseNativeOriginOn()
    reader.SetDICOMImageIOApproachToGDCM()
    reader.Update()
    image = vtk.vtkImageData()
    image.DeepCopy(reader.GetOutput())
    image.SetSpacing(1, 1, 1)
    image.SetOrigin(0, 0, 0)
    node = app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "2: CT")
    node.SetAndObserveImageData(image)
    node.SetRASToIJKMatrix(reader.GetRasToIjkMatrix())
    node.CreateDefaultDisplayNodes()
    node.SetAttribute("DICOM.instanceUIDs", " ".join(headers[path].SOPInstanceUID for path in paths))
    file_under(node, headers[paths[0]].PatientID)
    # Slicer doesn't look at the positions inside a multi-frame file.
    if len(paths) == image.GetDimensions()[2]:
        add_acquisition_transform(node, [headers[path] for path in paths])
    return node


def _depth_mm(header):
    return np.cross(*np.reshape(header.ImageOrientationPatient, (2, 3))) @ np.array(header.ImagePositionPatient)


def _corners_ras(header):
    """[row, column, RAS]"""
    sides_mm = np.array([header.Columns, header.Rows]) * header.PixelSpacing[::-1]
    across, down = np.reshape(header.ImageOrientationPatient, (2, 3)) * sides_mm[:, None]
    return (np.array([[0 * across, across], [down, down + across]]) + header.ImagePositionPatient) * LPS_TO_RAS


def add_acquisition_transform(node, headers):
    """A grid with a displacement at each corner of each slice."""
    columns, rows, slices = node.GetImageData().GetDimensions()
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    k, j, i = np.indices((slices, 2, 2))
    loaded_ras = np.stack([i * columns, j * rows, k, 1 + 0 * k], axis=-1) @ slicer.util.arrayFromVTKMatrix(matrix)[:3].T
    displacements_mm = np.array([*map(_corners_ras, headers)]) - loaded_ras
    if np.abs(displacements_mm).max() <= CORNER_TOLERANCE_MM:
        return
    grid, transform, directions = vtk.vtkImageData(), slicer.vtkOrientedGridTransform(), vtk.vtkMatrix4x4()
    grid.SetOrigin(node.GetOrigin())
    grid.SetDimensions(2, 2, slices)
    grid.SetSpacing(np.multiply(node.GetSpacing(), [columns, rows, 1]))
    grid.AllocateScalars(vtk.VTK_DOUBLE, 3)
    node.GetIJKToRASDirectionMatrix(directions)
    transform.SetGridDirectionMatrix(directions)
    transform.SetDisplacementGridData(grid)
    parent = app.scene.AddNewNodeByClass("vtkMRMLGridTransformNode", node.GetName() + " acquisition transform")
    parent.SetAndObserveTransformToParent(transform)
    slicer.util.arrayFromGridTransform(parent)[:] = displacements_mm
    node.SetAndObserveTransformNodeID(parent.GetID())
