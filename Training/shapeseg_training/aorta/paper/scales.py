"""The sizes and schedules at which Ma et al.'s networks are trained: the paper's, and one that a CPU can afford."""

from dataclasses import dataclass
from typing import Any

from shapeseg.aorta.paper import Design
from shapeseg_training.trainer import Schedule

SLICES_A_STEP = 16
VOLUMETRIC = ("vnet", "transbts")


@dataclass(frozen=True, eq=False)
class Scale:
    side: int
    pixel_mm: float
    slices: int
    """In a 3D network's window."""
    any_way_up: bool
    """The paper flips, and turns by any angle. A short run can't learn the anatomy in every orientation."""
    layers: dict[str, dict[str, Any]]
    schedule: Schedule

    def design(self, backbone: str, supervision: str) -> Design:
        window = (self.slices, self.side, self.side) if backbone in VOLUMETRIC else (self.side, self.side)
        return Design(backbone, supervision, window, self.pixel_mm, self.layers[backbone.removeprefix("attention-")])


SCALES = {
    "paper": Scale(
        side=256,
        pixel_mm=0.75,
        slices=16,
        any_way_up=True,
        layers={
            "unet": {"widths": (64, 128, 256, 512, 1024)},
            "transunet": {
                "widths": (64, 256, 512, 1024),
                "blocks": (3, 4, 9),
                "decoder_widths": (16, 64, 128, 256, 512),
                "transformer": (768, 12, 12, 3072),
            },
            "vnet": {"widths": (16, 32, 64, 128, 256), "depths": (1, 2, 3, 3, 3), "kernel": 5},
            "transbts": {"widths": (16, 32, 64, 128), "blocks": (1, 2, 2, 4), "transformer": (512, 4, 8, 4096)},
        },
        # 300 epochs of the paper's 2,875 training slices.
        schedule=Schedule(steps=54_000, learning_rate=1e-3, weight_decay=1e-10, optimiser="ma", validations=300),
    ),
    "small": Scale(
        side=48,
        pixel_mm=2.0,
        slices=4,
        any_way_up=False,
        layers={
            "unet": {"widths": (8, 16, 32, 64)},
            "transunet": {
                "widths": (16, 32, 64),
                "blocks": (1, 1),
                "decoder_widths": (8, 16, 32, 48),
                "transformer": (48, 2, 4, 96),
            },
            "vnet": {"widths": (8, 16, 32, 64), "depths": (1, 2, 2, 2), "kernel": 3},
            "transbts": {"widths": (8, 16, 24, 32), "blocks": (1, 1, 1, 1), "transformer": (48, 2, 4, 96)},
        },
        schedule=Schedule(steps=800, learning_rate=1e-2, validations=8),
    ),
}
