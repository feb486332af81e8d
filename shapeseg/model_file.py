"""A model on disk: one safetensors file whose metadata says how to rebuild and feed it."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from shapeseg.errors import ShapeSegError
from shapeseg.tensors import to_array

FORMAT_VERSION = 2
_CHECKSUM = "crc32"
_LENGTH_BYTES = 8
Network = TypeVar("Network", bound=torch.nn.Module)


def shipped_model(kind: str) -> Path:
    return Path(__file__).parent / "weights" / f"{kind}.safetensors"


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], header: dict[str, Any]) -> None:
    """Each header value is stored as JSON. A kill leaves the earlier file whole."""
    partial = path.with_name(path.name + ".partial")
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {**header, _CHECKSUM: _checksum(packed)}
    partial.write_bytes(save(packed, metadata={key: json.dumps(value) for key, value in header.items()}))
    partial.replace(path)


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    # safetensors' own reader refuses a name that is not UTF-8, and gives no metadata for bytes.
    content = path.read_bytes()
    tensors = dict(sorted(load(content).items()))
    index = json.loads(content[_LENGTH_BYTES : _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")])
    header = {key: json.loads(text) for key, text in (index.get("__metadata__") or {}).items()}
    # Files of the first release have none.
    if header.pop(_CHECKSUM, None) not in (None, _checksum(tensors)):
        raise SafetensorError("the tensors fail their checksum")
    return tensors, header


def _checksum(tensors: dict[str, torch.Tensor]) -> int:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(to_array(tensors[name].float()).tobytes(), total)
    return total


def save_model(
    path: Path,
    network: torch.nn.Module,
    *,
    kind: str,
    architecture: dict[str, Any],
    preprocessing: dict[str, Any],
    training: dict[str, Any],
    calibration: dict[str, Any] | None = None,
) -> None:
    """Kernels are stored in half precision; vectors, such as normalisation statistics, need the full range."""
    tensors = {
        name: tensor.half() if tensor.ndim > 1 and name.endswith("weight") else tensor
        for name, tensor in network.state_dict().items()
    }
    header = {"architecture": architecture, "preprocessing": preprocessing, "training": training}
    header["calibration"] = calibration or {}
    write_tensors(path, tensors, {"format_version": FORMAT_VERSION, "kind": kind, **header})


def load_model(path: Path, *, kind: str, build: Callable[[dict[str, Any]], Network]) -> Network:
    """`build` makes the untrained network from the file's header. The result is on the CPU, in evaluation mode."""
    if not path.is_file():
        raise ShapeSegError(f"The model file '{path.name}' does not exist.")
    try:
        tensors, header = read_tensors(path)
        if header["format_version"] > FORMAT_VERSION:
            raise ShapeSegError(f"The model '{path.name}' was made by a newer ShapeSeg; update ShapeSeg to use it.")
        if header["kind"] != kind:
            raise ShapeSegError(f"'{path.name}' is a model for the {header['kind']}, not for the {kind}.")
        network = build(header)
        network.load_state_dict(tensors)
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ShapeSegError(f"'{path.name}' is damaged or is not a ShapeSeg model.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ShapeSegError(f"The model '{path.name}' is damaged: some of its weights are not numbers.")
    return network.eval()
