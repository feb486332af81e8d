"""The paper's networks, its baselines, and the scores that compare them."""

import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shapeseg import ShapeSegError, fit_chest
from shapeseg.chest.film import Film
from shapeseg.chest.outlines import masks
from shapeseg.chest.paper import PaperRegressor
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.point_cloud import POINT_LAYERS, PointNetwork
from shapeseg.chest.structures import HEART, OWNER
from shapeseg_training.chest.baselines.model import save_mean_shape
from shapeseg_training.chest.baselines.nnunet import PlainUNet, dice_and_entropy
from shapeseg_training.chest.baselines.nnunet_augmentation import _moved
from shapeseg_training.chest.dataset import Case
from shapeseg_training.chest.draws import Draws
from shapeseg_training.chest.evaluation import Evaluator
from shapeseg_training.chest.losses import Outlines
from shapeseg_training.chest.methods import segment
from shapeseg_training.chest.recipes import SCALES
from shapeseg_training.chest.scores import Reference, Segmentation, means
from shapeseg_training.chest.shape_statistics import read_shapes
from shapeseg_training.metrics import dice

FILM, TRUTH = chest_phantom()
CPU = torch.device("cpu")


def drawn(name, shape):
    return torch.tensor(np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, shape)).float()


@torch.no_grad()
def test_the_first_releases_weights_give_the_first_releases_displacements():
    network = PaperRegressor().eval()
    weights = network.state_dict()
    assert zlib.crc32(str([(name, tuple(tensor.shape)) for name, tensor in weights.items()]).encode()) == 2045955891
    for name, tensor in weights.items():
        if tensor.ndim > 1:
            tensor.copy_(2 * drawn(name, tensor.shape) / tensor[0].numel() ** 0.5)
        elif name.endswith(("weight", "bias")):
            tensor.copy_(0.1 * drawn(name, tensor.shape) + name.endswith("weight"))
    features = network.features(drawn("view", (1, 1, 64, 64)).repeat_interleave(4, 2).repeat_interleave(4, 3))
    assert features.shape == (1, 64, 32, 32)
    moves = network.displacements(features, drawn("start", (1, 166, 2)))[0, ::80]
    assert np.array(moves.tolist()) == pytest.approx(
        np.array([[0.0681, 0.0047], [0.0929, -0.0057], [0.0603, 0.0255]]), abs=1e-4
    )


@pytest.mark.parametrize(("head", "output", "move_px"), [("displacement", ..., [22, 22]), ("heatmap", 10, [-22, 22])])
@torch.no_grad()
def test_a_landmark_reaches_22_pixels(head, output, move_px):
    network = PaperRegressor(depth=1, head=head).eval()
    network.head[-1].bias[output] = 99
    moves = network.displacements(drawn("features", (1, 64, 32, 32)), drawn("start", (1, 166, 2)))
    assert np.array((128 * moves[0]).tolist()) == pytest.approx(np.tile(move_px, (166, 1)))


@torch.no_grad()
def test_the_shape_head_blends_whole_training_shapes():
    network, start = PaperRegressor(depth=1, head="shape", shapes=2).eval(), drawn("start", (1, 166, 2))
    first, second = network.training_shapes.copy_(drawn("shapes", (2, 166, 2)))
    network.head[-1].bias[0] = np.log(3)
    shape = start + network.displacements(drawn("features", (1, 64, 32, 32)), start)
    assert torch.allclose(shape[0], 0.75 * first + 0.25 * second, atol=1e-5)


@pytest.mark.parametrize("layer", POINT_LAYERS)
def test_skipping_points_in_the_last_block_changes_nothing_for_the_rest(layer):
    network, features, points = PointNetwork(8, 2, 4, layer), drawn("features", (2, 20, 8)), drawn("xy", (2, 20, 2))
    assert torch.allclose(network(features, points, 5), network(features, points)[:, ::5], atol=1e-5)


def test_the_papers_loss_smooths_along_each_outline_and_not_between_them():
    start, weights = torch.zeros(1, 166, 2), torch.ones(1, 166)
    rigid = torch.tensor(OWNER.tolist()).float()[None, :, None].repeat(1, 1, 2)
    assert Outlines().displacement_loss(start, rigid, start + rigid, weights, 0.2) == 0
    spike = start.clone()
    spike[0, HEART.span.start, 0] = 1
    loss = Outlines().displacement_loss(start, spike, start, weights, 0.2)
    assert loss.item() == pytest.approx((0.8 + 0.2 * 2) / 166)


def test_the_papers_scale_has_each_methods_own_recipe():
    shapes, pixels = (SCALES["paper"].schedule(preset, 160) for preset in ("paper", "nnunet"))
    assert (shapes.optimiser, shapes.learning_rate, shapes.steps, shapes.validations) == ("keuth", 1e-3, 10_000, 500)
    assert (pixels.optimiser, pixels.learning_rate, pixels.steps) == ("nnunet", 1e-2, 250_000)


