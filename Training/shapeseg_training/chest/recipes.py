"""The paper's recipe, at its own scale and at one that a CPU can afford."""

import math
from dataclasses import dataclass, field
from typing import Any

from shapeseg_training.trainer import Schedule

PAPER_PRESETS = ("paper", "lr-aspp", "nnunet")
EPOCHS = 500
NNUNET_EPOCHS, NNUNET_STEPS_PER_EPOCH = 1000, 250
SHORT_NNUNET_RATE = 4e-3


@dataclass(frozen=True)
class Scale:
    batch_size: int
    short: bool = False
    """Too short for either published optimiser: no plateau comes, and nnU-Net's SGD does not reach the clavicles."""
    steps: int | None = None
    """The same for every method. Without it, each trains as long as its authors did."""
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """To each preset's published network."""

    def architecture(self, preset: str) -> dict[str, Any]:
        return self.changes.get(preset, {})

    def schedule(self, preset: str, films: int) -> Schedule:
        """A validation ends each epoch."""
        if preset == "nnunet":
            steps, epochs = NNUNET_EPOCHS * NNUNET_STEPS_PER_EPOCH, NNUNET_EPOCHS
            rate, decay, optimiser = 1e-2, 3e-5, "nnunet"
        else:
            steps, epochs = EPOCHS * math.ceil(films / self.batch_size), EPOCHS
            rate, decay, optimiser = 1e-3, 0.0, "keuth"
        if self.short:
            rate, optimiser = SHORT_NNUNET_RATE if preset == "nnunet" else rate, "adamw"
        if self.steps:
            steps, epochs = self.steps, math.ceil(self.steps * self.batch_size / films)
        return Schedule(steps, rate, weight_decay=decay, validations=min(epochs, steps), optimiser=optimiser)


SCALES = {
    "paper": Scale(batch_size=8),
    "small": Scale(
        batch_size=2,
        short=True,
        steps=650,
        changes={
            "paper": {"view_px": 128, "depth": 1, "identities": True},
            "lr-aspp": {"view_px": 128},
            "nnunet": {"view_px": 128, "features": 16, "mirroring": False},
        },
    ),
}
