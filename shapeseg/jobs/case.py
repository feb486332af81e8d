"""One input to one folder of results, as the command line and cohorts run it."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from shapeseg.errors import ShapeSegError
from shapeseg.io.folder import OPTIONAL_AORTA_FILES, staged
from shapeseg.progress import Progress, silent

if TYPE_CHECKING:
    from shapeseg.chest.film import Film
    from shapeseg.io.scan import Scan

WRITING = "Writing"
_HEADER_CHECKS_S = 0.2
_NETWORKS = {"aorta": "shapeseg.aorta.segment", "chest": "shapeseg.chest.fit"}


@dataclass(frozen=True)
class Job:
    kind: Literal["aorta", "chest"]
    model: Path | None = None
    device: str | None = None
    series: str | None = None
    mask: Path | None = None
    renal_ras: tuple[float, ...] | None = None

    def reader(self) -> Callable[[Path], Any]:
        """What reads a scan or a film. Another thread may call it ahead of `run`."""
        if self.kind == "chest":
            from shapeseg.jobs.chest import open_film

            return open_film
        from shapeseg.io.scan import open_scan, read_scan

        return partial(open_scan if self.mask else read_scan, series=self.series)

    def run(
        self,
        source: Path,
        folder: Path,
        progress: Progress = silent,
        extras: Mapping[str, str] = {},
        reading: Future | None = None,
    ) -> None:
        """`extras` are small text files that must arrive together with the results."""
        progress(0.0, "Reading")
        if self.mask and not reading:
            image = self.reader()(source)
        else:
            with ThreadPoolExecutor(1) as pool:
                reading = reading or pool.submit(self.reader(), source)
                # A large input takes as long to read as torch does to load. A bad header shouldn't wait for either.
                if wait([reading], _HEADER_CHECKS_S).not_done:
                    import_module(_NETWORKS[self.kind])
                image = reading.result()
        write = (self._aorta if self.kind == "aorta" else self._chest)(image, source.absolute().name, progress)
        progress(1.0, WRITING)
        with staged(folder, replaces=OPTIONAL_AORTA_FILES if self.kind == "aorta" else ()) as scratch:
            write(scratch)
            if self.mask and (folder / self.mask.name).exists() and self.mask.samefile(folder / self.mask.name):
                # A result that the user corrected and saved in place may hold segments of their own.
                (scratch / self.mask.name).unlink(missing_ok=True)
            for name, text in extras.items():
                (scratch / name).write_text(text, encoding="utf-8")

    def _aorta(self, scan: "Scan", name: str, progress: Progress) -> Callable[[Path], None]:
        from shapeseg.jobs import aorta

        if self.mask:
            result = aorta.adopt_mask(self.mask, scan)
            if self.renal_ras is None:
                result = aorta.with_suggested_renal(result, model=self.model, device=self.device)
        else:
            result = aorta.segment_aorta(scan, model=self.model, device=self.device, progress=progress)
        progress(1.0, "Measuring")
        sheet = aorta.measure_aorta(result, renal_ras=self.renal_ras).sheet
        return lambda folder: aorta.write_aorta(folder, result, sheet, name=name)

    def _chest(self, film: "Film", name: str, progress: Progress) -> Callable[[Path], None]:
        from shapeseg.jobs import chest

        result = chest.fit_chest(film, model=self.model, device=self.device, progress=progress)
        return lambda folder: chest.write_chest(result, folder, name=name)


def one_line(error: BaseException) -> str:
    """What the user is told about any failure."""
    if isinstance(error, ShapeSegError):
        message = str(error)
    elif isinstance(error, MemoryError) or "allocate memory" in str(error):
        message = "There is not enough memory for this input; crop it or close other programs."
    else:
        message = f"The run failed unexpectedly ({type(error).__name__}: {error})."
    return printable(message)


def printable(text: str) -> str:
    """File names and DICOM headers can hold line breaks and terminal escapes."""
    return "".join(character if character.isprintable() else " " for character in text).strip()
