"""Between NumPy and torch. Everything goes through DLPack, the only way that torch 2.2 and NumPy 2 share."""

import numpy as np
import torch

from shapeseg.errors import ShapeSegError


def to_tensor(array: np.ndarray, device: torch.device | str = "cpu") -> torch.Tensor:
    """On the CPU the tensor shares the array's memory where it can."""
    # A flipped axis of length one counts as contiguous but keeps a negative stride, which aborts torch.
    flat = np.require(array, requirements=["C", "W"]).reshape(-1)
    return torch.from_dlpack(flat.copy() if flat.size == 1 else flat).view(array.shape).to(device, non_blocking=True)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    return np.from_dlpack(tensor.detach().cpu()).copy()


def pick_device(name: str | None = None) -> torch.device:
    """The named device or, by default, CUDA where there is one."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in usable:
        raise ShapeSegError(f"The device '{name}' is not available; this computer has {', '.join(usable)}.")
    return torch.device(str(name))
