"""The dense layers that run every model, against torch-geometric's, which train the paper's."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from shapeseg.chest.point_cloud import POINT_LAYERS, PointNetwork
from shapeseg_training.chest.graph_layers import use_graph_layers

TRAINING = Path(__file__).resolve().parents[2] / "Training"


@pytest.mark.parametrize("layer", POINT_LAYERS)
@pytest.mark.parametrize("every", [1, 5])
def test_both_kinds_of_layer_have_the_same_parameters_outputs_and_gradients(layer, every):
    torch.manual_seed(0)
    dense = PointNetwork(8, 2, 4, layer).double()
    use_graph_layers(graph := copy.deepcopy(dense))
    graph.double()
    assert all(type(block.attention).__module__.startswith("torch_geometric.") for block in graph.blocks)
    # A checkpoint stores the optimiser's state by the parameters' order.
    assert list(dense.state_dict()) == list(graph.state_dict())

    features, points, weights = (torch.randn(2, *shape).double() for shape in ((20, 8), (20, 2), (20 // every, 8)))
    found = []
    for network in (dense, graph):
        outputs = network(features, points, every)
        found.append([outputs, *torch.autograd.grad((weights * outputs).sum(), list(network.parameters()))])
    torch.testing.assert_close(*found)


def test_a_broken_torch_geometric_stops_only_the_papers_training(tmp_path):
    cause = "module 'torch.jit' has no attribute 'script'"
    (tmp_path / "torch_geometric.py").write_text(f"raise AttributeError({cause!r})")
    script = f"""
import sys
from pathlib import Path
sys.path[:0] = {[str(tmp_path), str(TRAINING)]}
from shapeseg.chest.film import Pose
from shapeseg.chest.phantom import chest_phantom
from shapeseg.io.chest_training import export_film
from shapeseg_training.cli import main
from shapeseg import fit_chest
for seed in range(2):
    export_film(Path("films"), *chest_phantom(seed), Pose())
print(len(fit_chest(chest_phantom()[0]).landmarks))
sys.exit(main("chest --data films -o run --preset paper --scale small --imagenet absent".split()))
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout.split()[:1]) == (1, ["166"]), run.stderr
    assert "train with torch-geometric" in run.stderr
    assert cause in run.stderr
    assert not (tmp_path / "run").exists()
