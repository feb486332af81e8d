"""Keuth and Heinrich's table and occlusion study, on the films that have all five structures."""

import os
import zlib
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from shapeseg.errors import ShapeSegError
from shapeseg.tensors import pick_device
from shapeseg_training.chest import jsrt
from shapeseg_training.chest.baselines.model import save_mean_shape
from shapeseg_training.chest.building import Films, new_task
from shapeseg_training.chest.dataset import Case, pictures_in, read_cases
from shapeseg_training.chest.evaluation import Evaluator
from shapeseg_training.chest.examples import VALIDATION_FRACTION, labelled_examples
from shapeseg_training.chest.recipes import Scale
from shapeseg_training.chest.reproduction_report import OCCLUSIONS, Results, write_report
from shapeseg_training.chest.task import Settings
from shapeseg_training.run_folder import MODEL, RunFolder
from shapeseg_training.tables import remembered
from shapeseg_training.trainer import train


class Row(NamedTuple):
    title: str
    architecture: dict[str, str]
    published: str
    """Its mean surface distance and Dice on JSRT."""


ROWS = {
    "displacement": Row("Point Transformer, displacement", {"preset": "paper"}, "4.0 / 85.3"),
    "heatmap": Row("Point Transformer, heatmap", {"preset": "paper", "head": "heatmap"}, "4.1 / 84.8"),
    "shape": Row("Point Transformer, direct shape", {"preset": "paper", "head": "shape"}, "6.5 / 76.0"),
    "pointnet": Row("PointNet, displacement", {"preset": "paper", "points": "pointnet"}, "4.5 / 80.3"),
    "mean-shape": Row("Mean shape", {}, "10.3 / 63.4"),
    "lr-aspp": Row("LR-ASPP", {"preset": "lr-aspp"}, "3.9 / 87.9"),
    "nnunet": Row("nnU-Net", {"preset": "nnunet"}, "1.6 / 95.6"),
}
SHIPPED = {"shipped": "Shipped model (another budget)", "shipped-network": "Shipped network, never refusing"}


def reproduce_table(
    data: Path, output: Path, scale: Scale, seeds: int, imagenet: Path | None, device_name: str | None
) -> None:
    """Whatever is finished in `output` is kept. The report is written again after each seed."""
    device, labelled = pick_device(device_name), (data / "train" / "images").is_dir()
    paths = [path for part in ("train", "test") for path in pictures_in(data / part / "images")] if labelled else []
    films = zlib.crc32(b"/".join(os.fsencode(path.name) for path in paths)) if labelled else "JSRT"
    with RunFolder(output).claimed({"table": "chest", **asdict(scale), "films": films}):
        if not labelled:
            remembered(output / "jsrt" / "split.json", lambda: _converted(data, output / "jsrt"))
        _run_rows(data if labelled else output / "jsrt", output, scale, seeds, imagenet, device)


def _run_rows(data: Path, output: Path, scale: Scale, seeds: int, imagenet: Path | None, device: torch.device) -> None:
    @cache
    def films() -> Films:
        return Films(*labelled_examples(data / "train", VALIDATION_FRACTION, complete_only=True))

    def run(row: Row, seed: int, folder: Path) -> dict[str, Any]:
        model, preset = folder / MODEL, row.architecture.get("preset")
        if preset:
            torch.manual_seed(seed)
            settings = Settings(scale.batch_size, train_survey=False)
            task = new_task(row.architecture | scale.architecture(preset), films(), settings, imagenet, device)
            train(task, replace(scale.schedule(preset, len(films().training)), seed=seed), folder)
        else:
            save_mean_shape(model, np.stack([film.landmarks for film in films().training + films().validation]))
        return _score(data / "test", Evaluator(model, str(device), network_only=True, occlusion=OCCLUSIONS))

    def run_shipped(name: str) -> dict[str, Any]:
        return _score(data / "test", Evaluator(None, str(device), name != "shipped", OCCLUSIONS))

    # Faults in the test films should show before hours of training, not after.
    remembered(output / "test_films.json", lambda: {"names": _test_names(data / "test")})
    results: Results = {row.title: [] for row in ROWS.values()}
    for seed in range(seeds):
        for name, row in ROWS.items():
            if row.architecture or seed == 0:
                print(f"{row.title}, seed {seed}", flush=True)
                folder = output / name / f"seed_{seed}"
                results[row.title].append(remembered(folder / "scores.json", partial(run, row, seed, folder)))
        for name, title in SHIPPED.items():
            results[title] = [remembered(output / name / "scores.json", partial(run_shipped, name))]
        print(write_report(output, results, {row.title: row.published for row in ROWS.values()}))


def _converted(source: Path, output: Path) -> dict[str, Any]:
    jsrt.convert(source, output)
    return jsrt.PAPER_SPLIT


def _test_names(folder: Path) -> list[str]:
    def name(case: Case) -> str:
        if case.complete and not (case.number("pixel_mm_estimate") or case.film.pixel_mm):
            raise ShapeSegError("It has no pixel size; give one as pixel_mm_estimate in films.csv.")
        return case.path.stem if case.complete else ""

    if names := list(filter(None, read_cases(folder, name))):
        return names
    raise ShapeSegError(f"'{folder}' has no film with all five structures.")


def _score(folder: Path, evaluator: Evaluator) -> dict[str, Any]:
    outcomes = read_cases(folder, lambda case: evaluator.evaluate(case.path, case) if case.complete else None)
    return {outcome.name: outcome.figures for outcome in outcomes if outcome}
