"""The tables and the convergence plot of `train.py reproduce aorta`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shapeseg_training.aorta.paper.reproduction import ROWS, Result
from shapeseg_training.aorta.paper.task import Variant
from shapeseg_training.files import write_whole
from shapeseg_training.pictures import figure_png
from shapeseg_training.tables import Column, write_table

NAMES = {
    "unet": "U-Net",
    "attention-unet": "Attention U-Net",
    "transunet": "TransUNet",
    "vnet": "V-Net",
    "transbts": "TransBTS",
}
# Dice % / HD, on the paper's own scans.
PUBLISHED = {
    "unet-plain": "85.7 / 10.40",
    "unet-ds": "86.7 / 8.72",
    "unet-ma": "88.2 / 6.89",
    "attention-unet-plain": "86.5 / 8.45",
    "attention-unet-ma": "88.4 / 6.45",
    "transunet-plain": "87.1 / 8.46",
    "transunet-ma": "88.6 / 5.32",
    "vnet-plain": "84.3 / 17.93",
    "vnet-ma": "85.0 / 10.62",
    "transbts-plain": "85.1 / 18.85",
    "transbts-ma": "87.1 / 8.41",
}
COLUMNS = (
    Column("dice", "Dice %"),
    Column("gain", "Less its control"),
    Column("unenhanced_dice", "Dice % without contrast"),
    Column("sensitivity", "Sensitivity %"),
    Column("hd_mm", "HD mm"),
    Column("hd95_mm", "HD95 mm"),
    Column("published", "Paper's Dice / HD"),
)
CURVES = {"loss": "Training loss, all levels", "validation_loss": "Validation loss, output", "score": "Validation Dice"}


def write_report(results: dict[str, list[Result]], folder: Path) -> str:
    """Writes table.md, table.csv and convergence.png, and returns the table."""
    means = {row: [_means(result) for result in folds] for row, folds in results.items()}
    rows = {}
    for row, folds in means.items():
        if (control := _control(row)) != row and control in means:
            for figures, others in zip(folds, means[control], strict=True):
                figures["gain"] = figures["dice"] - others["dice"]
        rows[_title(row)] = [{**figures, "published": PUBLISHED.get(row)} for figures in folds]
    if plotted := [row for row in ("unet-plain", "unet-ds", "unet-ma") if row in results]:
        _plot_convergence({row: results[row] for row in plotted}, folder / "convergence.png")
    return write_table(folder / "table", rows, COLUMNS, corner="Network")


def _control(row: str) -> str:
    """A supervision is compared with the plain network, and a change to MA with MA as published."""
    variant = ROWS[row]
    return f"{variant.network}-{'plain' if variant == Variant(variant.network, variant.supervision) else 'ma'}"


def _means(result: Result) -> dict[str, float]:
    scans = result["scans"].values()
    means = {key: float(np.mean([scan[key] for scan in scans])) for key in ("dice", "sensitivity", "hd_mm", "hd95_mm")}
    if unenhanced := [scan["dice"] for scan in scans if not scan["enhanced"]]:
        means["unenhanced_dice"] = float(np.mean(unenhanced))
    return {key: value if key.endswith("_mm") else 100 * value for key, value in means.items()}


def _title(row: str) -> str:
    variant = ROWS[row]
    title = NAMES[variant.network] + {"plain": "", "ds": " + DS", "ma": " + MA"}[variant.supervision]
    if variant.ellipses:
        return f"{title}, {variant.ellipses} ellipse slices a scan"
    if variant.before_sigmoid:
        return f"{title}, loss before the sigmoid"
    return title if variant.norm == "linf" else f"{title}, {variant.norm.upper()}"


def _plot_convergence(results: dict[str, list[Result]], path: Path) -> None:
    """The mean over the folds, and their range."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, len(CURVES)), CURVES.items(), strict=True):
        for row, folds in results.items():
            steps = [entry["step"] for entry in folds[0]["log"]]
            values = np.array([[entry[key] for entry in fold["log"]] for fold in folds])
            axes.plot(steps, values.mean(axis=0), label=_title(row))
            axes.fill_between(steps, values.min(axis=0), values.max(axis=0), alpha=0.15)
        axes.set(title=title, xlabel="Step")
    axes.legend()
    write_whole(path, figure_png(figure))
