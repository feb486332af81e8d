"""The paper's own networks train with torch-geometric's layers, and nothing else needs that library."""

from types import ModuleType
from typing import cast

import torch
from torch import Tensor, nn

from shapeseg.chest.point_cloud import PointNetwork
from shapeseg.chest.point_layers import Pair, PointNetConv, PointTransformerConv
from shapeseg.errors import ShapeSegError


def use_graph_layers(network: PointNetwork) -> None:
    """Puts torch-geometric's layers in the place of the dense ones, with the same weights under the same names."""
    library = _library()
    for block in network.blocks:
        dense = cast(PointNetConv | PointTransformerConv, block.attention)
        # The library's constructors draw new weights for the perceptrons that they are given.
        weights = {name: tensor.clone() for name, tensor in dense.state_dict().items()}
        if isinstance(dense, PointNetConv):
            layer = library.PointNetConv(dense.local_nn, add_self_loops=False)
        else:
            width = dense.lin.in_features
            layer = library.PointTransformerConv(width, width, dense.pos_nn, dense.attn_nn, add_self_loops=False)
        layer.load_state_dict(weights)
        layer.register_forward_pre_hook(_with_edges)
        block.attention = layer


def _library() -> ModuleType:
    try:
        import torch_geometric.nn
    except Exception as error:  # On a torch that it wasn't made for, it raises errors of every kind.
        raise ShapeSegError(
            "The paper's shape networks train with torch-geometric, which can't be imported beside torch "
            f"{torch.__version__} ({type(error).__name__}: {error}); install a torch-geometric and a torch that "
            "work together, or train another preset."
        ) from error
    return torch_geometric.nn


def _with_edges(layer: nn.Module, arguments: tuple[Pair, Pair, Tensor]) -> tuple[Pair, Pair, Tensor]:
    features, positions, neighbours = arguments
    targets = torch.arange(len(neighbours), device=neighbours.device)[:, None].expand_as(neighbours)
    return features, positions, torch.stack([neighbours.flatten(), targets.flatten()])
