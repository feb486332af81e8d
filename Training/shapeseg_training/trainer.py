"""The one training loop. A task supplies the network, the batches and the score; this runs, logs and resumes."""

import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from tqdm import tqdm

from shapeseg.errors import ShapeSegError
from shapeseg_training.run_folder import RunFolder, RunState

WARM_UP_STEPS = 60
CHECKPOINT_EVERY_S = 60.0
MAX_GRADIENT_NORM = 1.0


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

    def fraction_done(self, state: RunState) -> float:
        return min(1.0, max(state.step / self.steps, state.seconds / (60 * self.minutes) if self.minutes else 0.0))

    def rate(self, state: RunState) -> float:
        warm_up = min(1.0, (state.step + 1) / min(WARM_UP_STEPS, self.steps / 10))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * self.fraction_done(state))) / 2


def train(task: Task, schedule: Schedule, folder: Path) -> RunState:
    """Train into `folder`, or go on from its checkpoint."""
    network = task.network
    device = next(network.parameters()).device
    settings = {**task.describe(), **asdict(schedule)}
    run = RunFolder(folder, settings)
    optimizer = _optimizer(network, schedule, device)
    state = run.restore(network, optimizer)
    torch.backends.cudnn.benchmark = True

    losses: list[torch.Tensor] = []
    last_step_at = last_checkpoint_at = time.monotonic()
    with tqdm(total=100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}", mininterval=2) as bar:
        while schedule.fraction_done(state) < 1:
            losses.append(_step(task, optimizer, schedule, state, device))
            now = time.monotonic()
            state.step += 1
            state.seconds += now - last_step_at
            last_step_at = now
            done = schedule.fraction_done(state)
            bar.update(100 * done - bar.n)

            due = int(done * schedule.validations) > state.validations
            if due:
                state.validations = int(done * schedule.validations)
                figures = _validate(task, losses, state)
                if figures["score"] > state.best_score:
                    state.best_score = figures["score"]
                    task.save(run.model_path, {**settings, "validation": figures, "hardware": _hardware(device)})
                state.log.append(figures)
                bar.set_postfix({name: figures[name] for name in ("step", "loss", "score")})
                losses.clear()
            if due or now - last_checkpoint_at > CHECKPOINT_EVERY_S:
                run.checkpoint(network, optimizer, state)
                last_checkpoint_at = now
    return state


def _optimizer(network: torch.nn.Module, schedule: Schedule, device: torch.device) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=device.type == "cuda")


def _step(
    task: Task, optimizer: torch.optim.Optimizer, schedule: Schedule, state: RunState, device: torch.device
) -> torch.Tensor:
    # Seeding by step makes a resumed run draw the batches that an unbroken one would.
    rng = np.random.default_rng([schedule.seed, state.step])
    torch.manual_seed(int(rng.integers(2**31)))
    for group in optimizer.param_groups:
        group["lr"] = schedule.rate(state)
    task.network.train()
    with torch.no_grad():
        batch = task.batch(rng)
    mixed = device.type == "cuda" and torch.cuda.is_bf16_supported()
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=mixed):
        loss = task.loss(batch)
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(task.network.parameters(), MAX_GRADIENT_NORM)
    optimizer.step()
    return loss.detach()


def _validate(task: Task, losses: list[torch.Tensor], state: RunState) -> dict[str, float]:
    loss = torch.stack(losses).mean().item()
    if not math.isfinite(loss):
        raise ShapeSegError(f"Training diverged before step {state.step}; start a new run with a lower learning rate.")
    task.network.eval()
    # Validation meets many shapes once each, and tuning a kernel for each costs more than it saves.
    torch.backends.cudnn.benchmark = False
    with torch.no_grad():
        figures = task.validate()
    torch.backends.cudnn.benchmark = True
    return {"step": state.step, "minutes": state.seconds / 60, "loss": loss, **figures}


def _hardware(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
