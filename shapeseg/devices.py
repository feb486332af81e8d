"""Working on a graphics card that torch sees, but that may turn out too old or too small."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import torch

from shapeseg.notices import CPU_INSTEAD
from shapeseg.tensors import pick_device

Result = TypeVar("Result")

# Most of a card's failures are plain RuntimeErrors, which only their words tell from any other.
_OF_THE_CARD = re.compile(r"cuda|cudnn|cublas|nvidia|\bhip|miopen|unable to find an engine", re.IGNORECASE)
_OF_MEMORY = re.compile(r"out of memory|ALLOC(ATION)?_FAILED")
_FIRST_WITH_BFLOAT16 = 8


def with_cpu_fallback(name: str | None, work: Callable[[torch.device], Result]) -> tuple[Result, tuple[str, ...]]:
    """What `work` gives on the device of that name, and no warning; or what it gives on the CPU, and one warning.

    `work` starts again from its beginning, so it must itself move the model and the inputs to the device:

        found, notices = with_cpu_fallback(device, lambda place: segment_with(load(path, place), scan, progress))
        return replace(found, warnings=(*found.warnings, *notices))

    The warning starts with `shapeseg.notices.CPU_INSTEAD`. Leave it out where warnings become doubts about values.
    """
    device = pick_device(name)
    try:
        return work(device), ()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        if device.type == "cpu" or not _OF_THE_CARD.search(str(error)):
            raise
        cause = _cause(str(error))
    # Only now are the failed attempt's tensors free. A card that has failed for good refuses this too.
    with suppress(RuntimeError):
        torch.cuda.empty_cache()
    return work(torch.device("cpu")), (f"{CPU_INSTEAD} {cause}. That only takes longer.",)


def _cause(message: str) -> str:
    if _OF_MEMORY.search(message):
        return "ran out of memory"
    if "no kernel image" in message:
        return "is too old or too new for this build of torch"
    first_sentence = re.split(r"\n|\. ", message.strip())[0].rstrip(".")
    return f"failed ({first_sentence})"


def has_native_bfloat16(device: torch.device) -> bool:
    """For `torch.autocast(enabled=...)`. torch's own check also counts emulation, which is slower than float32."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= _FIRST_WITH_BFLOAT16
