"""A series from Slicer's DICOM module is the same CT as on the command line."""

from functools import cache

import numpy as np
import pytest
import slicer

import shapeseg
from AortaMALib.logic import AortaLogic
from ct_files import assert_same, ct_slices, enhanced, small_ct, write_dicom
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.errors import ShapeSegError
from shapeseg.io.scan import read_scan
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import points_of, volume_of
from slicer_harness.dicom_module import add_acquisition_transform, load_series
from slicer_harness.scenes import erase_the_top, open_panel, press, rigid_transform, save_and_reopen, settle


def regridded(volume, *, step_mm=None, tilt_deg=0):
    ijk_to_ras, tilt = volume.ijk_to_ras.copy(), np.radians(tilt_deg)
    ijk_to_ras[2, 2] = step_mm or ijk_to_ras[2, 2]
    ijk_to_ras[1:3, 1] = ijk_to_ras[1, 1] * np.array([np.cos(tilt), np.sin(tilt)])
    return Volume(volume.voxels, ijk_to_ras)


def rounded(tilt_deg=0):
    slices = ct_slices(regridded(small_ct(), step_mm=0.625, tilt_deg=tilt_deg))
    for dataset in slices:
        dataset.ImagePositionPatient = np.round(dataset.ImagePositionPatient, 2).tolist()
    return slices


def tilted():
    return ct_slices(regridded(small_ct(), tilt_deg=18))


def uneven(slices):
    return [dataset for k, dataset in enumerate(slices) if k not in (4, 5, 8)]


def shifted():
    slices = ct_slices(small_ct())
    slices[5].ImagePositionPatient[0] += 4
    return slices


def padded(stored, *, signed):
    scan = small_ct()
    voxels = scan.voxels.astype(int)
    voxels[:, :2] = stored - 1024
    slices = ct_slices(Volume(voxels, scan.ijk_to_ras), PixelRepresentation=signed)
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "US", stored % 2**16)
    return slices


SERIES = {
    "padded below air, and uneven": lambda: uneven(padded(-2000, signed=1)),
    "padded above bone": lambda: padded(63536, signed=0),
    "even": lambda: ct_slices(small_ct()),
    "rounded": rounded,
    "tilted": tilted,
    "tilted and rounded": lambda: rounded(18),
    "uneven": lambda: uneven(ct_slices(small_ct())),
    "tilted and uneven": lambda: uneven(tilted()),
    "multi-frame": lambda: [enhanced(ct_slices(small_ct()))],
    "multi-frame, from the head down": lambda: [enhanced(ct_slices(small_ct())[::-1])],
    "multi-frame, tilted and uneven": lambda: [enhanced(uneven(tilted()))],
}


@pytest.fixture
def sent(monkeypatch):
    """The CT that the button hands to the network."""
    volumes = []

    def submit(_logic, _job, arguments, *_):
        volumes.append(Volume(arguments["voxels"], arguments["ijk_to_ras"]))

    monkeypatch.setattr(AortaLogic, "submit", submit)

    def start(node):
        open_panel("AortaMA").logic.start(node)
        return volumes.pop()

    return start


@pytest.mark.parametrize("kind", SERIES)
def test_the_network_gets_the_command_lines_volume(kind, sent, tmp_path):
    folder = write_dicom(tmp_path, SERIES[kind]())
    assert_same(sent(load_series(folder)), read_scan(folder).volume)


@pytest.mark.parametrize("kind", ["rounded", "tilted", "uneven"])
@pytest.mark.parametrize("by_add_data", [False, True])
def test_a_series_that_came_without_the_transform_is_put_right(kind, by_add_data, sent, tmp_path):
    folder = write_dicom(tmp_path, SERIES[kind]())
    if by_add_data:
        node = slicer.modules.volumes.logic().AddArchetypeVolume(str(folder / "IM3"), "CT", 0)
    else:
        (node := load_series(folder)).SetAndObserveTransformNodeID(None)
    found, expected = sent(node), read_scan(folder).volume
    np.testing.assert_array_equal(found.voxels, expected.voxels)
    np.testing.assert_allclose(found.ijk_to_ras, expected.ijk_to_ras, atol=0.01)
    # Add Data stacks these files by their names, which are shuffled.
    assert bool(slicer.util.getNodes("* in place")) == (by_add_data or kind == "uneven")


