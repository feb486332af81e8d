"""Running train.py from Slicer's Python console, in a child process that leaves Slicer free."""

import html
import re
import tempfile
import time
from pathlib import Path
from typing import ClassVar

import qt
import slicer
from slicer.i18n import tr as _

from shapeseg.errors import ShapeSegError
from shapeseg_slicer.child import ROOT, start_python
from shapeseg_slicer.install import LOWEST_VERSIONS, TRAINING_VERSIONS, ensure_installed
from shapeseg_slicer.launch import FAILED

POLL_MS = 250
LINES_IN_WINDOW = 3
BAR = re.compile(r"\s*(?P<percent>\d+)%\|.*\| (?P<status>.*)")


class Training:
    """`Training("aorta", "--data", DIR, "-o", RUN)` starts train.py with these arguments, and returns at once.

    A window shows the progress, and the console all else that the command prints. It ends when Slicer does.
    """

    _under_way: ClassVar[set["Training"]] = set()
    """Keeps a run alive that the user has given no name."""

    def __init__(self, *arguments: object) -> None:
        ensure_installed([*LOWEST_VERSIONS, *TRAINING_VERSIONS])
        self.percent = 0
        self.lines: list[str] = []
        self._stopped, self._unfinished_line = False, b""
        # A file, since a pipe would fill up and hold the training whenever Slicer is busy.
        self._folder = tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath, ignore_cleanup_errors=True)
        path = Path(self._folder.name, "output.txt")
        with path.open("wb") as output:
            script = ROOT / "Training" / "train.py"
            self._process = start_python(script, "--stop-when-stdin-closes", *arguments, stdout=output)
        self._output = path.open("rb")
        self.window = slicer.util.createProgressDialog(
            windowTitle=_("ShapeSeg training"), labelText=_("Reading the data"), autoClose=False, autoReset=False
        )
        self.window.setCancelButtonText(_("Stop"))
        self.window.connect("canceled()", self.stop)
        self.window.show()
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)
        self._timer.start(POLL_MS)
        self._under_way.add(self)

    def __repr__(self) -> str:
        return f"<ShapeSeg training, {self.percent}%, {'running' if self.running else 'ended'}>"

    @property
    def running(self) -> bool:
        return self in self._under_way

    def stop(self) -> None:
        """The same call goes on from the last checkpoint."""
        if self.running:
            self._stopped = True
            self._process.stdin.close()

    def wait(self) -> None:
        """For scripts. Raises ShapeSegError unless the command finished."""
        while self.running:
            slicer.app.processEvents()
            time.sleep(0.02)
        if self._process.returncode:
            raise ShapeSegError("\n".join(self.lines))

    def _poll(self) -> None:
        ended = self._process.poll() is not None
        # The bar redraws itself after a carriage return, so its newest state is always the unfinished line.
        *whole, self._unfinished_line = re.split(b"[\r\n]", self._unfinished_line + self._output.read() + b"\n" * ended)
        for index, piece in enumerate([*whole, self._unfinished_line]):
            line = piece.decode(errors="replace")
            if bar := BAR.match(line):
                self.percent = self.window.value = int(bar["percent"])
                self._show(bar["status"])
            elif line.strip() and index < len(whole):
                self._say(line)
        if ended:
            self._end()

    def _end(self) -> None:
        self._timer.stop()
        self._under_way.remove(self)
        self._process.stdin.close()
        self._output.close()
        self._folder.cleanup()
        if self._process.returncode and self._stopped:
            self._say(_("Training was stopped. The same call goes on from the last checkpoint."))
        elif self._process.returncode not in (0, FAILED):
            self._say(_("Training stopped unexpectedly; the computer may have run out of memory."))
        self.window.setCancelButtonText(_("Close"))
        self._show(*self.lines[-LINES_IN_WINDOW:])

    def _say(self, line: str) -> None:
        self.lines.append(line)
        print(line)

    def _show(self, *lines: str) -> None:
        self.window.labelText = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
