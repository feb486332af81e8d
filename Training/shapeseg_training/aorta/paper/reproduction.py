"""`train.py reproduce aorta`: every row of Ma et al.'s tables, three-fold by patient."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shapeseg.aorta.backbones.decoder import SUPERVISIONS
from shapeseg.aorta.model import AortaModel
from shapeseg.aorta.paper import PaperNetwork
from shapeseg.errors import ShapeSegError
from shapeseg_training.aorta.dataset import Case
from shapeseg_training.aorta.paper.task import PaperTask, Variant, segment_region
from shapeseg_training.metrics import mask_scores
from shapeseg_training.run_folder import MODEL
from shapeseg_training.tables import remembered
from shapeseg_training.trainer import Schedule, train

FOLDS = 3
VALIDATION_EVERY = 4  # 5 of the paper's 20
ROWS = {
    f"{network}-{supervision}": Variant(network, supervision)
    for network in ("unet", "attention-unet", "transunet", "vnet", "transbts")
    for supervision in SUPERVISIONS
} | {
    "unet-ma-l1": Variant("unet", norm="l1"),
    "unet-ma-l2": Variant("unet", norm="l2"),
    "unet-ma-before-sigmoid": Variant("unet", before_sigmoid=True),
    "unet-ma-20-ellipses": Variant("unet", ellipses=20),
    "unet-ma-5-ellipses": Variant("unet", ellipses=5),
}
Result = dict[str, Any]


def deal_folds(cases: list[Case], seed: int) -> list[tuple[list[Case], ...]]:
    """Training, validation and test cases for each fold. Patients scanned without contrast are dealt evenly."""
    patients = np.random.default_rng(seed).permutation(sorted({case.patient for case in cases})).tolist()
    if len(patients) < FOLDS:
        raise ShapeSegError(f"Cross-validation needs at least {FOLDS} patients.")
    unenhanced = {case.patient for case in cases if not case.enhanced}
    patients.sort(key=lambda patient: patient in unenhanced)
    folds = []
    for fold in range(FOLDS):
        test = patients[fold::FOLDS]
        rest = [patient for patient in patients if patient not in test]
        validation = rest[1::VALIDATION_EVERY]
        groups = (set(rest) - set(validation), validation, test)
        folds.append(tuple([case for case in cases if case.patient in group] for group in groups))
    return folds


def run_rows(
    cases: list[Case], rows: list[str], scale: str, schedule: Schedule, folder: Path, device: torch.device
) -> dict[str, list[Result]]:
    """Each row's result on each fold. What `folder` already holds is not done again."""
    results: dict[str, list[Result]] = {row: [] for row in rows}
    for number, (training, validation, test) in enumerate(deal_folds(cases, schedule.seed), start=1):
        # Within a fold rows with the same data and window draw the same batches.
        seeded = replace(schedule, seed=schedule.seed + number)
        for row in rows:
            print(f"Fold {number}, {row}", flush=True)
            torch.manual_seed(seeded.seed)
            task, run = PaperTask(training, validation, ROWS[row], scale, device), folder / row / f"fold{number}"
            log = train(task, seeded, run).log
            scans = remembered(run / "test.json", partial(_test, task, run / MODEL, test, device))
            results[row].append({"scans": scans, "log": log})
    return results


def _test(task: PaperTask, model_path: Path, cases: list[Case], device: torch.device) -> dict[str, Any]:
    network = AortaModel.load(model_path).outliner.to(device)
    assert isinstance(network, PaperNetwork)
    scores = {}
    for case in cases:
        region = task.region(case)
        figures = mask_scores(segment_region(network, region), region.truth, case.scan.spacing_mm[::-1])
        scores[case.name] = {**figures, "enhanced": case.enhanced}
    return scores
