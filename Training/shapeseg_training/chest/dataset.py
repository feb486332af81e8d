"""A folder of films: `images/`, and for any of the structures `masks/<structure>/<id>.png` or `landmarks/<id>.csv`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from shapeseg.chest.film import Film
from shapeseg.chest.structures import LANDMARK_COUNT, STRUCTURES, Structure
from shapeseg.errors import ShapeSegError
from shapeseg.io.landmark_table import read_landmarks
from shapeseg.io.radiograph import read_film
from shapeseg.io.spreadsheet import row_finder, to_number
from shapeseg_training.chest.mask_fitting import fit_to_mask
from shapeseg_training.faults import refuse_faults

MIN_MASK_PIXELS = 25
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Case:
    path: Path
    film: Film
    given_px: np.ndarray
    """166 × 2, from the landmark file; NaN for the structures that it lacks."""
    masks: dict[str, np.ndarray]
    facts: dict[str, str]
    """Its row of films.csv, if it has one."""

    @property
    def patient(self) -> str:
        return self.facts.get("patient") or self.path.stem

    @property
    def structures(self) -> list[Structure]:
        """Those that are labelled."""
        return [part for part in STRUCTURES if part.name in self.masks or not np.isnan(self.given_px[part.span]).any()]

    @property
    def complete(self) -> bool:
        return len(self.structures) == len(STRUCTURES)

    def number(self, column: str) -> float | None:
        text = self.facts.get(column)
        try:
            if text and not 0 < to_number(text) < np.inf:
                raise ValueError(text)
        except ValueError as error:
            raise ShapeSegError(f"Its {column} in films.csv is '{text}', not a number above zero.") from error
        return to_number(text) if text else None

    def landmarks_px(self) -> np.ndarray:
        """Fitted to the mask wherever there is one, since that is the truth for the outline."""
        landmarks = self.given_px.copy()
        for structure in STRUCTURES:
            if structure.name in self.masks:
                given = landmarks[structure.span]
                guess = None if np.isnan(given).any() else given
                landmarks[structure.span] = fit_to_mask(structure, self.masks[structure.name], guess)
        return landmarks


def pictures_in(folder: Path) -> list[Path]:
    paths = sorted(p for p in folder.glob("[!.]*") if p.is_file() and p.suffix not in (".csv", ".txt", ".md", ".db"))
    if not paths:
        raise ShapeSegError(f"There are no images in '{folder}'.")
    return paths


def read_cases(folder: Path, use: Callable[[Case], Item]) -> list[Item]:
    """What `use` makes of each film, so that only one is in memory at a time. All faulty files are named at once."""
    paths = pictures_in(folder / "images")
    row_of = row_finder(folder / "films.csv", "id")
    names = {path.stem for path in paths}
    labels = [*folder.glob("landmarks/[!.]*.csv"), *folder.glob("masks/*/[!.]*.png")]
    faults = [
        f"{path.relative_to(folder)}: there is no image of that name." for path in labels if path.stem not in names
    ]
    known = [structure.name for structure in STRUCTURES]
    for name in sorted({path.parent.name for path in labels if path.suffix == ".png"} - set(known)):
        faults.append(f"masks/{name}: the folder's name is not one of {', '.join(known)}.")
    items = []
    for path in paths:
        try:
            items.append(use(_read_case(folder, path, row_of(path.stem))))
        except ShapeSegError as error:
            faults.append(f"{path.name}: {error}")
    refuse_faults(folder, faults)
    return items


def _read_case(folder: Path, path: Path, facts: dict[str, str]) -> Case:
    film = read_film(path)
    table = folder / "landmarks" / f"{path.stem}.csv"
    given_px = read_landmarks(table) if table.exists() else np.full((LANDMARK_COUNT, 2), np.nan)
    if table.exists() and np.isnan(given_px).all():
        raise ShapeSegError("Its landmark table is empty.")
    mask_paths = {structure.name: folder / "masks" / structure.name / f"{path.stem}.png" for structure in STRUCTURES}
    masks = {name: _read_mask(mask_path, film) for name, mask_path in mask_paths.items() if mask_path.exists()}
    return Case(path, film, given_px, masks, facts)


def _read_mask(path: Path, film: Film) -> np.ndarray:
    try:
        pixels = read_film(path).pixels
    except ShapeSegError as error:
        raise ShapeSegError(f"Its {path.parent.name} mask can't be used. {error}") from error
    if pixels.shape != film.pixels.shape:
        raise ShapeSegError(f"Its {path.parent.name} mask has another size than the image.")
    mask = pixels > pixels.max() / 2
    if mask.sum() < MIN_MASK_PIXELS:
        raise ShapeSegError(f"Its {path.parent.name} mask is all but empty.")
    return mask
