"""Scoring any model on a folder: a row for each film, then means."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from shapeseg.chest.film import Film
from shapeseg.errors import ShapeSegError
from shapeseg.io.radiograph import read_film
from shapeseg.jobs.chest import fit_chest
from shapeseg.model_file import shipped_model
from shapeseg.tensors import pick_device
from shapeseg_training.chest import studies
from shapeseg_training.chest.dataset import Case, pictures_in, read_cases
from shapeseg_training.chest.examples import positive_pixels
from shapeseg_training.chest.methods import Method, is_baseline, load_method
from shapeseg_training.chest.overlays import film_overlay, save_sheets
from shapeseg_training.chest.scores import Figures, Reference, Segmentation, columns


@dataclass
class Outcome:
    name: str
    source: str
    refusal: str = ""
    warnings: tuple[str, ...] = ()
    figures: Figures = field(default_factory=dict)
    tile: Image.Image | None = None


@dataclass
class Evaluator:
    """Runs the function that `shapeseg chest` calls or, with `network_only` and for baselines, the network alone."""

    model: Path | None = None
    device: str | None = None
    network_only: bool = False
    occlusion: tuple[float, ...] = ()
    corrections: bool = False
    poses: bool = False
    overlays: Path | None = None

    def __post_init__(self) -> None:
        # A bad model or device is an error, not a refusal of every film.
        path = self.model or shipped_model("chest")
        self._network = load_method(path, pick_device(self.device))
        self._fit = partial(fit_chest, model=self.model, device=self.device)
        self.network_only |= is_baseline(path)
        if self.network_only and (self.corrections or self.poses):
            raise ShapeSegError("--corrections and --poses need the whole product: no baseline, no --network-only.")
        if not all(0 <= fraction <= 1 for fraction in self.occlusion):
            raise ShapeSegError("--occlusion takes fractions of the film's side, from 0 to 1.")

    def evaluate(self, path: Path, case: Case | None = None) -> Outcome:
        outcome = Outcome(path.stem, (case and case.facts.get("source")) or "all")
        reference = Reference(case) if case and case.structures else None
        try:
            film = case.film if case else read_film(path)
            result = None if self.network_only else self._fit(film)
        except ShapeSegError as error:
            return replace(outcome, refusal=str(error))
        method: Method
        if result:
            method, pixels, outcome.warnings = partial(self._product, film), film.pixels, result.warnings
            found = [Segmentation.from_landmarks(result.landmarks, pixels.shape)]
        else:
            method = self._network
            pixels = positive_pixels(film.pixels, reference.landmarks_px) if reference else film.pixels
            found = method(pixels)
        if case and reference:
            outcome.figures = clean = reference.score(found)
            for fraction in self.occlusion:
                blanked = method(studies.blank_square(pixels, fraction, path.stem))
                outcome.figures |= studies.occlusion(clean, reference.score(blanked), fraction)
            if result:
                outcome.figures |= studies.readings(case, reference, result)
            if result and self.corrections:
                outcome.figures |= studies.corrections(reference, result, self._fit)
        if result and self.poses:
            outcome.figures |= studies.poses(result, self._fit)
        if self.overlays:
            caption = f"{path.stem}  {result.cardiothoracic_ratio:.2f}" if result else path.stem
            outcome.tile = film_overlay(pixels, found[0].outlines_px, caption, bool(outcome.warnings))
        return outcome

    def _product(self, film: Film, pixels: np.ndarray) -> list[Segmentation]:
        """In a film that is refused, every structure is missed."""
        try:
            return [Segmentation.from_landmarks(self._fit(replace(film, pixels=pixels)).landmarks, pixels.shape)]
        except ShapeSegError:
            return [Segmentation()]


def evaluate_folder(folder: Path, evaluator: Evaluator) -> dict[str, Figures]:
    """The means for each source. A folder of bare pictures gives only refusals, warnings and overlays."""
    if (folder / "images").is_dir():
        outcomes = read_cases(folder, lambda case: _printed(evaluator.evaluate(case.path, case)))
    else:
        outcomes = [_printed(evaluator.evaluate(path)) for path in pictures_in(folder)]
    if evaluator.overlays:
        save_sheets([outcome.tile for outcome in outcomes if outcome.tile], evaluator.overlays)
    return {source: _summarise(source, outcomes) for source in sorted({outcome.source for outcome in outcomes})}


def _printed(outcome: Outcome) -> Outcome:
    figures = [f"{name} {value:.3f}" for name, value in outcome.figures.items()]
    words = [f"refused: {outcome.refusal}"] if outcome.refusal else [*figures, *outcome.warnings]
    print(f"{outcome.name:<20}", *words, sep="  ", flush=True)
    return outcome


def _summarise(source: str, outcomes: list[Outcome]) -> Figures:
    group = [outcome for outcome in outcomes if outcome.source == source]
    refused, warned = sum(bool(one.refusal) for one in group), sum(bool(one.warnings) for one in group)
    print(f"\n{source}: {len(group)} films, {refused} refused, {warned} with a warning")
    summary: Figures = {"refused": refused, "warned": warned}
    for name, values in columns(outcome.figures for outcome in group).items():
        summary[name] = float(np.mean(values))
        print(f"  {name:<24} mean {summary[name]:.4f}  range {min(values):.3f} to {max(values):.3f}  n {len(values)}")
    return summary
