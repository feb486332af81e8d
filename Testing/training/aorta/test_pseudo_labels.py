import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shapeseg_training.aorta.losses import MorphologicalLoss, dice_and_cross_entropy
from shapeseg_training.aorta.pseudo_labels import pseudo_labels

Y, X = np.mgrid[:96, :96]


def squared_radius(major, minor, angle_deg, centre=(48, 44)):
    turned = ((X - centre[0]) + 1j * (Y - centre[1])) * np.exp(-1j * np.radians(angle_deg))
    return (turned.real / major) ** 2 + (turned.imag / minor) ** 2


def test_an_ellipse_at_45_degrees_gives_a_gaussian_along_that_diagonal():
    (label,) = pseudo_labels((squared_radius(20 * 2**0.5, 7 * 2**0.5, 45) <= 1)[None])
    assert label[44, 48] == pytest.approx(1, abs=0.01)
    assert [label[64, 68], label[51, 41]] == pytest.approx([np.exp(-0.5)] * 2, abs=0.03)
    assert label[24, 68] < 0.03


@given(major=st.floats(12, 30), minor=st.floats(7, 12), angle_deg=st.floats(0, 180), factor=st.floats(0.5, 2))
def test_the_sigmas_are_the_semi_axes_times_the_factor(major, minor, angle_deg, factor):
    radius2 = squared_radius(major, minor, angle_deg)
    np.testing.assert_allclose(
        pseudo_labels((radius2 <= 1)[None], factor)[0], np.exp(-radius2 / factor**2 / 2), atol=0.05
    )


def test_each_component_has_its_own_gaussian_and_an_empty_slice_none():
    left, right = squared_radius(8, 8, 0, (25, 40)) <= 1, squared_radius(10, 6, 30, (60, 50)) <= 1
    both, first, second, empty = pseudo_labels(np.stack([left | right, left, right, left & right]))
    np.testing.assert_allclose(both, np.maximum(first, second))
    assert not empty.any()


@pytest.mark.parametrize("pixels", [np.s_[10, 10], np.s_[10, 5:16], np.s_[10:12, 10:12]])
def test_a_component_too_small_or_thin_to_fit_falls_back_on_its_moments(pixels):
    mask = np.zeros((24, 24), bool)
    mask[pixels] = True
    (label,) = pseudo_labels(mask[None])
    assert label[mask].min() > 0.6
    assert label[16:].max() < 0.01


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize(("norm", "errors"), [("linf", (0.4, 0.1)), ("l1", (0.1, 0.1)), ("l2", (0.2, 0.1))])
def test_levels_weigh_4_2_1_and_errors_are_taken_per_sample_against_the_max_pooled_label(dimensions, norm, errors):
    def blank(size):
        return torch.zeros(2, 1, *[1] * (dimensions - 2), size, size)

    pseudo = blank(4) + 0.5
    pseudo[0, ..., 0, 0] = 0.9
    pseudo[1] = 0.6
    logits, strong = torch.randn_like(pseudo), (pseudo > 0.55).float()
    loss = MorphologicalLoss(norm)(logits, [blank(2), blank(1)], strong, pseudo)
    expected = (4 * dice_and_cross_entropy(logits, strong) + 2 * np.mean(errors) + np.mean([0.4, 0.1])) / 7
    assert loss.item() == pytest.approx(expected.item())


def test_the_other_reading_compares_the_logits():
    pseudo = torch.full((1, 1, 2, 2), 0.5)
    arguments = (pseudo, [torch.zeros(1, 1, 1, 1)], pseudo, pseudo)
    assert (
        MorphologicalLoss(before_sigmoid=True)(*arguments) - MorphologicalLoss()(*arguments)
    ).item() == pytest.approx(0.5 / 3)
