"""What the command writes opens in the right place in Slicer, and what Slicer saves is a mask for the command."""

import numpy as np
import pytest
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy

from analytic_aorta import Aorta
from ct_files import assert_same, ct_around, save
from shapeseg.cli import main
from shapeseg.io.mask import onto_grid, read_mask
from shapeseg.io.segments import AORTA_SEGMENTS
from shapeseg_slicer.nodes import volume_node


def test_results_open_in_slicer_and_come_back(tmp_path):
    aorta = Aorta(tilt_deg=25, azimuth_deg=40)
    labels = aorta.mask((1.5, 1.5, 3.0))
    scan, mask = save(ct_around(labels), tmp_path / "ct.nrrd"), save(labels, tmp_path / "mask.nrrd")
    renal = ",".join(map(str, aorta.at(aorta.renal_s)))
    assert main(["aorta", str(scan), "--mask", str(mask), "--renal", renal, "-o", str(tmp_path)]) == 0

    def loaded(kind, name):
        node = slicer.mrmlScene.AddNewNodeByClass(kind)
        node.AddDefaultStorageNode(str(tmp_path / name))
        assert node.GetStorageNode().ReadData(node)
        return node

    node, ct = loaded("vtkMRMLSegmentationNode", "aorta.seg.nrrd"), volume_node(ct_around(labels), "CT")
    for segment_id, label in zip(node.GetSegmentation().GetSegmentIDs(), np.unique(labels.voxels)[1:], strict=True):
        segment, expected = node.GetSegmentation().GetSegment(segment_id), AORTA_SEGMENTS[label]
        assert (segment.GetName(), segment.GetTerminology()) == (expected.name, expected.terminology)
        assert segment.GetColor() == pytest.approx(expected.colour)
        drawn = slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, ct)
        np.testing.assert_array_equal(drawn > 0, labels.voxels == label)

    surface_ras = vtk_to_numpy(loaded("vtkMRMLModelNode", "aorta.stl").GetPolyData().GetPoints().GetData())
    inside_ras = labels.to_ras(np.argwhere(labels.voxels)[:, ::-1])
    np.testing.assert_allclose(surface_ras.max(axis=0), inside_ras.max(axis=0), atol=3)
    curve = slicer.util.arrayFromMarkupsControlPoints(loaded("vtkMRMLMarkupsCurveNode", "centerline.mrk.json"))
    np.testing.assert_allclose(curve[-1], aorta.centerline[-1], atol=4)

    node.GetStorageNode().SetCropToMinimumExtent(True)
    assert node.GetStorageNode().WriteData(node)
    saved = read_mask(tmp_path / "aorta.seg.nrrd")
    assert saved.voxels.size < labels.voxels.size
    assert_same(onto_grid(saved, labels)[0], labels)
