"""What a user does with the scene, for tests."""

import numpy as np
import slicer
import vtk
from scipy.spatial.transform import Rotation

from slicer_harness import app


def open_panel(module):
    panel = slicer.util.getModuleWidget(module).panel
    app.qt.processEvents()
    return panel


def press(panel, button):
    """Click, and wait for whatever that starts."""
    assert button.visible
    assert button.enabled
    button.click()
    settle(panel)


def settle(panel):
    app.qt.processEvents()
    app.wait_until(lambda: not panel.logic.job)
    app.qt.processEvents()


def load_volume(path):
    single_file = 4
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.name.split(".")[0], single_file)


def data_nodes():
    """The IDs of the nodes, and the items of the Data module's tree."""
    hierarchy, items = app.scene.GetSubjectHierarchyNode(), vtk.vtkIdList()
    hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), items, True)
    nodes = {node.GetID() for node in slicer.util.getNodesByClass("vtkMRMLNode") if not node.GetSingletonTag()}
    return nodes, items.GetNumberOfIds()


def rigid_transform(degrees, shift_mm):
    matrix = np.eye(4)
    matrix[:3] = np.c_[Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift_mm]
    node = app.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


def file_under(node, patient_id, day="20250101"):
    """As the DICOM module does."""
    hierarchy = app.scene.GetSubjectHierarchyNode()
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), patient_id)
    study = hierarchy.CreateStudyItem(patient, day)
    hierarchy.SetItemAttribute(patient, "DICOM.PatientID", patient_id)
    hierarchy.SetItemAttribute(study, "DICOM.StudyDate", day)
    hierarchy.CreateItem(study, node)


def erase_the_top(segmentation):
    """Through the call that Segment Editor's effects make."""
    eraser, segment_id = slicer.vtkOrientedImageData(), segmentation.GetSegmentation().GetNthSegmentID(0)
    segmentation.GetBinaryLabelmapRepresentation(segment_id, eraser)
    voxels = vtk.util.numpy_support.vtk_to_numpy(eraser.GetPointData().GetScalars())
    voxels[np.flatnonzero(voxels)[-np.count_nonzero(voxels) // 10 :]] = 0
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    assert logic.SetBinaryLabelmapToSegment(eraser, segmentation, segment_id, logic.MODE_REPLACE)
    app.qt.processEvents()


def save_and_reopen(folder):
    """As after a restart of Slicer: no module has its panel until the scene asks for it."""
    bundle = str(folder / "scene.mrb")
    assert app.scene.WriteToMRB(bundle)
    app.qt.processEvents()
    app.close_scene()
    for module in app.modules.values():
        module.close_widget()
    assert app.scene.ReadFromMRB(bundle, False)
    app.qt.processEvents()


def table_of(node):
    """Label to value and note."""
    rows = range(node.GetNumberOfRows())
    return {node.GetCellText(row, 0): (node.GetCellText(row, 1), node.GetCellText(row, 2)) for row in rows}


def shown_values(panel):
    table = panel.table.widget
    return {table.item(row, 0).text(): table.item(row, 1).text() for row in range(table.rowCount)}


def count_pixels(picture, colour):
    return int((np.abs(picture - 255 * np.array(colour)).max(axis=2) < 30).sum())
