import numpy as np
import pytest
import torch
from scipy import ndimage

from shapeseg.aorta.labels import AORTA, LEFT_EXTERNAL_ILIAC, LEFT_ILIAC, RIGHT_EXTERNAL_ILIAC, RIGHT_ILIAC
from shapeseg.tensors import to_array
from shapeseg.volume import Volume
from shapeseg_training.aorta.anatomy_losses import ostia_loss
from shapeseg_training.aorta.contrast import denoise, find_spine, take_out
from shapeseg_training.aorta.dataset import standardise
from shapeseg_training.aorta.decoys import decoy
from shapeseg_training.aorta.folder import read_folder
from shapeseg_training.aorta.held_out_disease import grow_iliac, grow_sac, wind_iliac
from shapeseg_training.aorta.patches import PatchRecipe, make_patches
from shapeseg_training.aorta.scenes import Scene, sac_scene
from shapeseg_training.aorta.source import prepare, trace
from shapeseg_training.aorta.tube_plan import plan_iliac, plan_look_alike, plan_pouch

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


def plain_scene(source, rng):
    return Scene(source, source.vessel_mm[rng.integers(len(source.vessel_mm))])


def patches(source, seed, *, count=3, scene=plain_scene, **options):
    torch.manual_seed(seed)
    recipe = PatchRecipe(**{"shape": (16, 128, 128), "pixel_mm": 1.0, "whole_body": False, **options})
    rng = np.random.default_rng(seed)
    return make_patches([scene(source, rng) for _ in range(count)], recipe, rng)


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
    assert widest_mm(patches(a_source, 0).vessel).max() < 35
    grown = patches(a_source, 1, count=8, scene=sac_scene)
    assert widest_mm(grown.vessel).max() > 65
    for hu, vessel in zip(grown.hu, grown.vessel, strict=True):
        core = ndimage.binary_erosion(to_array(vessel[0]) == 1, np.ones((5, 7, 7)))
        assert not core.any() or np.percentile(to_array(hu[0])[core], 20) > -30


@pytest.mark.parametrize("seed", range(3))
def test_the_pseudo_label_goes_through_the_same_warp_as_the_mask(a_source, seed):
    made = patches(a_source, seed, scene=(plain_scene, sac_scene)[seed % 2])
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


def test_planned_iliacs_start_on_the_real_one_and_some_loop_back_up_or_hold_an_aneurysm(a_source):
    rng = np.random.default_rng(0)
    planned = [(plan_iliac(a_source, iliac, rng), iliac) for iliac in a_source.iliacs * 30]
    planned = [(artery, iliac) for artery, iliac in planned if artery]
    assert len(planned) > 40
    for artery, iliac in planned:
        assert all(np.linalg.norm(iliac.centres_mm - end, axis=1).min() < 1 for end in artery.centres_mm[[0, -1]])
    assert sum(np.diff(artery.centres_mm[:, 2]).max() > 0 for artery, _ in planned) >= 5
    assert sum(artery.radii_mm.max() > 12.5 for artery, _ in planned) >= 5


@pytest.mark.parametrize("seed", range(2))
def test_a_drawn_iliac_stays_joined_to_the_aorta_and_holds_no_fat(a_source, seed):
    def scene(source, rng):
        arteries = [artery for iliac in source.iliacs if (artery := plan_iliac(source, iliac, rng))]
        return Scene(source, source.iliacs[0].centres_mm[50], arteries=arteries, jitter=0)

    made = patches(a_source, seed, count=1, scene=scene, shape=(96, 192, 192))
    vessel = to_array(made.vessel[0, 0]) > 0.5
    sizes = np.bincount(ndimage.label(vessel, np.ones((3, 3, 3)))[0][vessel])
    assert sizes.max() > 0.97 * sizes.sum()
    core = ndimage.binary_erosion(vessel & (to_array(made.side[0, 0].abs()) > 0.5), np.ones((3, 5, 5)))
    assert np.percentile(to_array(made.hu[0, 0])[core], 20) > -30


def test_a_pouch_is_labelled_as_aorta_and_a_look_alike_is_not(a_source):
    z_mm = a_source.course.bottom_mm + 50
    focus_mm = np.r_[a_source.course.at(np.array([z_mm]))[0][0], z_mm]
    rng = np.random.default_rng(1)
    extras = {}, {"arteries": [plan_pouch(a_source, z_mm, rng)]}, {"look_alikes": [plan_look_alike(focus_mm, rng)]}
    plain, pouch, beside = (
        patches(a_source, 0, count=1, scene=lambda source, _, extra=extra: Scene(source, focus_mm, jitter=0, **extra))
        for extra in extras
    )
    assert pouch.vessel.sum() > 1.2 * plain.vessel.sum()
    assert (pouch.side * pouch.vessel).abs().max() < 0.1
    assert beside.vessel.sum().item() == pytest.approx(plain.vessel.sum().item(), rel=0.1)


def test_heatmaps_on_the_marked_ostia_cost_less_than_any_beside_them(a_source):
    scene = Scene(a_source, np.nanmean(a_source.ostia_mm, axis=0), jitter=0, mirror_share=0)
    made = patches(a_source, 2, count=1, scene=lambda *_: scene, shape=(48, 80, 80))
    places_mm = torch.nn.functional.avg_pool2d(made.places_mm[:, 0], 2)
    apart_mm = [(places_mm - torch.tensor(at.tolist())[:, None, None, None]).norm(dim=0) for at in a_source.ostia_mm]
    heat = 5 - torch.stack([*apart_mm, places_mm[2] - a_source.course.renal_mm])[None] ** 2 / 8
    best = ostia_loss(heat, made, [scene])
    assert all(best < ostia_loss(heat.roll(step, axis), made, [scene]) for step in (-1, 1) for axis in (2, 3, 4))


def test_held_out_iliacs_have_their_aneurysm_and_a_stretch_in_the_slice_plane(a_case):
    _, labels = grow_iliac(a_case.scan, Volume(a_case.labels, a_case.scan.ijk_to_ras), 32)
    right = np.isin(labels.voxels, (RIGHT_ILIAC, RIGHT_EXTERNAL_ILIAC))
    assert 2 * np.sqrt(right.sum(axis=(1, 2)).max() / np.pi) == pytest.approx(32, abs=1)
    _, labels = wind_iliac(a_case.scan, Volume(a_case.labels, a_case.scan.ijk_to_ras))
    before, after = (np.isin(marks, (LEFT_ILIAC, LEFT_EXTERNAL_ILIAC)) for marks in (a_case.labels, labels.voxels))
    assert after.any(axis=1).sum(axis=1).max() > 1.5 * before.any(axis=1).sum(axis=1).max()
    assert after.sum() * labels.voxel_mm3 == pytest.approx(before.sum() * a_case.scan.voxel_mm3, rel=0.05)
