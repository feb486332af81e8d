"""The one training loop. A task supplies the network, the batches and the score; this runs, logs and resumes."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from shapeseg.errors import ShapeSegError
from shapeseg_training.optimisers import OPTIMISERS, Position
from shapeseg_training.run_folder import RunFolder, RunState

CHECKPOINT_EVERY_S = 60.0
PICTURES_EVERY_S = 180.0


class Task(Protocol):
    @property
    def network(self) -> torch.nn.Module:
        """Already on the training device."""

    def describe(self) -> dict[str, Any]:
        """The task's settings and data, as JSON. A run resumes only if they are unchanged."""

    def batch(self, rng: np.random.Generator) -> Any:
        """All randomness comes from `rng` or torch's own generator; both are seeded for each step."""

    def loss(self, batch: Any) -> torch.Tensor:
        """Called under mixed precision."""

    def validate(self) -> dict[str, float]:
        """Figures for the log. The weights with the highest `score` are kept."""

    def overlays(self) -> list[Image.Image]:
        """A few validation cases with the network's outlines. Called like `validate`: evaluation mode, no gradients."""

    def save(self, path: Path, training: dict[str, Any]) -> None:
        """Write the network as a model file, with `training` in its metadata."""


@dataclass(frozen=True)
class Schedule:
    """A run ends at `steps` or after `minutes` of training, whichever comes first."""

    steps: int
    learning_rate: float
    minutes: float | None = None
    weight_decay: float = 0.02
    validations: int = 10
    seed: int = 0
    optimiser: str = "adamw"

    def fraction_done(self, state: RunState) -> float:
        return min(1.0, max(state.step / self.steps, state.seconds / (60 * self.minutes) if self.minutes else 0.0))

    def rate(self, state: RunState) -> float:
        scores = [row["score"] for row in state.log if row["step"]]
        at = Position(state.step, self.steps, self.fraction_done(state), scores, self.validations)
        return self.learning_rate * OPTIMISERS[self.optimiser].rate_factor(at)


def train(task: Task, schedule: Schedule, folder: Path, *, fine_tuning: bool = False) -> RunState:
    """Train into `folder`, or go on from its checkpoint. Fine-tuning keeps the first weights unless it beats them."""
    network = task.network
    device = next(network.parameters()).device
    settings = {**task.describe(), **asdict(schedule)}
    run = RunFolder(folder, settings)
    optimizer = OPTIMISERS[schedule.optimiser].build(list(network.parameters()), schedule.weight_decay)
    state = run.restore(network, optimizer)
    torch.backends.cudnn.benchmark = True

    def validate(row: dict[str, float]) -> None:
        with _evaluating(network):
            figures = {"step": state.step, "minutes": state.seconds / 60, **row, **task.validate()}
        if figures["score"] > state.best_score:
            state.best_score = figures["score"]
            task.save(run.model_path, {**settings, "validation": figures, "hardware": _hardware(device)})
        state.log.append(figures)

    if fine_tuning and not state.log:
        validate({})
    losses: list[torch.Tensor] = []
    data_s = steps_s = 0.0
    last_step_at = last_checkpoint_at = last_pictures_at = time.monotonic()
    with tqdm(total=100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}", mininterval=2) as bar:
        while schedule.fraction_done(state) < 1:
            began = time.monotonic()
            batch = _batch(task, schedule, state)
            data_s += time.monotonic() - began
            losses.append(_step(task, batch, optimizer, schedule, state, device))
            now = time.monotonic()
            steps_s += now - began
            state.step += 1
            state.seconds += now - last_step_at
            last_step_at = now
            done = schedule.fraction_done(state)
            bar.update(100 * done - bar.n)

            due = int(done * schedule.validations) > state.validations
            if due:
                state.validations = int(done * schedule.validations)
                loss = torch.stack(losses).mean().item()
                if not math.isfinite(loss):
                    raise ShapeSegError(
                        f"Training diverged before step {state.step}; start a new run with a lower learning rate."
                    )
                validate({"loss": loss, "data_share": data_s / steps_s})
                bar.set_postfix({name: state.log[-1][name] for name in ("step", "loss", "score")})
                losses.clear()
                data_s = steps_s = 0.0
                if done == 1 or now - last_pictures_at > PICTURES_EVERY_S:
                    with _evaluating(network):
                        run.draw(state, getattr(task, "overlays", list)())
                    last_pictures_at = now
            if due or now - last_checkpoint_at > CHECKPOINT_EVERY_S:
                run.checkpoint(network, optimizer, state)
                last_checkpoint_at = now
    return state


def _batch(task: Task, schedule: Schedule, state: RunState) -> Any:
    # Seeding by step makes a resumed run draw the batches that an unbroken one would.
    rng = np.random.default_rng([schedule.seed, state.step])
    torch.manual_seed(int(rng.integers(2**31)))
    task.network.train()
    with torch.no_grad():
        return task.batch(rng)


def _step(
    task: Task, batch: Any, optimizer: torch.optim.Optimizer, schedule: Schedule, state: RunState, device: torch.device
) -> torch.Tensor:
    for group in optimizer.param_groups:
        group["lr"] = schedule.rate(state)
    mixed = device.type == "cuda" and torch.cuda.is_bf16_supported()
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=mixed):
        loss = task.loss(batch)
    optimizer.zero_grad()
    loss.backward()
    if limit := OPTIMISERS[schedule.optimiser].max_gradient_norm:
        torch.nn.utils.clip_grad_norm_(task.network.parameters(), limit)
    optimizer.step()
    return loss.detach()


@contextmanager
def _evaluating(network: torch.nn.Module) -> Iterator[None]:
    network.eval()
    # Validation meets many shapes once each, and tuning a kernel for each costs more than it saves.
    torch.backends.cudnn.benchmark = False
    with torch.no_grad():
        yield
    torch.backends.cudnn.benchmark = True


def _hardware(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
