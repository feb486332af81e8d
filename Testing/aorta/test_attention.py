import pytest
import torch

from shapeseg.aorta.attention import MorphologicalAttention
from shapeseg.aorta.model import OUTPUTS, AortaModel, Architecture, Preprocessing


@pytest.mark.parametrize("dimensions", [2, 3])
def test_every_channel_is_gated_by_the_sigmoid_of_one_map(dimensions):
    features = torch.randn(2, 5, *[6] * dimensions)
    gated, logits = MorphologicalAttention(5, dimensions=dimensions)(features)
    assert logits.shape == (2, 1, *[6] * dimensions)
    torch.testing.assert_close(gated / features, logits.sigmoid().expand_as(features))


def test_a_saved_model_answers_as_it_did_before_its_normalisation_was_folded(tmp_path):
    torch.manual_seed(0)
    model = AortaModel(Architecture(locator_widths=(4, 8), outliner_widths=(8, 8, 16)), Preprocessing())
    image = torch.randn(2, 1, 8, 16, 24)
    model.outliner(3 * image + 1)  # moves the running statistics off their start
    model.save(tmp_path / "model.safetensors", {})
    expected, attention = model.eval().outliner(image)
    assert expected.shape == (2, OUTPUTS, 8, 8, 12)
    assert [level.shape[2:] for level in attention] == [(4, 4, 6), (2, 2, 3)]
    loaded, _ = AortaModel.load(tmp_path / "model.safetensors").folded().outliner(image)
    torch.testing.assert_close(loaded, expected, atol=5e-3, rtol=5e-3)
