"""Scores the shipped aorta model with one part switched off, without training it again.

`PYTHONPATH=Training python Testing/benchmarks/aorta_ablations.py DIR` uses the scans in DIR/imagesTs.
"""

import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from shapeseg.aorta import segment
from shapeseg.aorta.labels import AORTA
from shapeseg.aorta.region import Prediction
from shapeseg_training.aorta.folder import read_folder
from shapeseg_training.metrics import dice


def locator_alone(scan, found, model, progress, also_ras):
    coarse = segment.locate(scan, model)
    return Prediction(coarse.outputs.copy(), coarse.grid)


def every_piece(logits, aorta, ascending, located):
    return logits.voxels > 0, ()


ABLATIONS = {
    "nothing": nullcontext(),
    "the outliner": patch("shapeseg.aorta.segment.outline", locator_alone),
    "widening the region": patch("shapeseg.aorta.region.MAX_ROUNDS", 1),
    "dropping stray pieces": patch("shapeseg.aorta.plausibility.checked_vessel", every_piece),
    "looking further": patch("shapeseg.aorta.segment.expected_ras", lambda *_: np.empty((0, 3))),
    "pruning the iliacs": patch("shapeseg.aorta.iliacs._prune"),
    "smoothing and biasing the logits": patch("shapeseg.aorta.segment._calibrated", lambda logits, *_: logits),
}


def score(scan, labels):
    found, true = segment.segment(scan).labels.voxels, labels.voxels
    iliacs = [np.mean([dice(found == side, true == side) for side in sides]) for sides in ((2, 3), (4, 5))]
    return dice(found == AORTA, true == AORTA), *(iliacs if true.max() == 5 else [np.nan] * 2)


if __name__ == "__main__":
    scans = read_folder(Path(sys.argv[1]), "Ts", lambda entry: entry.read())
    print("| Switched off | Aorta | Common iliacs | External iliacs |\n|---|---|---|---|")
    for name, ablation in ABLATIONS.items():
        with ablation:
            means = np.nanmean([score(*pair) for pair in scans], axis=0)
        print("| {} | {:.3f} | {:.3f} | {:.3f} |".format(name, *means), flush=True)
