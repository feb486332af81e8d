"""Scores the shipped chest network with one part switched off, without training it again.

`PYTHONPATH=Training python Testing/benchmarks/chest_ablations.py DIR` uses the films that have all five structures.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import torch

from shapeseg.chest.network import load_network
from shapeseg.model_file import shipped_model
from shapeseg_training.chest.dataset import read_cases
from shapeseg_training.chest.methods import segment
from shapeseg_training.chest.scores import Reference, means
from shapeseg_training.chest.studies import blank_square


def silence(modules):
    for module in modules:
        module.register_forward_hook(lambda module, inputs, output: torch.zeros_like(output))


ABLATIONS = {
    "nothing": lambda cascade: None,
    "the third stage": lambda cascade: silence(stage.head for stage in cascade.stages[2:]),
    "the second and third stages": lambda cascade: silence(stage.head for stage in cascade.stages[1:]),
    "all three stages": lambda cascade: silence(stage.head for stage in cascade.stages),
    "the Point Transformers' attention": lambda cascade: silence(
        block.attention for stage in cascade.stages for block in stage.transformer.blocks
    ),
    "the self-attention over the view": lambda cascade: setattr(cascade.context, "layers", torch.nn.Identity()),
}


def report(name, ablation, cases):
    network, cpu = load_network(shipped_model("chest")), torch.device("cpu")
    ablation(network.regressor)
    print(name, end=":")
    for fraction in (0, 0.3):
        found = means(
            reference.score(segment(network, cpu, blank_square(case.film.pixels, fraction, case.path.stem)))
            for case, reference in cases
        )
        print(f"  {fraction:.0%} blanked {found['surface_mm']:.2f} mm, Dice {found['dice']:.3f}", end="")
    print(flush=True)


if __name__ == "__main__":
    complete = list(filter(None, read_cases(Path(sys.argv[1]), lambda case: case.complete and (case, Reference(case)))))
    for name, ablation in ABLATIONS.items():
        report(name, ablation, complete)
    with patch("shapeseg.chest.network.VIEW_MARGINS", (1.25,)):
        report("the second view", ABLATIONS["nothing"], complete)
