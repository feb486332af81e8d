"""Scoring a model on a folder, through the function that `shapeseg chest` calls: a row for each film, then means."""

import argparse
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from shapeseg.chest.network import load_network
from shapeseg.errors import ShapeSegError
from shapeseg.jobs.chest import fit_chest
from shapeseg.tensors import pick_device
from shapeseg_training.chest import studies
from shapeseg_training.chest.dataset import Case, pictures_in, read_cases
from shapeseg_training.chest.overlays import overlay, save_sheets
from shapeseg_training.chest.scores import Reference


@dataclass
class Outcome:
    source: str
    refused: bool = False
    warned: bool = False
    figures: studies.Figures = field(default_factory=dict)
    tile: Image.Image | None = None


def evaluate_folder(arguments: argparse.Namespace) -> dict[str, studies.Figures]:
    """The means for each source. A folder of bare pictures gives only refusals, warnings and overlays."""
    # A bad model or device is an error, not a refusal of every film.
    pick_device(arguments.device)
    if arguments.model:
        load_network(arguments.model)
    if (arguments.data / "images").is_dir():
        outcomes = read_cases(arguments.data, lambda case: _evaluate(case.path, case, arguments))
    else:
        outcomes = [_evaluate(path, None, arguments) for path in pictures_in(arguments.data)]
    if arguments.overlays:
        save_sheets([outcome.tile for outcome in outcomes if outcome.tile], arguments.overlays)
    return {source: _summarise(source, outcomes) for source in sorted({outcome.source for outcome in outcomes})}


def _evaluate(path: Path, case: Case | None, arguments: argparse.Namespace) -> Outcome:
    fit = partial(fit_chest, model=arguments.model, device=arguments.device)
    outcome = Outcome((case and case.facts.get("source")) or "all")
    try:
        result = fit(path)
    except ShapeSegError as error:
        print(f"{path.stem:<20} refused: {error}")
        return Outcome(outcome.source, refused=True)
    outcome.warned = bool(result.warnings)
    if case and (reference := Reference(case)).structures:
        truth_px = case.landmarks_px()
        outcome.figures |= studies.accuracy(case, reference, truth_px, result)
        for fraction in arguments.occlusion:
            outcome.figures |= studies.occlusion(case, reference, result, fit, fraction)
        if arguments.corrections:
            outcome.figures |= studies.corrections(reference, truth_px, result, fit)
    if arguments.poses:
        outcome.figures |= studies.poses(result, fit)
    if arguments.overlays:
        outcome.tile = overlay(path.stem, result)
    figures = (f"{name} {value:.3f}" for name, value in outcome.figures.items())
    print(f"{path.stem:<20}", *figures, *result.warnings, sep="  ", flush=True)
    return outcome


def _summarise(source: str, outcomes: list[Outcome]) -> studies.Figures:
    group = [outcome for outcome in outcomes if outcome.source == source]
    refused, warned = sum(outcome.refused for outcome in group), sum(outcome.warned for outcome in group)
    print(f"\n{source}: {len(group)} films, {refused} refused, {warned} with a warning")
    columns = defaultdict(list)
    for outcome in group:
        for name, value in outcome.figures.items():
            columns[name].append(value)
    for name, values in columns.items():
        print(f"  {name:<24} mean {np.mean(values):.4f}  range {min(values):.3f} to {max(values):.3f}  n {len(values)}")
    return {"refused": refused, "warned": warned, **{name: float(np.mean(values)) for name, values in columns.items()}}
