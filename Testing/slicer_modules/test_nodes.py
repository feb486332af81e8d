import numpy as np
import slicer
from hypothesis import given
from hypothesis import strategies as st

from AortaMALib.mask import labels_box, segment_labels
from shapeseg.io.mask import onto_grid
from shapeseg.io.segments import AORTA_SEGMENTS
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import add_segments, title_of, volume_node, volume_of
from shapeseg_slicer.result import Line
from shapeseg_slicer.table import table_rows
from slicer_harness import app
from slicer_harness.scenes import rigid_transform


def triple(values):
    return st.tuples(values, values, values)


@given(st.permutations(range(3)), triple(st.sampled_from([-1, 1])), triple(st.integers(-90, 90)), st.floats(0, 0.4))
def test_labels_come_back_from_a_segmentation_on_any_grid_under_any_rigid_transform(order, signs, degrees, tilt):
    voxels = np.pad(np.random.default_rng(0).integers(0, 4, (4, 5, 6), np.uint8), [(1, 2), (3, 0), (2, 1)])
    ijk_to_ras = np.array([[0.7, 0, 0, 10], [0, 0.8, 3 * tilt, -20], [0, 0, 3, -500], [0, 0, 0, 1]])
    volume = volume_node(Volume(voxels, ijk_to_ras[:, [*order, 3]] * [*signs, 1]), "CT")
    segmentation = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    transform = rigid_transform(degrees, [5, 6, 7])
    for node in (volume, segmentation):
        node.SetAndObserveTransformNodeID(transform.GetID())
    add_segments(segmentation, volume_of(volume), AORTA_SEGMENTS)
    box = labels_box(segmentation, segment_labels(segmentation, {}))
    np.testing.assert_array_equal(onto_grid(box, volume_of(volume))[0].voxels, voxels)


def test_a_frame_of_a_sequence_is_named():
    volume = volume_node(Volume(np.zeros((2, 2, 2), np.int16), np.eye(4)), "Cardiac")
    sequence, browser = slicer.vtkMRMLSequenceNode(), slicer.vtkMRMLSequenceBrowserNode()
    for node in (sequence, browser):
        app.scene.AddNode(node)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.AddProxyNode(volume, sequence, False)
    browser.SetSelectedItemNumber(3)
    assert title_of(volume).endswith(", frame 3")


def test_a_note_that_lines_share_is_shown_once_and_marked_on_each():
    rows = table_rows([Line("A", "1", "Cut at 2.5 mm. Unconfirmed.", "Neck"), Line("B", "2", "Unconfirmed.", "Neck")])
    assert [row.cells for row in rows] == [
        ("Neck", "", ""),
        ("A", "1", "¹ ²"),
        ("B", "2", "²"),
        ("¹ Cut at 2.5 mm.", "", ""),
        ("² Unconfirmed.", "", ""),
    ]
