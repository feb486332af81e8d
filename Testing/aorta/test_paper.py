import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shapeseg.aorta.attention import MorphologicalAttention
from shapeseg.aorta.paper import BACKBONES, PaperNetwork
from shapeseg_training.aorta.paper.scales import SCALES


@pytest.mark.parametrize(
    ("backbone", "millions", "levels"),
    [("unet", 31, 4), ("attention-unet", 33, 4), ("transunet", 105, 4), ("vnet", 44, 4), ("transbts", 32, 3)],
)
def test_the_papers_sizes_build_and_answer_at_every_level(backbone, millions, levels):
    design = SCALES["paper"].design(backbone, "ma")
    with torch.device("meta"):
        network = PaperNetwork(design)
        logits, sides = network(torch.empty(2, 1, *design.window))
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == millions
    assert logits.shape == (2, 1, *design.window)
    assert [side.shape[2:] for side in sides] == [
        tuple(size >> level for size in design.window) for level in range(1, levels + 1)
    ]


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize(("supervision", "blocks", "gated"), [("plain", 0, False), ("ds", 3, False), ("ma", 3, True)])
def test_only_attention_changes_the_features(backbone, supervision, blocks, gated):
    torch.manual_seed(0)
    network = PaperNetwork(SCALES["small"].design(backbone, supervision)).eval().requires_grad_(False)
    windows = torch.randn(1, 1, *network.design.window)
    before, sides = network(windows)
    attention = [module for module in network.modules() if isinstance(module, MorphologicalAttention)]
    for block in attention:
        block.reduce.bias += 3
    assert len(attention) == len(sides) == blocks
    assert torch.equal(network(windows)[0], before) != gated


class Echo(torch.nn.Module):
    def forward(self, windows):
        return windows, []


@pytest.fixture(scope="module", params=["unet", "vnet"])
def echoing(request):
    network = PaperNetwork(SCALES["small"].design(request.param, "plain"))
    network.backbone = Echo()
    return network


@given(shape=st.tuples(st.integers(1, 11), st.integers(1, 110), st.integers(1, 110)))
def test_a_sweep_puts_each_answer_back_where_it_came_from(echoing, shape):
    image = torch.randn(shape)
    torch.testing.assert_close(echoing.sweep(image), image)