def test_a_series_that_was_resampled_since_is_left_as_it_is(sent, tmp_path):
    node = load_series(write_dicom(tmp_path, SERIES["uneven"]()))
    shape = slicer.util.arrayFromVolume(node).shape
    node.HardenTransform()
    hardened = slicer.util.arrayFromVolume(node)
    assert hardened.shape == shape
    np.testing.assert_array_equal(sent(node).voxels, hardened)


def test_a_real_tilted_and_uneven_series_may_lie_under_a_further_transform(sent, data):
    folder, transform = data / "aorta/dicom/tilted_uneven_head", rigid_transform([5, 0, 10], [20, 0, -40])
    node, expected = load_series(folder), read_scan(folder).volume
    node.GetParentTransformNode().SetAndObserveTransformNodeID(transform.GetID())
    expected = Volume(expected.voxels, slicer.util.arrayFromTransformMatrix(transform) @ expected.ijk_to_ras)
    assert_same(sent(node), expected)


def test_a_single_slice_such_as_a_film_lies_where_its_transform_puts_it(tmp_path):
    node = load_series(write_dicom(tmp_path, ct_slices(small_ct())[:1]))
    expected = volume_of(node).ijk_to_ras
    node.SetSpacing(1, 1, node.GetSpacing()[2])
    add_acquisition_transform(node, ct_slices(small_ct())[:1])
    assert node.GetParentTransformNode()
    np.testing.assert_allclose(volume_of(node).ijk_to_ras, expected, atol=1e-6)


def test_slices_that_the_command_line_refuses_are_refused(sent, tmp_path):
    with pytest.raises(ShapeSegError, match="shifted sideways"):
        sent(load_series(write_dicom(tmp_path, shifted())))


@cache
def narrow_ct():
    scan = aneurysm_phantom().scan.crop((slice(None), slice(60, 200), slice(105, 245)))
    return Volume(scan.voxels[::2, ::2, ::2], scan.ijk_to_ras * [2, 2, 2, 1])


def test_the_sheet_is_the_command_lines_and_stays_live_through_a_save_and_an_edit(tmp_path, view):
    slices = ct_slices(regridded(narrow_ct(), tilt_deg=10))
    folder = write_dicom(tmp_path / "series", slices[:30] + slices[31:])
    found = shapeseg.segment_aorta(folder)
    expected = shapeseg.measure_aorta(found)
    panel = open_panel("AortaMA")
    load_series(folder)
    press(panel, panel.run)
    assert panel.error.text == ""
    result = panel.logic.current
    assert_same(result.inputs().labels, found.labels)
    values = expected.sheet.values
    assert {key: result.sheet.values[key] for key in values} == pytest.approx(values, abs=0.3)
    assert [row.note for row in result.sheet.rows] == [row.note for row in expected.sheet.rows]
    assert "unevenly spaced" in panel.warnings.text
    np.testing.assert_allclose(points_of(result.node("renal"))[0], found.renal_ras, atol=1e-3)

    view("Red")
    for path in folder.iterdir():
        path.unlink()
    save_and_reopen(tmp_path)
    panel = open_panel("AortaMA")
    result = panel.logic.current
    assert {key: result.current_sheet().values[key] for key in values} == pytest.approx(values, abs=0.3)
    erase_the_top(result.node("segmentation"))
    press(panel, panel.measure_again)
    assert result.sheet["max_diameter_mm"].value == pytest.approx(expected["max_diameter_mm"], abs=0.3)
    result.node("volume").SetAndObserveTransformNodeID(None)
    settle(panel)
    assert result.stale
