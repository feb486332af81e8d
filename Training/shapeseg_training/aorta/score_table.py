"""Printing an aorta model's scores: a row for each scan, the means of each group, and every fault."""

from collections.abc import Callable, Iterable

import numpy as np

from shapeseg_training.aorta.evaluation import Score

# Each column's heading and decimals.
COLUMNS = {
    "dice": ("Dice", 3),
    "hd95_mm": ("HD95", 1),
    "wall_mm": ("HD99", 1),
    "hd_mm": ("HD", 1),
    "sensitivity": ("sens.", 3),
    "diameter_mm": ("ref. Ø", 1),
    "diameter_error_mm": ("ΔØ", 1),
    "iliac_dice": ("CIA Dice", 3),
    "external_dice": ("EIA Dice", 3),
    "iliac_error_mm": ("ΔCIA Ø", 1),
    "landing_error_mm": ("Δlanding", 1),
    "end_error_mm": ("Δend", 1),
    "renal_error_mm": ("Δrenal", 1),
    "ostia_error_mm": ("Δostia", 1),
    "given": ("given", 2),
}
# Over the real scans.
EXTREMES: tuple[tuple[str, str, Callable[[list[float]], float]], ...] = (
    ("Lowest Dice of a common iliac", "iliac_dice", min),
    ("Share of renal levels given", "renal_given", np.mean),
    ("Renal level at most too high, mm", "renal_error_mm", max),
    ("Share of ostia given", "ostia_given", np.mean),
    ("Median error of the ostia, mm", "ostia_error_mm", np.median),
)


def print_scores(scores: Iterable[Score]) -> None:
    print(f"{'scan':<40}" + "".join(f"{heading:>9}" for heading, _ in COLUMNS.values()))
    done = []
    for score in scores:
        done.append(score)
        _print_row(score.name, [score])
    real = [score for score in done if score.real]
    groups = {group: [s for s in done if s.group == group] for group in sorted({s.group for s in done})}
    if any(score.drafted for score in real):
        groups["no contrast, not drafted"] = [s for s in groups.get("without contrast", []) if not s.drafted]
    for group, members in (groups | {"real scans": real}).items():
        if members:
            _print_row(f"mean, {group} ({len(members)})", members)
    print()
    for name, key, summary in EXTREMES:
        if values := _pooled(real, key):
            print(f"{name}: {summary(values):.2f}")
    for score in done:
        for fault in score.faults:
            print(f"{score.name}: {fault}")


def _pooled(scores: list[Score], key: str) -> list[float]:
    return [value for score in scores for value in score.figures.get(key, [])]


def _print_row(name: str, scores: list[Score]) -> None:
    """A single value keeps its sign; a mean is of absolute values."""
    cells = []
    for key, (_, places) in COLUMNS.items():
        values = _pooled(scores, key)
        cells.append(f"{np.abs(values).mean() if len(values) > 1 else values[0]:.{places}f}" if values else "–")
    print(f"{name:<40}" + "".join(f"{cell:>9}" for cell in cells), flush=True)
