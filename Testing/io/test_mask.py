import numpy as np
import pytest
import SimpleITK as sitk

from ct_files import assert_same, save, small_ct
from shapeseg import ShapeSegError
from shapeseg.io.mask import onto_grid, read_mask
from shapeseg.io.results import write_segmentation
from shapeseg.io.segments import AORTA_SEGMENTS, Segment, aorta_label_named
from shapeseg.volume import Volume

CT = small_ct()
VOXELS = np.zeros(CT.voxels.shape, np.uint8)
VOXELS[5:, 8:14, 10:19], VOXELS[1:5, 8:11, 10:13], VOXELS[2:5, 9:13, 16:19] = 1, 2, 3
LABELS = Volume(VOXELS, CT.ijk_to_ras)
BINARY = Volume(np.sign(VOXELS), CT.ijk_to_ras)


def named(name):
    return Segment(name, (0, 0, 0), AORTA_SEGMENTS[1].structure)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64])
def test_labels_of_any_type_become_bytes(tmp_path, dtype):
    labels = read_mask(save(Volume(VOXELS.astype(dtype), CT.ijk_to_ras), tmp_path / "mask.nii.gz"))
    assert_same(labels, LABELS)
    assert labels.voxels.dtype == np.uint8


def test_five_labels_are_read_by_value_and_by_name(tmp_path):
    five = Volume(VOXELS.copy(), CT.ijk_to_ras)
    five.voxels[:3][VOXELS[:3] > 1] += 2
    assert_same(read_mask(five), five)
    write_segmentation(path := tmp_path / "aorta.seg.nrrd", five, [AORTA_SEGMENTS])
    assert_same(read_mask(path), five)


@pytest.mark.parametrize("value", [True, 2, 52, 255])
def test_a_single_value_is_the_aorta(value):
    assert_same(read_mask(Volume((VOXELS > 0) * value, CT.ijk_to_ras)), BINARY)


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (VOXELS * 0, "empty"),
        (CT.voxels, "has values from"),
        (VOXELS / 3, "has values"),
        (VOXELS * np.nan, "has values"),
    ],
)
def test_what_is_no_mask_is_refused(voxels, cause):
    with pytest.raises(ShapeSegError, match=cause):
        read_mask(Volume(voxels, CT.ijk_to_ras))


def test_a_slicer_segmentation_is_read_by_name_across_layers(tmp_path):
    layers = np.stack([np.ones_like(VOXELS), np.choose(VOXELS, [0, 52, 1, 7]).astype(np.uint8)], axis=-1)
    names = [{1: named("body")}, {52: named("aorta"), 1: named("iliac_artery_right"), 7: named("Left CIA")}]
    write_segmentation(path := tmp_path / "total.seg.nrrd", Volume(layers, CT.ijk_to_ras), names)
    assert_same(read_mask(path), LABELS)
    assert_same(read_mask(sitk.ReadImage(str(path))), LABELS)


def test_one_unnamed_segment_is_the_aorta_and_several_are_ambiguous(tmp_path):
    write_segmentation(path := tmp_path / "drawn.seg.nrrd", BINARY, [{1: named("Segment_1")}])
    assert_same(read_mask(path), BINARY)
    write_segmentation(path, LABELS, [{1: named("Segment_1"), 2: named("Segment_2")}])
    with pytest.raises(ShapeSegError, match=r"'Segment_2'.*none is named 'aorta'"):
        read_mask(path)


def test_names_mean_labels():
    assert [aorta_label_named(segment.name) for segment in AORTA_SEGMENTS.values()] == list(AORTA_SEGMENTS)
    assert [aorta_label_named(name) for name in ("iliac_vena_left", "Aortic valve", "liver")] == [None] * 3


@pytest.mark.parametrize(
    ("name", "label"),
    [
        *[(name, 1) for name in ("AbdominalAorta", "AAA", "Thrombus", "lumen_1", "Mural thrombus", "Aorto-iliac")],
        *[("Right iliac aneurysm", 2), ("RCIA", 2), ("leftIliac", 3)],
        *[("REIA", 4), ("external_iliac_artery_left", 5), ("External iliac vein left", None), ("External wall", None)],
        *[(name, None) for name in ("Para-aortic lymph nodes", "Portal thrombus", "Bowel wall", "Segment_1", "")],
    ],
)
def test_names_as_people_write_them(name, label):
    assert aorta_label_named(name) == label


def test_iliacs_are_not_measured_in_place_of_an_unnamed_aorta(tmp_path):
    write_segmentation(path := tmp_path / "a.seg.nrrd", LABELS, [{1: named("Segment_1"), 2: named("Right iliac")}])
    with pytest.raises(ShapeSegError, match="none is named 'aorta'"):
        read_mask(path)


@pytest.mark.parametrize(("lumen", "thrombus"), [(1, 2), (2, 1), (1, 3)])
def test_lumen_and_thrombus_are_not_taken_for_aorta_and_iliac(lumen, thrombus):
    k, j, i = np.indices((80, 64, 64))
    radius = np.hypot(i - 32, j - 32)
    voxels = np.select([radius < 10, (radius < 27) & (abs(k - 40) < 15)], [lumen, thrombus])
    with pytest.raises(ShapeSegError, match="lumen and thrombus"):
        read_mask(Volume(voxels, np.diag([1.0, 1, 2, 1])))


def test_a_cropped_flipped_or_finer_mask_lands_on_the_scan():
    finer = np.diag([1, 1, 1 / 3, 1])
    finer[2, 3] = -1 / 3
    for other in (
        LABELS.crop(np.s_[1:, 8:14, 10:19]),
        LABELS.upright(),
        Volume(VOXELS.repeat(3, 0), CT.ijk_to_ras @ finer),
    ):
        labels, warnings = onto_grid(other, CT)
        np.testing.assert_array_equal(labels.voxels, VOXELS)
        assert labels.ijk_to_ras is CT.ijk_to_ras
        assert not warnings


def test_a_mask_outside_the_scan_is_reported():
    labels, warnings = onto_grid(LABELS, CT.crop(np.s_[:7, :, :]))
    np.testing.assert_array_equal(labels.voxels, VOXELS[:7])
    assert "outside the scan" in warnings[0]
    with pytest.raises(ShapeSegError, match="does not belong to this scan"):
        onto_grid(Volume(VOXELS, np.eye(4)), CT)
