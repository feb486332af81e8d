"""Many inputs: a folder each and a summary, here or on a Dask cluster. A rerun does only what is left."""

import json
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from typing import Any

from shapeseg import __version__
from shapeseg.errors import ShapeSegError
from shapeseg.io.folder import MEASUREMENTS, staged
from shapeseg.io.listing import files_under
from shapeseg.io.summary import SUMMARY, write_summary
from shapeseg.jobs.case import WRITING, Job, one_line
from shapeseg.progress import Progress, silent

# Two lines: a digest of the input's path, and one of all that the results depend on.
_STAMP = ".shapeseg-input"
_CONNECT_TIMEOUT_S = 10
_MAX_NAME = 60


@dataclass(frozen=True)
class Case:
    source: Path
    folder: Path
    stamp: str

    @property
    def finished(self) -> bool:
        return _stamp_in(self.folder) == self.stamp and _record_in(self.folder) is not None


def run_cohort(
    job: Job,
    sources: Sequence[Path],
    folder: Path,
    *,
    scheduler: str | None = None,
    tell: Callable[[str], None] = print,
) -> dict[Path, str]:
    """Returns the reason for each input that failed. A cluster's workers must see the same paths."""
    job = replace(job, model=job.model and job.model.absolute(), mask=job.mask and job.mask.absolute())
    cases = _plan(job, sources, folder.absolute())
    reasons = {case: "" for case in cases if case.finished}
    if reasons:
        tell(f"{len(reasons)} of {len(cases)} inputs are already done.")
    left = [case for case in cases if case not in reasons]
    try:
        for case, reason in _on_cluster(job, left, scheduler) if scheduler else _here(job, left):
            reasons[case] = reason
            tell(f"[{len(reasons)}/{len(cases)}] {case.folder.name}: {reason or 'done'}")
    finally:
        if reasons:
            with staged(folder) as scratch:
                write_summary(scratch / SUMMARY, [_row(case, reasons.get(case)) for case in cases])
    return {case.source: reason for case, reason in reasons.items() if reason}


def _run(job: Job, case: Case, progress: Progress = silent, reading: Future | None = None) -> str:
    """The reason why it failed, or nothing."""
    try:
        job.run(case.source, case.folder, progress, {_STAMP: case.stamp}, reading)
    except Exception as error:
        # Its frames would keep the scan in memory during the next case.
        traceback.clear_frames(error.__traceback__)
        return one_line(error)
    return ""


def _here(job: Job, cases: list[Case]) -> Iterator[tuple[Case, str]]:
    """The next input is read while this one's results are written: by then cores and memory are free."""
    ahead: dict[Case, Future] = {}

    def read_ahead(case: Case | None, fraction: float, step: str) -> None:
        if case and step == WRITING:
            ahead[case] = pool.submit(job.reader(), case.source)

    with ThreadPoolExecutor(1) as pool:
        for case, following in zip_longest(cases, cases[1:]):
            yield case, _run(job, case, partial(read_ahead, following), ahead.pop(case, None))


def _on_cluster(job: Job, cases: list[Case], scheduler: str) -> Iterator[tuple[Case, str]]:
    if find_spec("distributed") is None:
        raise ShapeSegError('A cluster needs Dask: pip install "dask[distributed]".')
    from distributed import Client, as_completed

    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ShapeSegError(f"No Dask scheduler answers at '{scheduler}'.") from error
    with client:
        futures = {client.submit(_run, job, case, pure=False): case for case in cases}
        for future in as_completed(futures, loop=client.loop):
            try:
                reason = future.result() or (
                    "" if futures[future].finished else "The worker doesn't share this folder."
                )
            except Exception as error:
                reason = one_line(error)
            yield futures[future], reason


def _plan(job: Job, sources: Sequence[Path], folder: Path) -> list[Case]:
    """A folder is named after its input. Where that name is taken, a digest of the input's path is added."""
    stems = {source: _stem(source) for source in map(Path.absolute, sources)}
    uses = Counter(stem.casefold() for stem in [*stems.values(), SUMMARY])
    settings = (__version__, replace(job, device=None), [_state(path) for path in (job.model, job.mask) if path])
    cases = []
    for source, stem in stems.items():
        place = _digest(source)
        plain, marked = folder / stem, folder / f"{stem}-{place[:8]}"
        is_free = uses[stem.casefold()] == 1 and not marked.exists() and not _is_taken(plain)
        is_ours = _stamp_in(plain).startswith(place)
        cases.append(
            Case(source, plain if is_free or is_ours else marked, f"{place}\n{_digest(settings, _state(source))}")
        )
    return cases


def _is_taken(folder: Path) -> bool:
    return folder.is_file() or any(folder.glob("[!.]*"))


def _stem(source: Path) -> str:
    name = Path(source.name.removesuffix(".gz"))
    # DICOM folders and files are often named by UIDs, whose last part is no extension.
    return (name.stem if name.suffix[1:].isalpha() else name.name)[-_MAX_NAME:].strip(". ") or "input"


def _state(source: Path) -> list[tuple[int, int]]:
    with suppress(OSError, ShapeSegError):
        files = filter(Path.exists, files_under(source)) if source.is_dir() else [source]
        return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
    return []


def _digest(*things: object) -> str:
    return sha256(ascii(things).encode()).hexdigest()


def _stamp_in(folder: Path) -> str:
    with suppress(OSError, ValueError):
        return (folder / _STAMP).read_text(encoding="utf-8")
    return ""


def _record_in(folder: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError):
        return json.loads((folder / MEASUREMENTS).read_bytes())
    return None


def _row(case: Case, reason: str | None) -> dict[str, Any]:
    status = {None: "not run", "": "done"}.get(reason, "failed")
    done = status == "done"
    row = {"input": str(case.source), "folder": case.folder.name if done else "", "status": status, "reason": reason}
    record = (_record_in(case.folder) or {}) if done else {}
    return row | {key: value for key, value in record.items() if key == "warnings" or not isinstance(value, list)}
