"""What both modules do behind their panels: run one job at a time, and keep track of the scene's results."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import numpy as np
import slicer
from slicer.i18n import tr as _

from shapeseg.errors import ShapeSegError
from shapeseg.worker import Values
from shapeseg_slicer.install import LOWEST_VERSIONS, ensure_installed, is_installed
from shapeseg_slicer.module import records_of
from shapeseg_slicer.nodes import Node, in_scene, volume_fingerprint
from shapeseg_slicer.result import Result
from shapeseg_slicer.training import Training
from shapeseg_slicer.views import background_volume
from shapeseg_slicer.worker_client import Job, shared_worker

AnyResult = TypeVar("AnyResult", bound=Result)
CURRENT_ATTRIBUTE = "ShapeSeg.Current"


class Logic(slicer.util.VTKObservationMixin, ABC, Generic[AnyResult]):
    result_class: type[AnyResult]
    packages: ClassVar[tuple[str, ...]] = tuple(LOWEST_VERSIONS)
    """What the worker needs and Slicer lacks."""
    network_module: ClassVar[str]
    kind: ClassVar[str]
    """The name of its model, and of its command in train.py."""

    def __init__(self) -> None:
        super().__init__()
        self.results: list[AnyResult] = []
        self._current: AnyResult | None = None
        self.model: Path | None = None
        """A model file to use in place of the shipped one."""
        self.device: str | None = None
        """One of "cpu", "cuda" or "cuda:N". None takes the graphics card if there is one that works."""
        self.job: Job | None = None
        self.progress = (0.0, "")
        self.error = ""
        self._cancelled = False
        self.on_change: Callable[[], None] = lambda: None
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._forget_scene)
        self.addObserver(scene, scene.EndImportEvent, self._resume_results)
        self.addObserver(scene, scene.NodeRemovedEvent, self._drop_broken_results)
        self._resume_results()

    @property
    def current(self) -> AnyResult | None:
        """The result in the panel. The records say which it is, so that a saved scene reopens on it."""
        return self._current

    @current.setter
    def current(self, result: AnyResult | None) -> None:
        self._current = result
        for each in self.results:
            each.record.SetAttribute(CURRENT_ATTRIBUTE, str(int(each is result)))

    @abstractmethod
    def start(self, volume: Node) -> None:
        """Begin the module's job on this volume, and return at once. Bad input raises ShapeSegError."""

    def run(self, volume: Node) -> AnyResult:
        """For scripts: the module's job from start to end."""
        self.start(volume)
        return self.wait()

    def wait(self) -> AnyResult:
        while self.job:
            slicer.app.processEvents()
            time.sleep(0.005)
        # After a cancelled run, the current result is an earlier one, maybe another patient's.
        if self.error or self._cancelled or not self.current:
            raise ShapeSegError(self.error or _("Cancelled."))
        return self.current

    def cancel(self) -> None:
        if self.job:
            shared_worker().cancel(self.job)
            self.job, self._cancelled = None, True
            self.on_change()

    def export_for_training(self, folder: str | Path) -> Path:
        return self.require_result().export_for_training(Path(folder))

    def train(self, data: str | Path, output: str | Path, *options: object) -> Training:
        """Fine-tune the model in use on a labelled folder, and return at once. `options` are those of train.py."""
        device = ("--device", self.device) if self.device else ()
        return Training(self.kind, "--data", data, "-o", output, "--from", self.model or "shipped", *device, *options)

    def close(self) -> None:
        self.on_change = lambda: None
        self.removeObservers()
        self._forget_scene()

    def warm_up(self) -> None:
        """Let the worker import torch while the user picks an image. Any failure shows in the run itself."""
        if shared_worker().idle and all(map(is_installed, self.packages)):
            shared_worker().submit(Job("warm_up", {"module": self.network_module}, lambda _: None, lambda _: None))

    def latest(self, role: str, node: Node | None) -> AnyResult | None:
        """The newest result that has this node."""
        return next((result for result in self.results[::-1] if node and result.node(role) is node), None)

    def require_result(self) -> AnyResult:
        """The current result, if its numbers are up to date."""
        if not self.current:
            raise ShapeSegError(_("There is no result yet."))
        self.current.require_current()
        return self.current

    def select(self, result: AnyResult | None) -> None:
        """Show this result, in the panel and the views, and no other."""
        self.current, self._cancelled = result, False
        with slicer.util.RenderBlocker():
            for other in self.results:
                other.set_visible(other is result)
            if result and not result.stale:
                result.show_in_views()
        self.on_change()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """A refusal in here becomes the panel's message."""
        self.error = ""
        try:
            yield
        except ShapeSegError as error:
            self.error = str(error)
        except Exception as error:
            self.error = _("That failed ({error}); Slicer's log has the details.").format(error=repr(error))
            raise
        finally:
            self.on_change()

    def submit(self, name: str, arguments: Values, volume: Node, then: Callable[[Values], None]) -> None:
        """Run a job in the worker, in place of any earlier one. `then` gets the reply, if the volume still stands."""
        ensure_installed(self.packages)
        self.cancel()
        before = volume_fingerprint(volume)

        def done(reply: Values) -> None:
            self.job = None
            with self.reporting():
                if not in_scene(volume) or not np.array_equal(before, volume_fingerprint(volume)):
                    raise ShapeSegError(_("The image was changed or deleted during the run; run it again."))
                then(reply)

        arguments = {**arguments, "model": self.model and str(self.model.resolve()), "device": self.device}
        self.job, self.error = Job(name, arguments, done, self._fail, self._advance), ""
        self._cancelled = False
        shared_worker().submit(self.job)
        self._advance(0.0, _("Starting"))

    @contextmanager
    def adding(self, record: Node) -> Iterator[AnyResult]:
        """Fill a new result in here. If that fails, none of its nodes are left."""
        result = self.result_class(record)
        try:
            yield result
        except BaseException:
            result.detach()
            result.remove_nodes()
            raise
        self.adopt(result)
        self.select(result)

    def adopt(self, result: AnyResult) -> None:
        result.on_change = self.result_changed
        self.results.append(result)

    def result_changed(self) -> None:
        self.on_change()

    def _advance(self, fraction: float, step: str) -> None:
        self.progress = fraction, step
        self.on_change()

    def _fail(self, message: str) -> None:
        self.job, self.error = None, message
        self.on_change()

    def _resume_results(self, *_event: object) -> None:
        known, refusal = [result.record for result in self.results], None
        with self.reporting():
            for record in records_of(self.result_class.module_name):
                try:
                    if record not in known:
                        self._resume(self.result_class(record))
                except ShapeSegError as error:
                    refusal = error
            if loaded := self.results[len(known) :]:
                self._show_as_saved(loaded)
            self.result_changed()
            # Only now, so that one result that can't be opened doesn't take the others with it.
            if refusal:
                raise refusal

    def _resume(self, result: AnyResult) -> None:
        if result.whole:
            result.mend_names()
            result.resume()
            self.adopt(result)

    def _show_as_saved(self, loaded: list[AnyResult]) -> None:
        """The views are as they were saved, so the panel must be too."""
        # A record that doesn't say gives way to the one whose image is in the views.
        candidates = [result for result in loaded if result.record.GetAttribute(CURRENT_ATTRIBUTE) != "0"]
        in_view = [result for result in candidates if result.node("volume") is background_volume()]
        self.current = (in_view or candidates)[-1] if candidates else None
        for result in self.results:
            if result is not self.current:
                result.set_visible(False)

    def _drop_broken_results(self, *_event: object) -> None:
        for result in [result for result in self.results if not result.whole]:
            result.detach()
            self.results.remove(result)
            if result is self.current:
                self.current = None
            self.result_changed()

    def _forget_scene(self, *_event: object) -> None:
        self.cancel()
        for result in self.results:
            result.detach()
        self.results, self.current, self.error = [], None, ""
        self.on_change()
