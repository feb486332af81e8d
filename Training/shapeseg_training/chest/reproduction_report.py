"""The reproduction's tables and plots."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shapeseg_training.chest.scores import Figures, columns, means
from shapeseg_training.chest.studies import at_occlusion
from shapeseg_training.files import write_whole
from shapeseg_training.pictures import figure_png
from shapeseg_training.tables import Column, write_table

OCCLUSIONS = tuple(step / 10 for step in range(1, 11))
FRACTIONS = (0.0, *OCCLUSIONS)
Results = dict[str, list[dict[str, Figures]]]
"""For each method and seed, each test film's figures. A film that was refused has none."""

COLUMNS = [
    *(
        column
        for organ, title in {"lung": "Lungs", "heart": "Heart", "clavicle": "Clavicles"}.items()
        for column in (Column(f"{organ}_mm", f"{title}, mm", 2), Column(f"{organ}_dice", f"{title}, Dice %"))
    ),
    Column("surface_mm", "Average, mm", 2),
    Column("dice", "Average, Dice %"),
    Column("landmark_mm", "Landmarks, mm"),
    Column("missed", "Missed %"),
    Column("published", "Paper on JSRT, mm / Dice %"),
]


def write_report(folder: Path, results: Results, published: dict[str, str]) -> str:
    """Returns the main table."""
    rows = {title: [_summary(films) for films in runs] for title, runs in results.items()}
    for name in ("dice", "surface_mm", "missed"):
        by_size = [Column(at_occlusion(name, fraction), f"{fraction:.0%}") for fraction in FRACTIONS]
        write_table(folder / f"occlusion_{name}", rows, by_size)
    write_whole(folder / "occlusion.png", _plots(results, rows))
    beside = {title: [{**run, "published": published.get(title)} for run in runs] for title, runs in rows.items()}
    return write_table(folder / "table", beside, COLUMNS)


def _summary(films: dict[str, Figures]) -> Figures:
    """Shares are in percent. A refused film has Dice 0 and every structure missed."""
    shares = {name: float("missed" in name) for name in columns(films.values()) if "dice" in name or "missed" in name}
    summary = means(figures or shares for figures in films.values())
    return {name: 100 * value if name in shares else value for name, value in summary.items()}


def _plots(results: Results, rows: dict[str, list[Figures]]) -> bytes:
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    (absolute, relative), (distance, spread) = figure.subplots(2, 2)
    percent = 100 * np.array(FRACTIONS)
    for title, runs in rows.items():
        dice, surface_mm = (
            np.array([[run.get(at_occlusion(name, fraction), np.nan) for fraction in FRACTIONS] for run in runs])
            for name in ("dice", "surface_mm")
        )
        # Pixel methods have no landmarks.
        style = "-" if "landmark_mm" in runs[0] else "--"
        kept = 100 * dice / dice[:, :1].clip(1e-9)
        for axes, values in ((absolute, dice), (relative, kept), (distance, surface_mm)):
            (line,) = axes.plot(percent, values.mean(axis=0), style, marker=".", label=title)
            axes.fill_between(percent, values.min(axis=0), values.max(axis=0), color=line.get_color(), alpha=0.2, lw=0)
            axes.set_xlabel("Side of the blanked square, % of the film's")
            axes.grid(True, alpha=0.3)
    absolute.set_title("Dice, % (bands span the seeds)")
    relative.set_title("Dice, % of that on the whole film")
    distance.set(title="Surface distance of the structures found, mm", ylim=(0, 30))
    by_film = [columns(film for run in runs for film in run.values())["surface_mm"] for runs in results.values()]
    spread.boxplot(by_film, orientation="horizontal", tick_labels=[title.replace(", ", ",\n") for title in results])
    spread.set(title="Whole films: surface distance, mm", xlim=(0, None))
    spread.tick_params(axis="y", labelsize=7)
    spread.invert_yaxis()
    figure.legend(*absolute.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure_png(figure)