@torch.no_grad()
def test_the_unet_is_nnunets_own():
    library = pytest.importorskip("dynamic_network_architectures.architectures.unet")
    layers = {"norm_op": torch.nn.InstanceNorm2d, "norm_op_kwargs": {"affine": True}, "nonlin": torch.nn.LeakyReLU}
    sizes = {"n_conv_per_stage": 2, "num_classes": 4, "n_conv_per_stage_decoder": 2, "conv_bias": True}
    plan = 1, 7, [2, 4, 8, 16, 32, 32, 32], torch.nn.Conv2d, 3, [1, 2, 2, 2, 2, 2, 2]
    theirs = library.PlainConvUNet(*plan, **sizes, **layers, nonlin_kwargs={}, deep_supervision=True)
    ours, view = PlainUNet(4, 256, 2), drawn("view", (1, 1, 256, 256))
    for target, source in zip(ours.parameters(), theirs.parameters(), strict=True):
        target.copy_(source)
    assert all(torch.allclose(a, b, atol=1e-5) for a, b in zip(ours(view), theirs(view), strict=True))


def test_nnunet_is_not_blamed_for_finding_a_structure_without_a_label():
    shares = torch.eye(2).view(1, 2, 1, 2)
    logits = 30 * torch.cat([torch.zeros(1, 1, 1, 2), shares], dim=1)
    assert dice_and_entropy(logits, shares, torch.ones(1, 2)).item() == pytest.approx(0, abs=1e-4)
    shares[:, 1] = 0
    assert dice_and_entropy(logits, shares, torch.tensor([[1.0, 0.0]])).item() == pytest.approx(0, abs=1e-4)
    assert dice_and_entropy(logits, shares, torch.ones(1, 2)) > 10


@given(st.integers(0, 2**31))
def test_nnunets_turns_zooms_and_mirrors_move_the_labels_with_the_film(seed):
    torch.manual_seed(seed)
    landmarks = torch.tensor((TRUTH + 0.5) / 256 - 1).float().repeat(4, 1, 1)
    hearts, moved = _moved(Outlines().coverage(landmarks, 96)[:, 2:3], landmarks, Draws(4, CPU), mirroring=True)
    assert dice(hearts > 0.5, Outlines().coverage(moved, 96)[:, 2:3] > 0.5) > 0.98


def test_masks_and_landmarks_get_the_same_scores_and_a_missed_structure_shows():
    reference = Reference(Case(Path("phantom"), FILM, TRUTH, {}, {}))
    stack = np.stack(list(masks(TRUTH + 4, (512, 512)).values()))
    of_shape = reference.score([Segmentation.from_landmarks(TRUTH + 4, (512, 512))])
    of_masks = reference.score([Segmentation.from_masks(stack)])
    assert of_shape.pop("landmark_mm") == pytest.approx(0.75 * 4 * 2**0.5)
    assert of_masks == pytest.approx(of_shape, abs=0.1)
    stack[2] = False
    without_heart = reference.score([Segmentation.from_masks(stack)])
    assert (without_heart["heart_dice"], without_heart["missed"]) == (0, 0.2)


def test_a_pixel_methods_masks_lie_on_a_padded_film():
    class Threshold(torch.nn.Module):
        view_px = 512

        def masks(self, views, size):
            return (torch.nn.functional.interpolate(views, size, mode="bilinear") < 0.3).repeat(1, 5, 1, 1)

    (plain,) = segment(Threshold(), CPU, FILM.pixels)
    (padded,) = segment(Threshold(), CPU, np.pad(FILM.pixels, ((7, 0), (30, 9))))
    assert np.array_equal(padded.masks["heart"][7:, 30:-9], plain.masks["heart"])


def test_the_evaluator_gives_the_papers_row_for_the_mean_shape(data, tmp_path):
    shapes = (read_shapes(data / "chest/scr_shapes.csv") + 0.5) / 512 - 1
    save_mean_shape(tmp_path / "mean.safetensors", shapes[:160])
    # The mean shape looks at no pixel, but the film must have no uniform border.
    film = Film(-np.abs(np.add.outer(np.arange(256) % 2, np.arange(256) - 128.0)), pixel_mm=(1.4, 1.4))
    evaluator = Evaluator(tmp_path / "mean.safetensors", "cpu")
    cases = [Case(Path("film"), film, (shape + 1) * 128 - 0.5, {}, {}) for shape in shapes[160:]]
    found = means(evaluator.evaluate(case.path, case).figures for case in cases)
    organs = "lung", "heart", "clavicle"
    assert [100 * found[f"{organ}_dice"] for organ in organs] == pytest.approx([82.1, 77.2, 37.8], abs=0.3)
    assert [found[f"{organ}_mm"] for organ in organs] == pytest.approx([10.5, 13.0, 7.6], abs=0.2)
    with pytest.raises(ShapeSegError, match="comparison with baselines"):
        fit_chest(FILM, model=tmp_path / "mean.safetensors")
