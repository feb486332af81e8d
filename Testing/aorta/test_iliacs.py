"""Joining and naming what the outliner marks, and doubting it, on made-up outputs with 2 mm voxels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from shapeseg.aorta.calibration import Calibration
from shapeseg.aorta.confidence import unsure_labels, unsure_places_ras
from shapeseg.aorta.iliacs import name_parts
from shapeseg.aorta.labels import AORTA, LEFT_EXTERNAL_ILIAC, LEFT_ILIAC, RIGHT_EXTERNAL_ILIAC, RIGHT_ILIAC
from shapeseg.volume import Volume

K, J, I = np.indices((90, 30, 60))  # noqa: E741
FORK, INTERNAL = 60, 35
TWO_MM = np.diag([2.0, 2, 2, 1])


def outputs():
    """An aorta and two straight iliacs: the vessel's logits, the parts, and the external iliacs' logits."""
    spread = 3 + 0.3 * (FORK - K)
    depth = np.where(K >= FORK, 6 - np.hypot(J - 15, I - 30), 2.6 - np.hypot(J - 15, np.abs(I - 30) - spread))
    parts = np.where(K >= FORK, AORTA, np.where(I > 30, RIGHT_ILIAC, LEFT_ILIAC)).astype(np.uint8)
    return (10 * depth).clip(-12, 12), parts, (INTERNAL - 0.5 - K).astype(float)


def named(logits, parts, external):
    pieces, _ = ndimage.label(logits > 0)
    return name_parts(logits, parts, external, pieces == pieces[-1, 15, 30])


def side(labels, common):
    return np.isin(labels, (common, common + 2))


def test_each_part_gets_its_name_and_none_is_doubted():
    logits, parts, external = outputs()
    found = named(logits, parts, external)
    expected = (logits > 0) * (parts + 2 * (K < INTERNAL))
    assert np.mean(found.labels[logits > 0] == expected[logits > 0]) > 0.99
    assert unsure_labels(found, logits, 0, Calibration()) == []
    assert unsure_places_ras(Volume(found.labels, TWO_MM), logits, logits, Calibration()) == []


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(8, 50), st.integers(2, 6), st.sampled_from(["faint", "other side", "aorta"]))
def test_a_faint_or_misnamed_stretch_leaves_one_connected_artery(start, length, fault):
    logits, parts, external = outputs()
    right = (logits > 0) & (parts == RIGHT_ILIAC)
    stretch = (start <= K) & (start + length > K) & (parts == RIGHT_ILIAC)
    if fault == "faint":
        logits[stretch & right] = -2
    else:
        parts[stretch] = LEFT_ILIAC if fault == "other side" else AORTA
    labels = named(logits, parts, external).labels
    assert ndimage.label(side(labels, RIGHT_ILIAC), np.ones((3, 3, 3)))[1] == 1
    assert side(labels, RIGHT_ILIAC)[right & ~stretch].all()
    assert not np.isin(labels[right], (AORTA, LEFT_ILIAC, LEFT_EXTERNAL_ILIAC)).any()


def test_bowel_that_is_named_an_iliac_is_left_out():
    logits, parts, external = outputs()
    bowel = np.sqrt((K - 45) ** 2 + (J - 26) ** 2 + (I - 52) ** 2) < 5
    logits[bowel] = 10
    assert not named(logits, parts, external).labels[bowel].any()


def test_a_speckled_vote_still_gives_one_cut_between_common_and_external():
    logits, parts, external = outputs()
    labels = named(logits, parts, external + np.random.default_rng(0).normal(0, 6, K.shape)).labels
    for label in (RIGHT_ILIAC, RIGHT_EXTERNAL_ILIAC):
        assert ndimage.label(labels == label, np.ones((3, 3, 3)))[1] == 1
    assert K[labels == RIGHT_ILIAC].min() == pytest.approx(INTERNAL, abs=3)


@pytest.mark.parametrize("fault", ["lost", "faint", "bridged"])
def test_a_common_iliac_that_is_lost_faint_or_mostly_guessed_is_unsure(fault):
    logits, parts, external = outputs()
    right = parts == RIGHT_ILIAC
    if fault == "lost":
        logits[right & (K < 45)] = -12
    elif fault == "faint":
        logits[right & (K >= INTERNAL)] /= 12
    else:
        logits[right & (logits > 0) & (K > 42) & (K < 52)] = -2
    unsure = unsure_labels(named(logits, parts, external), logits, 0, Calibration())
    assert RIGHT_ILIAC in unsure
    assert not {AORTA, LEFT_ILIAC} & set(unsure)


@pytest.mark.parametrize("logit", [-0.5, 0.5], ids=["left out", "taken in"])
def test_a_mass_that_might_be_aorta_is_an_unsure_place(logit):
    logits, parts, external = outputs()
    located = logits.copy()
    logits[(np.sqrt((K - 75) ** 2 + (J - 15) ** 2 + (I - 40) ** 2) < 6) & (logits <= 0)] = logit
    labels = Volume(named(logits, parts, external).labels, TWO_MM)
    ((*centre_ras, radius_mm),) = unsure_places_ras(labels, logits, located, Calibration())
    assert np.linalg.norm(np.subtract(centre_ras, [80, 30, 150])) < radius_mm < 25


@pytest.mark.parametrize(("logit", "kept"), [(2, False), (10, True)])
def test_what_sticks_out_of_an_iliac_is_kept_only_if_the_outliner_is_sure_of_it(logit, kept):
    logits, parts, external = outputs()
    branch = (np.hypot(K - 40, I - 39) < 2) & (J < 15) & (J > 3)
    logits[branch] = np.maximum(logits[branch], logit)
    assert named(logits, parts, external).labels[40, 6, 39] == RIGHT_ILIAC * kept


def test_patches_of_iliac_where_the_aorta_leaves_the_scan_are_aorta():
    logits, parts, external = (values[FORK:] for values in outputs())
    parts[:6, :, 32:] = RIGHT_ILIAC
    assert np.array_equal(named(logits, parts, external).labels, (logits > 0) * AORTA)


def test_an_iliac_that_cannot_be_followed_is_left_out_and_not_called_aorta():
    logits, parts, external = outputs()
    parts[(parts == RIGHT_ILIAC) & (K > 25)] = AORTA
    left = (logits > 0) & (parts == LEFT_ILIAC) & (K < 35)
    assert AORTA not in named(logits, parts, external).labels[left]
