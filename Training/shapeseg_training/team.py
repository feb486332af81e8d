"""The processes of one run: one, or as many as torchrun started. The first leads, and alone validates and writes."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import safetensors.torch
import torch
from torch import distributed

from shapeseg.errors import ShapeSegError
from shapeseg.tensors import pick_device

Loss = Callable[[Any], torch.Tensor]
# The others wait this long while the leader reads data or validates. One that has died is noticed at once.
PATIENCE = timedelta(hours=6)


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "Team":
        joined = distributed.is_available() and distributed.is_initialized()
        return cls(distributed.get_rank(), distributed.get_world_size()) if joined else cls()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def leaders(self, value: Any) -> Any:
        """The leader's value, which must be JSON. Every process must ask at the same point."""
        return json.loads(self._broadcast(json.dumps(value).encode())) if self.size > 1 else value

    def leaders_tensors(self, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        return safetensors.torch.load(self._broadcast(safetensors.torch.save(packed)))

    def averaging_gradients(self, loss: Loss, network: torch.nn.Module) -> Loss:
        """The same loss, whose backward pass leaves every process with the mean of their gradients."""
        # Windows has no NCCL.
        fast = next(network.parameters()).is_cuda and distributed.is_nccl_available()
        group = distributed.new_group(backend="nccl") if fast else None
        return torch.nn.parallel.DistributedDataParallel(
            _Parameters(loss, network), process_group=group, find_unused_parameters=True
        )

    def _broadcast(self, content: bytes) -> bytes:
        length = torch.tensor(len(content))
        distributed.broadcast(length, src=0)
        buffer = bytearray(content if self.leads else int(length))
        distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), src=0)
        return bytes(buffer)


class _Parameters(torch.nn.Module):
    """The network without its buffers, which may hold a whole data set or lie on the CPU, where NCCL can't reach."""

    def __init__(self, loss: Loss, network: torch.nn.Module) -> None:
        super().__init__()
        self.weights, self.loss = torch.nn.ParameterList(network.parameters()), loss

    def forward(self, batch: Any) -> torch.Tensor:
        return self.loss(batch)


def started_with_others() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


@contextmanager
def joined(device_name: str | None) -> Iterator[torch.device]:
    """Join the other processes, if torchrun started any. Gives this one's device."""
    device = pick_device(device_name)
    if not started_with_others():
        yield device
        return
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ['LOCAL_RANK']}" if device.index is None else device_name)
        torch.cuda.set_device(device)
    # Decisions go through Gloo even on CUDA, so that agreeing on them never waits for the GPU.
    distributed.init_process_group("gloo", timeout=PATIENCE)
    try:
        yield device
    except RuntimeError as error:
        if not re.search("by peer|Broken pipe", str(error)):
            raise
        raise ShapeSegError("Another process of this run has stopped; its output says why.") from error
    distributed.destroy_process_group()
