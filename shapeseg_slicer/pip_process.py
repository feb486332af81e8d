"""Running pip in a child process, behind a window that shows how far it is."""

import html
import logging
import queue
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from shapeseg_slicer.child import start_python

POLL_S = 0.03
RAW_PROGRESS = re.compile(r"Progress (?P<done>\d+) of (?P<total>\d+)")
STEPS = ("Collecting", "Downloading", "Installing", "Processing")


@contextmanager
def progress_window() -> Iterator[Any]:
    """Slicer 5.10 has none of its own for pip."""
    window = slicer.util.createProgressDialog(
        windowTitle="ShapeSeg", labelText=_("Installing"), maximum=0, autoClose=False, autoReset=False
    )
    # Stopping pip halfway is what leaves a package half installed.
    window.setCancelButton(None)
    window.setWindowModality(qt.Qt.ApplicationModal)
    window.show()
    try:
        yield window
    finally:
        window.close()


def run_pip(window: Any, program: str, *arguments: object, packages: Path | None = None) -> str:
    """Returns pip's first error, if any, or raises CalledProcessError with that as its `output`."""
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    error = ""
    with start_python(program, *arguments, "--no-input", stdout=subprocess.PIPE, packages=packages) as process:
        reader = threading.Thread(target=lambda: [*map(lines.put, process.stdout)], daemon=True)
        reader.start()
        while reader.is_alive() or not lines.empty():
            reader.join(POLL_S)
            while not lines.empty():
                _show(window, line := lines.get().strip())
                error = error or line * line.startswith("ERROR")
            slicer.app.processEvents()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, program, error)
    return error


def _show(window: Any, line: str) -> None:
    if progress := RAW_PROGRESS.fullmatch(line):
        window.maximum = 100
        window.value = 100 * int(progress["done"]) // max(int(progress["total"]), 1)
        return
    logging.info("ShapeSeg pip: %s", line)
    if line.startswith(STEPS):
        window.maximum = 0
        window.labelText = f"<p>{html.escape(line[:120])}</p>"
