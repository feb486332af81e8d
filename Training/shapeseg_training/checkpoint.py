"""All that a run needs to go on: its state, and the tensors of its network and optimizer."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import torch


@dataclass
class RunState:
    step: int = 0
    seconds: float = 0.0
    validations: int = 0
    best_score: float = -math.inf
    log: list[dict[str, float]] = field(default_factory=list)

    @property
    def best(self) -> dict[str, float]:
        """The log's row for the weights in the model file."""
        return next(row for row in self.log if row["score"] == self.best_score)


def pack(network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, torch.Tensor]:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
    return tensors


def unpack(tensors: dict[str, torch.Tensor], network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    owners: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        owner, name = key.split("/")
        owners[owner][name] = tensor
    network.load_state_dict(owners.pop("network"))
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for index, moments in owners.items():
        # The fused optimizer needs each moment in its parameter's memory layout, which the file doesn't keep.
        like = parameters[int(index)]
        moments |= {name: torch.empty_like(like).copy_(value) for name, value in moments.items() if name != "step"}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": {int(key): owners[key] for key in owners}})
