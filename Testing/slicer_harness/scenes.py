"""What a user does with the scene, for tests."""

import re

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


def erase_the_top(segmentation, index=0):
    """A tenth of this segment, through Segment Editor's logic."""
    eraser, segment_id = slicer.vtkOrientedImageData(), segmentation.GetSegmentation().GetNthSegmentID(index)
    segmentation.GetBinaryLabelmapRepresentation(segment_id, eraser)
    voxels = vtk.util.numpy_support.vtk_to_numpy(eraser.GetPointData().GetScalars())
    voxels[np.flatnonzero(voxels)[: -np.count_nonzero(voxels) // 10]] = 0
    editor, settings = slicer.vtkSlicerSegmentEditorLogic(), app.scene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
    editor.SetMRMLScene(app.scene)
    editor.SetSegmentEditorNode(settings)
    editor.SetSegmentationNode(segmentation)
    editor.SetSourceVolumeNode(segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole()))
    editor.ModifySegmentByLabelmap(segmentation, segment_id, eraser, editor.ModificationModeRemove, True, True)
    app.scene.RemoveNode(settings)
    app.qt.processEvents()


def save_as_files(folder):
    """As the Save dialog does: each file is named after its node, without the characters that Slicer bans."""
    for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
        listed = node.GetSaveWithScene() and not node.GetHideFromEditors()
        if storage := listed and node.AddDefaultStorageNode() and node.GetStorageNode():
            # In lower case, since Windows tells no difference.
            name = re.sub(r"[^a-z0-9 _.()$!~#'%^{}-]", "", node.GetName().lower()).strip()
            storage.SetFileName(str(folder / f"{name}.{storage.GetDefaultWriteFileExtension()}"))
            assert storage.WriteData(node)
    app.scene.SetRootDirectory(str(folder))
    assert app.scene.Commit(str(folder / "scene.mrml"))
    return folder / "scene.mrml"


def reopen(path, *, restart=True):
    """After a restart of Slicer, no module has its panel until the scene asks for it."""
    app.qt.processEvents()
    app.close_scene()
    for module in app.modules.values() if restart else ():
        module.close_widget()
    app.scene.SetURL(str(path))
    assert app.scene.ReadFromMRB(str(path), False) if path.suffix == ".mrb" else app.scene.Import()
    app.qt.processEvents()


def save_and_reopen(folder, *, restart=True):
    assert app.scene.WriteToMRB(str(folder / "scene.mrb"))
    reopen(folder / "scene.mrb", restart=restart)


def table_of(node):
    """Label to value and note."""
    rows = range(node.GetNumberOfRows())
    return {node.GetCellText(row, 0): (node.GetCellText(row, 1), node.GetCellText(row, 2)) for row in rows}


def shown_values(panel):
    table = panel.table.widget
    return {table.item(row, 0).text(): table.item(row, 1).text() for row in range(table.rowCount)}


def count_pixels(picture, colour):
    return int((np.abs(picture - 255 * np.array(colour)).max(axis=2) < 30).sum())
