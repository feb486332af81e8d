"""Scores the shipped aorta model with one part switched off, without training it again.

`PYTHONPATH=Training python Testing/benchmarks/aorta_ablations.py DIR` uses the scans in DIR/imagesTs.
"""

import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from shapeseg.aorta import segment
from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.model import VESSEL
from shapeseg.aorta.region import Prediction
from shapeseg_training.aorta.folder import read_folder
from shapeseg_training.metrics import dice, mask_scores


def locator_alone(scan, found, model, progress):
    coarse = segment.locate(scan, model)
    return Prediction(coarse.outputs.copy(), coarse.grid)


def every_piece(fine, found, iliac):
    return fine.outputs[VESSEL] > 0, ()


ABLATIONS = {
    "nothing": nullcontext(),
    "the outliner": patch("shapeseg.aorta.segment.outline", locator_alone),
    "widening the region": patch("shapeseg.aorta.region.MAX_ROUNDS", 1),
    "dropping stray pieces": patch("shapeseg.aorta.plausibility.checked_vessel", every_piece),
    "smoothing and leaning the logits": patch("shapeseg.aorta.segment._calibrated", lambda logits, parts: logits),
}


def score(scan, labels):
    found, true = segment.segment(scan).labels.voxels, labels.voxels
    figures = mask_scores(found == AORTA, true == AORTA, labels.spacing_mm[::-1])
    iliacs = [dice(found == side, true == side) for side in (RIGHT_ILIAC, LEFT_ILIAC) if side in true]
    return figures["dice"], figures["hd95_mm"], np.mean(iliacs) if iliacs else np.nan


if __name__ == "__main__":
    scans = read_folder(Path(sys.argv[1]), "Ts", lambda entry: entry.read())
    print("| Switched off | Dice | HD95 mm | Iliac Dice |\n|---|---|---|---|")
    for name, ablation in ABLATIONS.items():
        with ablation:
            means = np.nanmean([score(*pair) for pair in scans], axis=0)
        print("| {} | {:.3f} | {:.1f} | {:.3f} |".format(name, *means), flush=True)
