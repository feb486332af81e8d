"""The one training loop. A task supplies the network, the batches and the score; this runs, logs and resumes."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from shapeseg.devices import has_native_bfloat16
from shapeseg.errors import ShapeSegError
from shapeseg_training.checkpoint import RunState, pack, unpack
from shapeseg_training.optimisers import OPTIMISERS, Position
from shapeseg_training.run_folder import RunFolder, differences
from shapeseg_training.team import Loss, Team

CHECKPOINT_EVERY_S = 60.0
PICTURES_EVERY_S = 180.0
BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"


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
    run = _Run(task, schedule, RunFolder(folder), Team.current())
    with run.folder.claimed(run.settings) if run.team.leads else nullcontext():
        run.resume()
        if schedule.fraction_done(run.state) == 1 and run.team.leads:
            print(f"The run in '{folder}' had already finished, and is left as it is.", file=sys.stderr)
        if fine_tuning and not run.state.log:
            run.validate({})
        run.finish()
    if run.state.best_score == -math.inf:
        raise ShapeSegError(f"No validation gave a score, so '{folder}' has no model; see its log.csv.")
    return run.state


@dataclass
class _Stretch:
    """The steps since the last validation."""

    losses: list[torch.Tensor] = field(default_factory=list)
    data_s: float = 0.0
    total_s: float = 0.0


class _Run:
    def __init__(self, task: Task, schedule: Schedule, folder: RunFolder, team: Team) -> None:
        self.task, self.schedule, self.folder, self.team = task, schedule, folder, team
        self.settings = {**task.describe(), **asdict(schedule)}
        self.state = RunState()
        parameters = list(task.network.parameters())
        self._device, self._recipe = parameters[0].device, OPTIMISERS[schedule.optimiser]
        self._optimizer = self._recipe.build(parameters, schedule.weight_decay)
        self._loss: Loss = task.loss
        torch.backends.cudnn.benchmark = True

    def resume(self) -> None:
        if self.team.leads:
            self.state = self.folder.restore(self.task.network, self._optimizer)
        if self.team.size > 1:
            self._fall_in()

    def finish(self) -> None:
        schedule, stretch = self.schedule, _Stretch()
        done = schedule.fraction_done(self.state)
        last_step_at = last_checkpoint_at = last_pictures_at = time.monotonic()
        hidden = done == 1 or not self.team.leads
        with tqdm(total=100, initial=100 * done, bar_format=BAR_FORMAT, mininterval=2, disable=hidden) as bar:
            while done < 1:
                self._step(stretch)
                now = time.monotonic()
                # One clock for all, so that all have the same rate and the same last step.
                self.state.seconds += self.team.leaders(now - last_step_at)
                last_step_at = now
                done = schedule.fraction_done(self.state)
                bar.update(100 * done - bar.n)

                due = int(done * schedule.validations) > self.state.validations
                if due:
                    self.state.validations = int(done * schedule.validations)
                    self.validate(self._summary(stretch))
                    stretch = _Stretch()
                    bar.set_postfix({name: self.state.log[-1][name] for name in ("step", "loss", "score")})
                if self.team.leads and due and (done == 1 or now - last_pictures_at > PICTURES_EVERY_S):
                    self._draw()
                    last_pictures_at = now
                if self.team.leads and (due or now - last_checkpoint_at > CHECKPOINT_EVERY_S):
                    self.folder.checkpoint(self.task.network, self._optimizer, self.state)
                    last_checkpoint_at = now

    def validate(self, summary: dict[str, float]) -> None:
        state, figures = self.state, {}
        if self.team.leads:
            with _evaluating(self.task.network):
                figures = {name: float(value) for name, value in self.task.validate().items()}
        row = {"step": state.step, "minutes": state.seconds / 60, **summary, **self.team.leaders(figures)}
        state.log.append(row)
        if row["score"] > state.best_score:
            state.best_score = row["score"]
            if self.team.leads:
                training = {**self.settings, "validation": row, "hardware": self._hardware()}
                self.task.save(self.folder.model_path, training)

    def _fall_in(self) -> None:
        """Take over the leader's run, so that only the leader needs the folder."""
        network, team = self.task.network, self.team
        if changed := differences(team.leaders(self.settings), self.settings):
            raise ShapeSegError(f"Process {team.rank} has other {changed} than the first; give all the same data.")
        self.state = RunState(**team.leaders(asdict(self.state)))
        tensors = team.leaders_tensors(pack(network, self._optimizer))
        # A task may capture a CUDA graph in its first loss, which must come before the gradients are hooked.
        self._forward(self._batch())
        unpack(tensors, network, self._optimizer)
        self._loss = team.averaging_gradients(self.task.loss, network)

    def _step(self, stretch: _Stretch) -> None:
        began = time.monotonic()
        batch = self._batch()
        stretch.data_s += time.monotonic() - began
        for group in self._optimizer.param_groups:
            group["lr"] = self.schedule.rate(self.state)
        loss = self._forward(batch)
        self._optimizer.zero_grad()
        loss.backward()
        if self._recipe.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.task.network.parameters(), self._recipe.max_gradient_norm)
        self._optimizer.step()
        self.state.step += 1
        stretch.losses.append(loss.detach())
        stretch.total_s += time.monotonic() - began

    def _batch(self) -> Any:
        # Seeding by step makes a resumed run draw the batches that an unbroken one would.
        rng = np.random.default_rng([self.schedule.seed, self.state.step, self.team.rank])
        torch.manual_seed(int(rng.integers(2**31)))
        self.task.network.train()
        with torch.no_grad():
            return self.task.batch(rng)

    def _forward(self, batch: Any) -> torch.Tensor:
        with torch.autocast(self._device.type, dtype=torch.bfloat16, enabled=has_native_bfloat16(self._device)):
            return self._loss(batch)

    def _summary(self, stretch: _Stretch) -> dict[str, float]:
        loss = torch.stack(stretch.losses).mean().item()
        if not math.isfinite(loss):
            step = self.state.step
            raise ShapeSegError(f"Training diverged before step {step}; start a new run with a lower learning rate.")
        return {"loss": loss, "data_share": stretch.data_s / max(stretch.total_s, 1e-9)}

    def _draw(self) -> None:
        with _evaluating(self.task.network):
            overlays = self.task.overlays()
        row, best = self.state.log[-1], self.state.best_score
        self.folder.draw(self.state, overlays, f"Step {row['step']}: score {row['score']:.4g}, best {best:.4g}")

    def _hardware(self) -> str:
        cuda = self._device.type == "cuda"
        name = torch.cuda.get_device_name(self._device) if cuda else f"{torch.get_num_threads()} CPU threads"
        return name if self.team.size == 1 else f"{self.team.size} × {name}"


@contextmanager
def _evaluating(network: torch.nn.Module) -> Iterator[None]:
    network.eval()
    # Validation meets many shapes once each, and tuning a kernel for each costs more than it saves.
    torch.backends.cudnn.benchmark = False
    with torch.no_grad():
        yield
    torch.backends.cudnn.benchmark = True
