"""The chest from end to end: a radiograph, its landmarks and the result files. Only fitting imports torch."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path

import SimpleITK as sitk
from numpy.typing import ArrayLike

from shapeseg.chest.film import Film
from shapeseg.chest.result import ChestResult
from shapeseg.io.chest_results import chest_record, write_curves, write_masks
from shapeseg.io.folder import MEASUREMENTS
from shapeseg.io.landmark_table import write_landmarks
from shapeseg.io.radiograph import read_film
from shapeseg.io.radiograph_itk import placed_as_in_slicer
from shapeseg.io.results import write_measurements
from shapeseg.progress import Progress, silent


def open_film(image: str | PathLike[str] | sitk.Image) -> Film:
    """Placed as in Slicer, so that the result files lie on it there."""
    film = read_film(image)
    return placed_as_in_slicer(film, Path(image)) if isinstance(image, str | PathLike) else film


def fit_chest(
    image: str | PathLike[str] | sitk.Image | Film,
    *,
    pins: Mapping[int, ArrayLike] | None = None,
    model: str | PathLike[str] | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> ChestResult:
    """Outlines the lungs, heart and clavicles in a frontal radiograph: a file or a SimpleITK image.

    `pins` fixes landmarks, by number, at (x, y) in pixels; the rest are fitted round them.
    """
    film = image if isinstance(image, Film) else open_film(image)

    from shapeseg.chest.fit import fit

    return fit(film, pins=pins, model=Path(model) if model else None, device=device, progress=progress)


def write_chest(result: ChestResult, folder: Path, *, name: str = "Chest radiograph") -> None:
    """Into an existing folder, which `shapeseg.io.folder.staged` makes all-or-nothing. `name` heads the report."""
    from shapeseg.report.chest import chest_report

    with ThreadPoolExecutor(1) as pool:
        compressing = pool.submit(write_masks, folder / "chest.seg.nrrd", result)
        write_landmarks(folder / "landmarks.csv", result.landmarks)
        write_curves(folder / "curves.mrk.json", result)
        report = chest_report(result, name=name)
        (folder / "report.html").write_text(report, encoding="utf-8", errors="backslashreplace")
        compressing.result()
    write_measurements(folder / MEASUREMENTS, chest_record(result))
