"""What a training run keeps on disk: its settings, log, checkpoint and best model."""

import json
import math
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from shapeseg.errors import ShapeSegError
from shapeseg.model_file import read_tensors, write_tensors
from shapeseg_training.files import PARTIAL, write_csv, write_whole
from shapeseg_training.pictures import curves_png, sheet_png

FORMAT_VERSION = 1


@dataclass
class RunState:
    step: int = 0
    seconds: float = 0.0
    validations: int = 0
    best_score: float = -math.inf
    log: list[dict[str, float]] = field(default_factory=list)


class RunFolder:
    """Opens a new or empty folder, or one that holds a run with the same settings. Anything else is refused."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self._path = path
        self.model_path = path / "model.safetensors"
        self._checkpoint_path = path / "checkpoint.safetensors"
        self._log_path = path / "log.csv"
        settings_path = path / "settings.json"
        text = json.dumps({"format_version": FORMAT_VERSION, **settings}, indent=2)
        if settings_path.exists():
            earlier, wanted = json.loads(settings_path.read_text()), json.loads(text)
            if "format_version" not in earlier:
                # The first release had one optimiser, and none of the settings that were added since.
                earlier = wanted | {"optimiser": "adamw"} | earlier
            changed = sorted(key for key in earlier | wanted if earlier.get(key) != wanted.get(key))
            if changed:
                raise ShapeSegError(f"'{path}' holds a run with other {', '.join(changed)}; choose a new folder.")
        elif path.exists() and any(file.suffix != PARTIAL for file in path.iterdir()):
            raise ShapeSegError(f"'{path}' is not empty and holds no training run; choose a new folder.")
        else:
            write_whole(settings_path, text.encode())

    def checkpoint(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer, state: RunState) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
        # The checkpoint comes last: once it says that the run is over, nothing is written again.
        if state.log:
            write_csv(self._log_path, state.log)
        write_tensors(self._checkpoint_path, tensors, asdict(state))

    def draw(self, state: RunState, overlays: list[Image.Image]) -> None:
        write_whole(self._path / "curves.png", curves_png(state.log))
        if overlays:
            write_whole(self._path / "overlays.png", sheet_png(overlays, f"Step {state.step}"))

    def restore(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> RunState:
        """Load the last checkpoint, if there is one, into the network and the optimizer."""
        if not self._checkpoint_path.exists():
            return RunState()
        tensors, header = read_tensors(self._checkpoint_path)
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
        return RunState(**header)
