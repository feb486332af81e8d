from pathlib import Path

import numpy as np
import pytest

from shapeseg_training.aorta.evaluation import score_folder

CARD = Path(__file__).parents[3] / "docs" / "aorta-model.md"
# The card's column for each figure, and how far a CPU without bfloat16 may stray from it.
COLUMNS = {
    "dice": (2, 0.005),
    "diameter_error_mm": (4, 0.5),
    "iliac_dice": (5, 0.04),
    "external_dice": (6, 0.05),
    "renal_error_mm": (7, 1.0),
    "ostia_error_mm": (8, 1.0),
}


def test_the_shipped_weights_give_the_cards_figures(data):
    lines = CARD.read_text(encoding="utf-8").replace("−", "-").splitlines()
    rows = {cells[0]: cells for line in lines if (cells := [c.strip(" `") for c in line.split("|")[1:]])}
    scores = list(score_folder(data / "aorta", None, None, "cpu"))
    assert len(scores) == 12
    for score in scores:
        for key, (column, tolerance) in COLUMNS.items():
            printed, values = rows[score.name][column], score.figures.get(key)
            expected = None if printed == "–" else pytest.approx(float(printed), abs=tolerance)
            assert (np.mean(values) if values else None) == expected, (score.name, key)
