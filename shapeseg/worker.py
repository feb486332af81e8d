"""The warm process that runs the networks for Slicer: `python -m shapeseg.worker FOLDER`.

It takes one job at a time. A line on stdin names the job, whose arguments are in FOLDER, or says "cancel". Marked
lines on stdout tell the progress and then exactly one ending. It exits when stdin closes, so it can't outlive Slicer.
"""

import json
import os
import queue
import shutil
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from shapeseg.errors import ShapeSegError
from shapeseg.progress import Progress
from shapeseg.volume import Volume

MARK = "@shapeseg "
CANCEL = "cancel"
REQUEST, REPLY = "request", "reply"
Values = dict[str, Any]


def write_values(path: Path, values: Values) -> None:
    """JSON of all but the arrays, and then each array. An .npz file's checksums would cost a large scan a second."""
    arrays: Values = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    head = json.dumps([{name: values[name] for name in values.keys() - arrays}, [*arrays]])
    with path.open("wb") as file:
        for part in (head, *arrays.values()):
            np.save(file, part)


def take_values(path: Path) -> Values:
    """The file holds a patient's image, so it is deleted at once."""
    with path.open("rb") as file:
        values, names = json.loads(np.load(file).item())
        values |= {name: np.load(file) for name in names}
    path.unlink()
    return values


def warm_up(*, module: str, progress: Progress) -> Values:
    import_module(module)
    return {}


def segment_aorta(
    *, voxels: np.ndarray, ijk_to_ras: np.ndarray, model: str | None, device: str | None, progress: Progress
) -> Values:
    from shapeseg.aorta.segment import segment

    found = segment(Volume(voxels, ijk_to_ras), model=_path(model), device=device, progress=progress)
    anatomy = found.anatomy and asdict(found.anatomy)
    return {"labels": found.labels.voxels, "renal_ras": found.renal_ras, "warnings": found.warnings, "anatomy": anatomy}


def suggest_renal(
    *,
    voxels: np.ndarray,
    labels: np.ndarray,
    ijk_to_ras: np.ndarray,
    model: str | None,
    device: str | None,
    progress: Progress,
) -> Values:
    from shapeseg.aorta import segment

    scan, mask = Volume(voxels, ijk_to_ras), Volume(labels, ijk_to_ras)
    renal_ras, notices = segment.suggest_renal(scan, mask, model=_path(model), device=device)
    return {"renal_ras": renal_ras, "warnings": notices}


def fit_chest(*, pixels: np.ndarray, pins: list, model: str | None, device: str | None, progress: Progress) -> Values:
    from shapeseg.chest.film import Film
    from shapeseg.chest.fit import fit

    found = fit(Film(pixels), pins=dict(pins), model=_path(model), device=device, progress=progress)
    return {
        "landmarks": found.landmarks.tolist(),
        "uncertainty_px": found.uncertainty_px.tolist(),
        "pose": asdict(found.pose),
        "warnings": found.warnings,
        "doubtful": found.doubtful,
    }


JOBS: dict[str, Callable[..., Values]] = {
    job.__name__: job for job in (warm_up, segment_aorta, suggest_renal, fit_chest)
}


class _Cancelled(BaseException):
    """Not an Exception, so that nothing on the way out takes it for a failure."""


def serve(folder: Path) -> None:
    jobs: queue.SimpleQueue[tuple[str, threading.Event]] = queue.SimpleQueue()
    # On Windows, loading a DLL hangs while another thread waits on descriptor 0.
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_listen, args=(requests, jobs, folder), daemon=True).start()
    _say(pid=os.getpid())
    while True:
        _say(**_run(*jobs.get(), folder))


def _listen(requests: TextIO, jobs: queue.SimpleQueue, folder: Path) -> None:
    cancelled = threading.Event()
    for line in requests:
        if line.strip() == CANCEL:
            cancelled.set()
        else:
            cancelled = threading.Event()
            jobs.put((line.strip(), cancelled))
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _run(job: str, cancelled: threading.Event, folder: Path) -> Values:
    def progress(fraction: float, step: str) -> None:
        if cancelled.is_set():
            raise _Cancelled
        _say(fraction=float(fraction), step=step)

    try:
        write_values(folder / REPLY, JOBS[job](**take_values(folder / REQUEST), progress=progress))
    except _Cancelled:
        return {"error": "Cancelled."}
    except ShapeSegError as error:
        return {"error": str(error)}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"The computation failed ({type(error).__name__}: {error}); Slicer's log has the details."}
    return {"done": True}


def _say(**message: Any) -> None:
    print(MARK + json.dumps(message), flush=True)


def _path(model: str | None) -> Path | None:
    return Path(model) if model else None


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
