"""Slicer's end of the worker: jobs go in, and callbacks come back on the main thread."""

import json
import logging
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from shapeseg.progress import Progress, silent
from shapeseg.worker import CANCEL, MARK, REPLY, REQUEST, Values, take_values, write_values
from shapeseg_slicer.child import ROOT, start_python

POLL_MS = 15
# A cancelled job normally stops at its next step, which keeps the worker warm. After this long it is killed.
CANCEL_GRACE_S = 5.0


@dataclass(eq=False)
class Job:
    name: str
    arguments: Values
    on_done: Callable[[Values], None]
    on_error: Callable[[str], None]
    on_progress: Progress = silent
    cancelled_at: float | None = None


class WorkerProcess:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ShapeSeg-", dir=slicer.app.temporaryPath))
        self.pid: int | None = None
        """The interpreter's, not its launcher's."""
        self.messages: queue.SimpleQueue[Values] = queue.SimpleQueue()
        self._launcher = start_python("shapeseg.worker", self.folder, stdout=subprocess.PIPE, cwd=ROOT)
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._launcher.poll() is None

    def tell(self, line: str) -> None:
        # A worker that has died is reported when its output ends.
        with suppress(OSError):
            print(line, file=self._launcher.stdin, flush=True)

    def stop(self) -> None:
        with suppress(OSError):
            if self.pid and self.alive:
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        with suppress(OSError):
            self._launcher.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(CANCEL_GRACE_S)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self) -> None:
        with self._launcher.stdout as lines:
            for line in lines:
                text, marked, message = line.rstrip().partition(MARK)
                values = json.loads(message) if marked else {"log": text}
                self.pid = values.get("pid", self.pid)
                self.messages.put(values)
        self.messages.put({"dead": True})


class Worker:
    """Runs jobs in order. Each ends in one call of `on_done` or `on_error`, or in none if it was cancelled."""

    def __init__(self) -> None:
        self.process: WorkerProcess | None = None
        self._waiting: deque[Job] = deque()
        self._running: Job | None = None
        self._timer = qt.QTimer()
        self._timer.interval = POLL_MS
        self._timer.connect("timeout()", self._poll)

    @property
    def idle(self) -> bool:
        return not (self._running or self._waiting)

    def submit(self, job: Job) -> None:
        self._waiting.append(job)
        self._timer.start()

    def cancel(self, job: Job) -> None:
        job.cancelled_at = time.monotonic()
        if job in self._waiting:
            self._waiting.remove(job)
        elif job is self._running and self.process:
            self.process.tell(CANCEL)

    def stop(self) -> None:
        if self.process:
            self.process.stop()
        self.process = self._running = None

    def _poll(self) -> None:
        while self._running and self.process and not self.process.messages.empty():
            self._receive(self._running, self.process, self.process.messages.get())
        cancelled_at = self._running and self._running.cancelled_at
        if cancelled_at and time.monotonic() - cancelled_at > CANCEL_GRACE_S:
            self.stop()
        if not self._running and self._waiting:
            self._start(self._waiting.popleft())
        if self.idle:
            self._timer.stop()

    def _start(self, job: Job) -> None:
        if self.process and not self.process.alive:
            self.stop()
        try:
            self.process = self.process or WorkerProcess()
            write_values(self.process.folder / REQUEST, job.arguments)
        except OSError as error:
            self.stop()
            job.on_error(_("The computation could not be started: {reason}.").format(reason=error.strerror))
            return
        job.arguments = {}
        self._running = job
        self.process.tell(job.name)

    def _receive(self, job: Job, process: WorkerProcess, message: Values) -> None:
        wanted = job.cancelled_at is None
        if "log" in message:
            logging.info("ShapeSeg worker: %s", message["log"])
        elif "fraction" in message and wanted:
            job.on_progress(message["fraction"], message["step"])
        elif "done" in message:
            self._running = None
            reply = take_values(process.folder / REPLY)
            if wanted:
                job.on_done(reply)
        elif "error" in message:
            self._running = None
            if wanted:
                job.on_error(message["error"])
        elif "dead" in message:
            self.stop()
            if wanted:
                job.on_error(_("The computation stopped unexpectedly; the computer may have run out of memory."))


@cache
def shared_worker() -> Worker:
    """The one worker of both modules."""
    worker = Worker()
    slicer.app.connect("aboutToQuit()", worker.stop)
    return worker
