"""The shipped model on real scans."""

import itertools

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.labels import AORTA, EXTERNAL_ILIAC_OF, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.model import VESSEL, AortaModel
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.aorta.region import outline
from shapeseg.aorta.segment import segment, suggest_renal
from shapeseg.errors import ShapeSegError
from shapeseg.io.scan import read_volume
from shapeseg.jobs.aorta import measure_aorta, segment_aorta
from shapeseg.model_file import shipped_model
from shapeseg.progress import silent
from shapeseg.tensors import to_array
from shapeseg.volume import Volume
from shapeseg_training.aorta.held_out_disease import grow_sac
from shapeseg_training.metrics import dice

RENAL_Z_MM = -762.2


@pytest.fixture(scope="module")
def a_case(data):
    """A scan without contrast that the model was not trained on, and its labels."""
    paths = ("imagesTr/kits_00000_nc_0000.nii.gz", "labelsTr/kits_00000_nc.nii.gz")
    return tuple(read_volume(data / "aorta" / path).upright() for path in paths)


@pytest.fixture(scope="module")
def a_result(a_case):
    return segment(a_case[0], device="cpu")


def stored_as(volume, order, flips):
    """The same patient with the array's axes in another order and direction."""
    flipped = [axis for axis in range(3) if flips[axis]]
    voxels = np.flip(volume.voxels.transpose(order), flipped)
    ijk_to_ras = volume.ijk_to_ras[:, [*(2 - axis for axis in order[::-1]), 3]]
    for axis in flipped:
        ijk_to_ras[:, 3] += ijk_to_ras[:, 2 - axis] * (voxels.shape[axis] - 1)
        ijk_to_ras[:, 2 - axis] *= -1
    return Volume(voxels, ijk_to_ras)


def test_a_scan_without_contrast_gives_the_aorta_both_iliacs_and_the_renal_level(a_case, a_result):
    scan, true = a_case
    found = a_result.labels
    assert (found.voxels.shape, found.voxels.dtype) == (scan.voxels.shape, np.uint8)
    np.testing.assert_array_equal(found.ijk_to_ras, scan.ijk_to_ras)
    assert dice(found.voxels == AORTA, true.voxels == AORTA) > 0.9
    assert all(dice(found.voxels == side, true.voxels == side) > 0.7 for side in (RIGHT_ILIAC, LEFT_ILIAC))
    assert all(dice(found.voxels == side, true.voxels == side) > 0.6 for side in EXTERNAL_ILIAC_OF.values())
    assert a_result.renal_ras[2] == pytest.approx(RENAL_Z_MM, abs=3)
    assert a_result.warnings == ()


def test_all_48_ways_of_storing_a_scan_give_the_same_mask(a_case):
    scan = a_case[0].crop(np.s_[48:60, 50:230, 130:330])
    expected = segment(scan).labels
    for order, flips in itertools.product(itertools.permutations(range(3)), itertools.product((0, 1), repeat=3)):
        found = segment(stored_as(scan, order, flips)).labels
        np.testing.assert_array_equal(found.voxels, stored_as(expected, order, flips).voxels)


@pytest.mark.parametrize("tilt_deg", [6, 30])
def test_a_scan_on_an_oblique_grid_gives_the_same_aorta(a_case, a_result, tilt_deg):
    ijk_to_ras = np.eye(4)
    ijk_to_ras[:3, :3] = Rotation.from_euler("xz", [tilt_deg] * 2, degrees=True).as_matrix() * [1.2, 1.2, 2.5]
    ijk_to_ras[:3, 3] = a_result.renal_ras - ijk_to_ras[:3, :3] @ [110, 110, 35]
    grid = Grid((60, 220, 220), ijk_to_ras)
    found = segment(Volume(to_array(resample(a_case[0], grid)), ijk_to_ras)).labels
    expected = resample(Volume(a_result.labels.voxels > 0, a_result.labels.ijk_to_ras), grid) > 0.5
    assert dice(found.voxels > 0, to_array(expected)) > 0.92


def test_a_100_mm_sac_fits(a_case):
    scan, true = grow_sac(*a_case, 100)
    assert dice(segment(scan).labels.voxels == AORTA, true.voxels == AORTA) > 0.93


def test_the_region_grows_from_a_speck_to_the_whole_vessel():
    phantom = aneurysm_phantom(sac_mm=70)
    scan, true = phantom.scan.upright(), phantom.labels.upright()
    speck = np.zeros(true.voxels.shape, bool)
    speck[tuple(true.to_ijk(phantom.renal_ras).round().astype(int)[::-1])] = True
    fine = outline(scan, Volume(speck, scan.ijk_to_ras), AortaModel.load(shipped_model("aorta")), silent)
    found_ml = (fine.outputs[VESSEL] > 0).sum() * fine.channel(VESSEL).voxel_mm3 / 1000
    assert found_ml == pytest.approx(np.count_nonzero(true.voxels) * true.voxel_mm3 / 1000, rel=0.1)


def test_both_pieces_of_an_aorta_whose_arch_is_out_of_view_are_kept(data):
    scan, true = (
        read_volume(data / "aorta" / path).upright().crop(np.s_[:70, :, :])
        for path in ("imagesTr/ricord_001012_nc_0000.nii.gz", "labelsTr/ricord_001012_nc.nii.gz")
    )
    result = segment(scan)
    assert ndimage.label(result.labels.voxels)[1] == ndimage.label(true.voxels)[1] == 2
    assert result.renal_ras is None


@pytest.mark.parametrize("part", [np.s_[:60], np.s_[245:]], ids=["thighs", "head"])
def test_a_part_of_the_body_without_an_aorta_is_refused(data, part):
    scan = read_volume(data / "aorta/imagesTr/tcga_DEA4MA_nc_0000.nii.gz").upright()
    with pytest.raises(ShapeSegError, match="No aorta"):
        segment(scan.crop((part, slice(None), slice(None))))


@pytest.mark.parametrize(("axes", "cause"), [((1,), "front"), ((1, 2), "front"), ((0,), "head")])
def test_a_header_that_contradicts_the_anatomy_is_refused(a_case, axes, cause):
    with pytest.raises(ShapeSegError, match=f"header.*{cause}"):
        segment(Volume(np.flip(a_case[0].voxels, axes), a_case[0].ijk_to_ras))


def test_the_renal_level_is_suggested_on_the_axis_of_a_given_mask(a_case):
    scan, true = a_case
    renal_ras, _ = suggest_renal(scan, true)
    assert renal_ras[2] == pytest.approx(RENAL_Z_MM, abs=3)
    assert true.voxels[tuple(true.to_ijk(renal_ras).round().astype(int)[::-1])] == AORTA


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_gives_the_mask_of_the_cpu(a_case, a_result):
    assert dice(segment(a_case[0], device="cuda").labels.voxels > 0, a_result.labels.voxels > 0) > 0.99


def test_a_short_wide_ascending_aorta_is_not_measured_as_a_sac_at_the_masks_end(data):
    sheet = measure_aorta(segment_aorta(data / "aorta/imagesTr/interobs_05_ce_0000.nii.gz"))
    # Its label gives 45.6 mm.
    assert 40 < sheet["thoracic_max_diameter_mm"] < 50
