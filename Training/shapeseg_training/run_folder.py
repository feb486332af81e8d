"""What a training run keeps on disk: its settings, log, pictures, checkpoint and best model."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from PIL import Image
from safetensors import SafetensorError
from tqdm import tqdm

from shapeseg.errors import ShapeSegError
from shapeseg.model_file import read_tensors, write_tensors
from shapeseg_training.checkpoint import RunState, pack, unpack
from shapeseg_training.files import PARTIAL, write_csv, write_whole
from shapeseg_training.pictures import curves_png, sheet_png

FORMAT_VERSION = 1
MODEL, CHECKPOINT, SETTINGS = "model.safetensors", "checkpoint.safetensors", "settings.json"
# On Windows a spreadsheet or viewer locks the file that it shows, which must not end the training.
_UNLESS_OPEN_ELSEWHERE = suppress(PermissionError)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.model_path = path / MODEL

    @contextmanager
    def claimed(self, settings: dict[str, Any]) -> Iterator[None]:
        """Takes a new or empty folder, or one with an idle run of the same settings. Anything else is refused."""
        path = self._path
        if not (path / SETTINGS).exists() and any(file.suffix != PARTIAL for file in path.glob("[!.]*")):
            raise ShapeSegError(f"'{path}' is not empty and holds no training run; choose a new folder.")
        path.mkdir(parents=True, exist_ok=True)
        try:
            # The system frees this lock when its process ends, however that happens.
            held = FileLock(path / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise ShapeSegError(f"Another process is training in '{path}'; stop it or choose a new folder.") from error
        with held:
            settings = {"format_version": FORMAT_VERSION, **settings}
            if (path / SETTINGS).exists():
                self._require_same(settings)
            else:
                write_whole(path / SETTINGS, json.dumps(settings, indent=2).encode())
            yield

    def checkpoint(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer, state: RunState) -> None:
        # The checkpoint comes last: once it says that the run is over, nothing is written again.
        if state.log:
            with _UNLESS_OPEN_ELSEWHERE:
                write_csv(self._path / "log.csv", state.log)
        write_tensors(self._path / CHECKPOINT, pack(network, optimizer), asdict(state))

    def restore(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> RunState:
        """Load the last checkpoint, if there is one, into the network and the optimizer."""
        if not (path := self._path / CHECKPOINT).exists():
            return RunState()
        try:
            tensors, header = read_tensors(path)
            unpack(tensors, network, optimizer)
        except (SafetensorError, RuntimeError) as error:
            raise ShapeSegError(f"'{path}' is damaged or is another network's; choose a new folder.") from error
        return RunState(**header)

    def draw(self, state: RunState, overlays: list[Image.Image], caption: str) -> None:
        if overlays:
            with _UNLESS_OPEN_ELSEWHERE:
                write_whole(self._path / "overlays.png", sheet_png(overlays, caption))
        if find_spec("matplotlib"):
            with _UNLESS_OPEN_ELSEWHERE:
                write_whole(self._path / "curves.png", curves_png(state.log))
        else:
            tqdm.write("curves.png needs matplotlib, which is not installed; log.csv has its figures.", file=sys.stderr)

    def first_release_settings(self) -> dict[str, Any]:
        """Empty unless the first release made this run. It had one optimiser, and other defaults than today's."""
        earlier = self._settings() if (self._path / SETTINGS).exists() else {}
        return {"optimiser": "adamw", **earlier} if "steps" in earlier and "format_version" not in earlier else {}

    def _settings(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self._path / SETTINGS).read_bytes()))
        except (TypeError, ValueError) as error:
            raise ShapeSegError(f"'{self._path / SETTINGS}' is damaged; choose a new folder.") from error

    def _require_same(self, wanted: dict[str, Any]) -> None:
        first = self.first_release_settings()
        # Settings that were added since are taken as they are.
        if changed := differences(wanted | first if first else self._settings(), wanted):
            raise ShapeSegError(f"'{self._path}' holds a run with other {changed}; choose a new folder.")


def differences(first: dict[str, Any], second: dict[str, Any]) -> str:
    """The names of the settings that differ, as a list in words."""
    first, second = json.loads(json.dumps([first, second]))
    return ", ".join(sorted(key for key in first | second if first.get(key) != second.get(key)))
