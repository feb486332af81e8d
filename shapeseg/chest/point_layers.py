"""Two layers that gather from a fixed number of neighbours, as dense tensor operations.

They compute what torch-geometric's layers of the same names do, and have their parameters in the same order, so a
model or a checkpoint fits either. Each takes the features and positions of N sources and of M targets, and the
M × K numbers of each target's neighbours among the sources.
"""

import torch
from torch import Tensor, nn

Pair = tuple[Tensor, Tensor]
"""For the sources, and for the targets."""


class PointTransformerConv(nn.Module):
    """Vector attention among a point's neighbours (Zhao et al. 2021)."""

    def __init__(self, width: int, pos_nn: nn.Module, attn_nn: nn.Module) -> None:
        super().__init__()
        self.pos_nn, self.attn_nn = pos_nn, attn_nn
        self.lin, self.lin_src, self.lin_dst = (nn.Linear(width, width, bias=False) for _ in range(3))

    def forward(self, features: Pair, positions: Pair, neighbours: Tensor) -> Tensor:
        sources, targets = features
        encoded = self.pos_nn(-_offsets(positions, neighbours))
        relations = self.lin_dst(targets)[:, None] - _gather(self.lin_src(sources), neighbours)
        shares = self.attn_nn(relations + encoded).softmax(dim=1)
        return (shares * (_gather(self.lin(sources), neighbours) + encoded)).sum(dim=1)


class PointNetConv(nn.Module):
    """The maximum over a point's neighbours (Qi et al. 2017)."""

    def __init__(self, local_nn: nn.Module) -> None:
        super().__init__()
        self.local_nn = local_nn

    def forward(self, features: Pair, positions: Pair, neighbours: Tensor) -> Tensor:
        inputs = torch.cat([_gather(features[0], neighbours), _offsets(positions, neighbours)], dim=2)
        return self.local_nn(inputs).amax(dim=1)


def _gather(values: Tensor, neighbours: Tensor) -> Tensor:
    # Plain indexing has a slower gradient, which on a CPU also varies from run to run.
    return values.index_select(0, neighbours.flatten()).unflatten(0, neighbours.shape)


def _offsets(positions: Pair, neighbours: Tensor) -> Tensor:
    """From each target to its neighbours."""
    return _gather(positions[0], neighbours) - positions[1][:, None]
