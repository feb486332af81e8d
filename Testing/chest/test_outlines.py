import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

from shapeseg.chest.drag import drag
from shapeseg.chest.film import Pose
from shapeseg.chest.measurements import measure
from shapeseg.chest.outlines import area, crossing_edges, fill, untangle
from shapeseg.chest.shape_model import shape_model
from shapeseg.chest.structures import HEART, LEFT_LUNG, OWNER, RIGHT_LUNG, STRUCTURES

seeds = st.integers(0, 2**32 - 1)
poses = st.builds(Pose, st.integers(0, 3), st.booleans())
indices = st.integers(0, 165)
MEAN = 250 + 200 * shape_model().mean
NO_PINS = np.zeros(166, bool)


def crosses(landmarks):
    return any(len(crossing_edges(landmarks[structure.span])) for structure in STRUCTURES)


def test_the_structures_are_in_scr_order_with_the_patients_right_on_the_left():
    assert [(s.name, s.count) for s in STRUCTURES] == [
        ("right_lung", 44),
        ("left_lung", 50),
        ("heart", 26),
        ("right_clavicle", 23),
        ("left_clavicle", 23),
    ]
    assert MEAN[RIGHT_LUNG.span, 0].max() < MEAN[LEFT_LUNG.span, 0].min()


@given(seeds)
def test_fill_takes_the_pixels_whose_centres_are_inside_even_past_the_edge(seed):
    outline = np.random.default_rng(seed).uniform(-10, 50, (7, 2))
    centres = np.mgrid[:30, :40][::-1].reshape(2, -1).T
    assert np.array_equal(fill(outline, (30, 40)).ravel(), points_in_poly(centres, outline))


def test_a_bow_tie_crosses_and_a_square_does_not():
    square = np.array([[0.0, 0], [2, 0], [2, 2], [0, 2]])
    assert area(square) == 4
    assert not len(crossing_edges(square))
    assert crossing_edges(square[[0, 1, 3, 2]]).tolist() == [[1, 3]]


def test_untangling_leaves_simple_outlines_alone():
    assert np.array_equal(untangle(MEAN, NO_PINS), MEAN)


@given(seeds, st.sampled_from([3, 10, 40]))
def test_untangling_undoes_every_loop(seed, noise):
    assert not crosses(untangle(MEAN + np.random.default_rng(seed).normal(0, noise, MEAN.shape), NO_PINS))


@given(seeds, indices)
def test_untangling_keeps_a_pin_dragged_through_the_far_side(seed, index):
    tangled = MEAN.copy()
    tangled[index] += np.random.default_rng(seed).normal(0, 60, 2)
    simple = untangle(tangled, np.arange(166) == index)
    assert not crosses(simple)
    assert simple[index] == pytest.approx(tangled[index])


@given(poses, seeds)
def test_points_follow_their_pixels_into_the_upright_view(pose, seed):
    pixels = np.arange(35).reshape(5, 7)
    y, x = np.random.default_rng(seed).integers(pixels.shape)
    new_x, new_y = pose.to_upright(np.array([x, y]), pixels.shape).astype(int)
    assert pose.upright(pixels)[new_y, new_x] == pixels[y, x]


@given(indices, indices, seeds)
def test_a_drag_moves_its_own_structure_but_no_pin(index, pin, seed):
    target = MEAN[index] + np.random.default_rng(seed).normal(0, 10, 2)
    moved = drag(MEAN, index, target, np.arange(166) == pin, Pose())
    assert np.array_equal(moved[index], target)
    assert pin == index or np.array_equal(moved[pin], MEAN[pin])
    assert np.array_equal(moved[OWNER[index] != OWNER], MEAN[OWNER[index] != OWNER])


def test_near_neighbours_follow_a_drag_and_far_ones_hardly():
    shifts = drag(MEAN, 10, np.add(MEAN[10], [10, 0]), NO_PINS, Pose()) - MEAN
    assert 10 > shifts[11, 0] > shifts[13, 0] > 0
    assert shifts[11, 0] > 5
    assert np.abs(shifts[29]).max() < 0.5


@given(poses, indices)
def test_a_drag_is_the_same_however_the_film_is_stored(pose, index):
    target = np.add(MEAN[index], [7, -4])
    stored = drag(MEAN @ pose.axes, index, target @ pose.axes, NO_PINS, pose)
    assert stored @ pose.axes.T == pytest.approx(drag(MEAN, index, target, NO_PINS, Pose()))


def box_chest():
    """Lungs of 100 × 200 pixels, 300 across in all, and a heart 120 wide."""
    landmarks = MEAN.copy()
    for lung, outer, inner, corner in ((RIGHT_LUNG, 0, 100, 29), (LEFT_LUNG, 300, 200, 27)):
        stops = [0, 21, corner, lung.count - 1]
        outline = [np.interp(range(lung.count), stops, v) for v in ([outer, outer, inner, inner], [0, 200, 200, 0])]
        landmarks[lung.span] = np.column_stack(outline)
    angles = np.linspace(0, 2 * np.pi, 26, endpoint=False)
    landmarks[HEART.span] = np.column_stack([160 + 60 * np.cos(angles), 150 + 40 * np.sin(angles)])
    return landmarks


@given(poses)
def test_measurements_follow_the_patient_on_oblong_pixels(pose):
    pixel_mm = tuple(np.abs(pose.axes).T @ [1.1, 0.5])
    found = measure(box_chest() @ pose.axes, pose, pixel_mm=pixel_mm)
    assert found.cardiothoracic_ratio == pytest.approx(0.4)
    assert found.values["chest_width_mm"] == pytest.approx(330)
    assert found.values["left_lung_height_mm"] == pytest.approx(100)
    assert found.values["right_lung_area_cm2"] == pytest.approx(110)
    assert found.heart_calliper_px @ pose.axes.T == pytest.approx(np.array([[100, 150], [220, 150]]))


@pytest.mark.parametrize(("pixel_mm", "reason"), [(None, "not known"), ((3, 3), "900 mm wide")])
def test_there_are_no_millimetres_without_a_believable_pixel_size(pixel_mm, reason):
    found = measure(box_chest(), Pose(), pixel_mm=pixel_mm)
    assert found.values["right_lung_area_px2"] == pytest.approx(20_000)
    assert {key for key, value in found.values.items() if value is None} == set(found.not_measured)
    assert reason in found.not_measured["right_lung_area_cm2"]
    assert not any(" mm" in row.text or " cm" in row.text for row in found.rows)


@pytest.mark.parametrize(("view", "words"), [("PA", "Within the limit"), ("AP", "not applied"), (None, "not applied")])
def test_the_ratio_gets_a_verdict_only_on_a_pa_film(view, words):
    assert words in measure(box_chest(), Pose(), view=view).rows[0].note
