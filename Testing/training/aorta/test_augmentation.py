import numpy as np
import pytest
import torch
from scipy import ndimage

from shapeseg.aorta.labels import AORTA
from shapeseg.tensors import to_array
from shapeseg.volume import Volume
from shapeseg_training.aorta.contrast import denoise, find_spine, take_out
from shapeseg_training.aorta.dataset import standardise
from shapeseg_training.aorta.decoys import decoy
from shapeseg_training.aorta.folder import read_folder
from shapeseg_training.aorta.held_out_sacs import grow_sac
from shapeseg_training.aorta.patches import PatchRecipe, make_patches
from shapeseg_training.aorta.source import prepare, trace

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def a_case(data):
    """A real scan with contrast, a 17 mm aorta and both iliacs."""
    return standardise(
        next(entry for entry in read_folder(data / "aorta", "Tr", lambda entry: entry) if entry.name == "btcv_0027")
    )


@pytest.fixture(scope="module")
def a_source(a_case):
    return prepare(a_case, CPU)


def patches(source, seed, *, count=3, **options):
    torch.manual_seed(seed)
    recipe = PatchRecipe(**{"shape": (16, 128, 128), "pixel_mm": 1.0, "whole_body": False, **options})
    return make_patches([source] * count, recipe, np.random.default_rng(seed))


def widest_mm(vessel):
    return 2 * (vessel.sum(dim=(-2, -1)).amax(dim=-1).ravel() / np.pi).sqrt()


def test_taking_the_contrast_out_leaves_blood_at_its_plain_value_and_fat_and_bone_as_they_were(a_case):
    level = np.s_[45:60]
    hu, aorta = denoise(a_case.scan.voxels[level], 10), a_case.labels[level] == AORTA
    outside_mm = ndimage.distance_transform_edt(~aorta)
    spine = find_spine(hu, outside_mm, trace(a_case).centre_mm[level])
    plain = take_out(hu, spine, outside_mm, aorta_hu=np.median(hu[aorta]))
    assert np.median(hu[aorta]) > 110
    assert 30 < np.median(plain[aorta]) < 50
    assert np.median(plain[spine]) == pytest.approx(np.median(hu[spine]), abs=2)
    assert np.median(plain[spine]) > 150
    np.testing.assert_allclose(plain[hu < 0], hu[hu < 0], atol=1e-3)


def test_sacs_grow_far_past_the_real_aorta_and_hold_no_fat(a_source):
    assert widest_mm(patches(a_source, 0, sac_share=0).vessel).max() < 35
    grown = patches(a_source, 1, count=8, sac_share=1)
    assert widest_mm(grown.vessel).max() > 65
    for hu, vessel in zip(grown.hu, grown.vessel, strict=True):
        core = ndimage.binary_erosion(to_array(vessel[0]) == 1, np.ones((5, 7, 7)))
        assert not core.any() or np.percentile(to_array(hu[0])[core], 20) > -30


@pytest.mark.parametrize("seed", range(3))
def test_the_pseudo_label_goes_through_the_same_warp_as_the_mask(a_source, seed):
    made = patches(a_source, seed)
    inside, bright = made.vessel > 0.5, made.pseudo_label > np.exp(-0.5)
    assert 2 * (inside & bright).sum() / (inside.sum() + bright.sum()) > 0.85
    assert made.hu.isfinite().all()


def test_the_same_seed_makes_the_same_patches(a_source):
    assert torch.equal(patches(a_source, 5, count=1).hu, patches(a_source, 5, count=1).hu)


def test_a_decoy_has_a_body_and_no_vessel():
    made = patches(decoy(0, CPU), 0, shape=(16, 96, 96), pixel_mm=3.0, whole_body=True)
    assert (made.hu > 0).any()
    assert not made.vessel.any()


def test_a_held_out_sac_has_its_stated_width_and_leaves_the_spine_alone(a_case):
    scan, labels = grow_sac(a_case.scan, Volume(a_case.labels, a_case.scan.ijk_to_ras), 60)
    widest = labels.voxels[(labels.voxels == AORTA).sum(axis=(1, 2)).argmax()] == AORTA
    assert 2 * np.sqrt(widest.sum() / np.pi) == pytest.approx(60, abs=0.5)
    behind = np.s_[:, : np.argwhere(labels.voxels)[:, 1].min() - 5]
    np.testing.assert_array_equal(scan.voxels[behind], a_case.scan.voxels[behind])
