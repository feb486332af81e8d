"""Centerlines and sections, on shapes whose answers are known."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from analytic_aorta import Aorta, capsule, drawn, errors, moved, random_case, tolerance
from real_shapes import aneurysm_diameters_mm, vmtk_distances_mm
from shapeseg.aorta.measure import measure
from shapeseg.aorta.sheet import Landmarks
from shapeseg.aorta.trace import trace
from shapeseg.errors import ShapeSegError
from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume

BENT = Aorta(bend_deg=50, tilt_deg=20, oval=0.85)
BOX = (-45, -45, -70), (60, 45, 70), (1, 1, 2)


@pytest.fixture(scope="module")
def bent():
    return BENT.mask((1, 1, 2))


def beyond_tolerance(found):
    return {key: error for key, error in found.items() if abs(error) > tolerance(key)}


def widest_mm(mask):
    return measure(trace(mask))["max_diameter_mm"].value


def tube(r, a, s, radius_mm=10):
    return capsule(r, a, s, (0, 0, -500), (0, 0, 500), radius_mm)


@pytest.mark.parametrize("seed", range(4), ids=["tilted", "bent", "oval", "lopsided"])
def test_an_analytic_aorta_is_measured_truly_before_and_after_a_rigid_motion(seed):
    aorta, spacing_mm = random_case(seed)
    mask = aorta.mask(spacing_mm)
    assert not beyond_tolerance(errors(aorta, mask))
    assert not beyond_tolerance(errors(aorta, *moved(mask, np.random.default_rng(seed))))


def test_the_centerline_follows_a_sharp_neck():
    aorta = Aorta(bend_deg=75, bend_length_mm=20, bend_s=60)
    mask = aorta.mask((1, 1, 1.5))
    assert KDTree(aorta.centerline).query(trace(mask).aorta.points_ras)[0].max() < 1
    assert not beyond_tolerance(errors(aorta, mask))


@settings(max_examples=4)
@given(order=st.sampled_from(list(permutations(range(3)))), flips=st.sets(st.integers(0, 2)))
def test_the_order_of_storage_changes_nothing(bent, order, flips):
    ijk_to_ras = bent.ijk_to_ras.copy()
    for axis in flips:
        ijk_to_ras[:, 3] += ijk_to_ras[:, 2 - axis] * (bent.voxels.shape[axis] - 1)
        ijk_to_ras[:, 2 - axis] *= -1
    voxels = np.flip(bent.voxels, tuple(flips)).transpose(order).copy()
    stored = Volume(voxels, ijk_to_ras[:, [2 - axis for axis in order[::-1]] + [3]])
    assert errors(BENT, stored) == pytest.approx(errors(BENT, bent))


@settings(max_examples=6)
@given(tilt_deg=st.floats(0, 60), slice_mm=st.floats(1, 3), radius_mm=st.floats(8, 18))
def test_a_tilted_tube_that_the_scan_cuts_keeps_its_diameter(tilt_deg, slice_mm, radius_mm):
    axis = np.array([np.sin(np.radians(tilt_deg)), 0, np.cos(np.radians(tilt_deg))])
    corner = np.array([(30 * axis[0] + radius_mm) / axis[2] + 6, radius_mm + 6, 30])
    mask = drawn(lambda *ras: capsule(*ras, -500 * axis, 500 * axis, radius_mm), -corner, corner, (0.9, 0.9, slice_mm))
    sheet = measure(trace(mask))
    assert sheet["max_diameter_mm"].value == pytest.approx(2 * radius_mm, abs=0.7)
    assert sheet["axial_diameter_mm"].value == pytest.approx(2 * radius_mm / axis[2], abs=1.2)


def test_a_sheared_grid_is_measured_in_the_patient():
    shear = np.array([[1, 0, 0, 0], [0, 1, 0.35, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    mask = drawn(lambda r, a, s: tube(r, a + 0.35 * s, s, 14), *BOX)
    assert widest_mm(Volume(mask.voxels, shear @ mask.ijk_to_ras)) == pytest.approx(28, abs=0.5)


def test_a_slab_thinner_than_the_sac_is_wide_is_measured_across_the_vessel():
    assert widest_mm(drawn(lambda *ras: tube(*ras, 25), (-35, -35, 0), (35, 35, 24), (1, 1, 3))) == pytest.approx(
        50, abs=0.5
    )


@pytest.mark.parametrize(("offset_mm", "radius_mm", "across_mm"), [(0, 35, 70), (20, 30, 60), (20, 15, 45)])
def test_a_round_or_saccular_sac_is_measured_wall_to_wall(offset_mm, radius_mm, across_mm):
    center = (offset_mm, 0, 0)
    mask = drawn(lambda *ras: tube(*ras) | capsule(*ras, center, center, radius_mm), *BOX)
    assert widest_mm(mask) == pytest.approx(across_mm, abs=0.7)


def test_side_branches_are_neither_wall_nor_iliacs():
    def branched(*ras):
        return tube(*ras) | capsule(*ras, (0, 0, 20), (50, 0, 10), 3) | capsule(*ras, (0, 0, 10), (-40, 0, 10), 3)

    vessels = trace(drawn(branched, *BOX))
    assert not vessels.bifurcates
    assert np.nanmax(vessels.aorta.major_mm) == pytest.approx(20, abs=1.5)


@pytest.mark.parametrize("value", [1, 255])
def test_a_mask_with_one_label_is_split_by_its_shape(bent, value):
    vessels = trace(Volume((bent.voxels > 0) * np.uint8(value), bent.ijk_to_ras))
    assert np.linalg.norm(vessels.aorta.points_ras[-1] - BENT.axis[-1]) < 7
    for side, iliac in ((1, vessels.right_iliac), (-1, vessels.left_iliac)):
        assert np.linalg.norm(iliac.points_ras[-1] - BENT.axis[-1] - 50 * BENT.iliac_heading(side)) < 2.5


def test_a_mask_cropped_to_its_extent_is_not_taken_as_cut_by_the_scan(bent):
    (extent,) = ndimage.find_objects(np.minimum(bent.voxels, 1))
    assert not beyond_tolerance(errors(BENT, bent.crop(extent)))


def candy_cane(top_s):
    """An arch whose 34 mm ascending limb lies in front, over a 44 mm abdominal sac."""

    def inside(r, a, s):
        radius_mm = np.where(s > 0, 15 + a / 17.5, np.where(a > 0, 17, 13))
        cane = (np.hypot(np.hypot(a, np.maximum(s, 0)) - 35, r) < radius_mm) & ((a < 0) | (s > -80))
        return cane | capsule(r, a, s, (0, -35, -260), (0, -35, -260), 22)

    return drawn(inside, (-30, -65, -330), (30, 60, top_s), (1, 1, 2.5))


@pytest.mark.parametrize(("top_s", "pieces"), [(60, 1), (-5, 2)], ids=["whole arch", "arch out of view"])
def test_the_chest_and_the_abdomen_have_their_own_maxima(top_s, pieces):
    sheet = measure(trace(candy_cane(top_s)))
    assert len(sheet.vessels.branches) == pieces
    assert sheet["max_diameter_mm"].value == pytest.approx(44, abs=0.7)
    assert sheet["thoracic_max_diameter_mm"].value == pytest.approx(34, abs=0.7)
    assert not sheet.warnings


def test_a_scan_of_the_chest_alone_has_no_abdominal_diameter():
    sheet = measure(trace(candy_cane(60).crop((slice(90, None), slice(None), slice(None)))))
    assert "above the abdomen" in sheet["max_diameter_mm"].reason
    assert sheet["thoracic_max_diameter_mm"].value == pytest.approx(34, abs=0.7)


def test_lung_beside_the_aorta_marks_the_chest():
    mask = drawn(lambda r, a, s: tube(r, a, s, np.clip(10 + s / 10, 10, 14)), (-45, -45, -120), (45, 45, 70), (1, 1, 2))
    lung = drawn(lambda r, a, s: (r < -18) & (s > 10), (-45, -45, -120), (45, 45, 70), (1, 1, 2))
    sheet = measure(trace(mask, Volume(np.where(lung.voxels, -850, 40), mask.ijk_to_ras)))
    assert sheet["max_diameter_mm"].value == pytest.approx(20, abs=0.5)
    assert sheet["thoracic_max_diameter_mm"].value == pytest.approx(28, abs=0.5)


@pytest.mark.parametrize(("side", "cause"), [(0, "empty"), (5, "no vessel"), (170, "too much")])
def test_what_cannot_be_an_aorta_is_refused(side, cause):
    voxels = np.zeros((180, 180, 180), np.uint8)
    voxels[:side, :side, :side] = 1
    with pytest.raises(ShapeSegError, match=cause):
        trace(Volume(voxels, np.eye(4)))


@settings(max_examples=15)
@given(seed=st.integers(0, 10_000))
def test_a_damaged_mask_gives_finite_values_or_reasons(bent, seed):
    rng = np.random.default_rng(seed)
    voxels = bent.voxels.copy()
    for _ in range(5):
        voxels[tuple(slice(start, start + rng.integers(1, 25)) for start in rng.integers(voxels.shape))] = rng.integers(
            5
        )
    mask = Volume(voxels, bent.ijk_to_ras).crop(tuple(slice(rng.integers(size // 3), None) for size in voxels.shape))
    vessels = trace(mask)
    renal_ras, neck_end_ras = rng.choice(vessels.aorta.points_ras, 2)
    for row in measure(vessels, Landmarks(renal_ras, neck_end_ras=neck_end_ras if seed % 2 else None)).rows:
        assert row.reason if row.value is None else np.isfinite(row.value)


def test_the_real_aneurysm_is_as_wide_as_its_authors_drew_it(data):
    ours_mm, theirs_mm = aneurysm_diameters_mm(data)
    assert ours_mm == pytest.approx(theirs_mm, abs=2)


def test_the_centerline_is_near_vmtks(data):
    assert max(distances.mean() for distances in vmtk_distances_mm(data)) < 1.5


def test_a_real_mask_gives_the_same_diameters_with_its_labels_merged(data):
    labels = read_volume(data / "aorta/labelsTr/btcv_0040.nii.gz")
    apart, merged = (measure(trace(Volume(v, labels.ijk_to_ras))) for v in (labels.voxels, labels.voxels > 0))
    assert not apart.warnings
    assert merged.vessels.bifurcates
    for key in ("max_diameter_mm", "thoracic_max_diameter_mm"):
        assert merged[key].value == pytest.approx(apart[key].value, abs=0.5)
