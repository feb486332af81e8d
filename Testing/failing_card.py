"""A graphics card that torch sees and that fails, on a computer without one. The errors are in torch's own words."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

TOO_OLD = RuntimeError(
    "CUDA error: no kernel image is available for execution on the device\n"
    "CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be "
    "incorrect.\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
)
FULL = torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of")


class _Card(TorchFunctionMode):
    """Tensors that are sent to it stay on the CPU. After some convolutions it raises, once."""

    def __init__(self, error, convolutions):
        super().__init__()
        self.error, self.left, self.in_use = error, convolutions, False

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.Tensor.to and str(arguments[1]).startswith("cuda"):
            self.in_use, arguments = True, (arguments[0], "cpu", *arguments[2:])
        if self.in_use and function in (torch.conv2d, torch.conv3d):
            self.left -= 1
            if self.left < 0:
                self.in_use = False
                raise self.error
        return function(*arguments, **options or {})


@contextmanager
def failing_card(error, *, after_convolutions=0):
    with (
        patch("torch.cuda.is_available", return_value=True),
        patch("torch.cuda.device_count", return_value=1),
        _Card(error, after_convolutions),
    ):
        yield
