"""A result that is alive: it follows its points as they are dragged, and knows when its inputs have changed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _
from vtkmodules.vtkCommonCore import vtkCommand

from shapeseg.errors import ShapeSegError
from shapeseg_slicer.nodes import Node, set_rows
from shapeseg_slicer.record import Recorded

# Files keep fewer digits of a position than memory does.
SAME_PLACE_MM = 1e-3


class Line(NamedTuple):
    """One line of a results table."""

    label: str
    value: str
    note: str = ""
    group: str = ""
    definition: str = ""
    key: str = ""


class Result(Recorded, slicer.util.VTKObservationMixin, ABC):
    optional_files: tuple[str, ...] = ()
    """Those that only some results of this kind have, and that go when a result replaces them."""

    def __init__(self, record: Node) -> None:
        super().__init__(record)
        self.on_change: Callable[[], None] = lambda: None
        self.on_grab: Callable[[], None] = lambda: None
        self.on_release: Callable[[], None] = lambda: None
        self._drawing = self._dragging = self._settling = False

    @property
    @abstractmethod
    def lines(self) -> list[Line]: ...

    @property
    @abstractmethod
    def warnings(self) -> list[str]: ...

    @abstractmethod
    def fingerprint(self) -> list[float]:
        """Checksums and positions of all that the numbers were made from."""

    @abstractmethod
    def resume(self) -> None:
        """Come alive in a scene that was just loaded."""

    @abstractmethod
    def follow_points(self) -> None:
        """Take in where the user has put the points, which may be where they were."""

    @abstractmethod
    def show_in_views(self) -> None: ...

    @abstractmethod
    def report(self) -> str:
        """The page of report.html."""

    @abstractmethod
    def write_files(self, folder: Path) -> None:
        """The files that the command line writes."""

    @abstractmethod
    def export_for_training(self, folder: Path) -> Path:
        """Add the image and its outlines to a folder that train.py reads. Returns the image's new path."""

    def detach(self) -> None:
        self.removeObservers()
        self._settling = False

    def watch(self, node: Node, event: int, method: Callable[..., None]) -> None:
        if not self.hasObserver(node, event, method):
            self.addObserver(node, event, method)

    def watch_points(self, markup: Node) -> None:
        self.watch(markup, markup.PointStartInteractionEvent, self._grabbed)
        self.watch(markup, markup.PointModifiedEvent, self._point_modified)
        self.watch(markup, markup.PointEndInteractionEvent, self._released)

    def watch_volume(self) -> None:
        if volume := self.node("volume"):
            for event in (volume.ImageDataModifiedEvent, volume.TransformModifiedEvent, vtkCommand.ModifiedEvent):
                self.watch(volume, event, self.inputs_changed)

    def inputs_changed(self, *_event: object) -> None:
        # Events come in bursts, and hardening a transform takes a node through a wrong place, so look afterwards.
        self._settling = True
        qt.QTimer.singleShot(0, self._settled)

    def check_inputs(self) -> None:
        """Mark the numbers stale if what they were made from has really changed; events also come for less."""
        if self.stale or not self.whole or slicer.mrmlScene.IsClosing():
            return
        try:
            now, then = self.fingerprint(), self.state["fingerprint"]
            same = len(now) == len(then) and np.allclose(now, then, rtol=0, atol=SAME_PLACE_MM)
        except ShapeSegError:
            same = False
        if not same:
            with self.updating():
                self.state["stale"] = True
                for node in self.parts():
                    if node.IsA("vtkMRMLMarkupsNode"):
                        node.SetDisplayVisibility(False)

    def require_current(self) -> None:
        self.check_inputs()
        if self.stale:
            raise self.out_of_date()

    def out_of_date(self) -> ShapeSegError:
        return ShapeSegError(_("The numbers of '{name}' are out of date; update them first.").format(name=self.title))

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Change the state and the nodes in here; the record, the table and the panel follow."""
        self._drawing = True
        try:
            with slicer.util.RenderBlocker():
                yield
                self.fill_table()
        finally:
            self._drawing = False
            self.save_state()
        self.on_change()

    def fill_table(self) -> None:
        table = self.part("table", "vtkMRMLTableNode", _("{name} measurements").format(name=self.title))
        stale = _("Out of date.") if self.stale else ""
        rows = [(line.label, line.value, f"{stale} {line.note}".strip(), line.group) for line in self.lines]
        set_rows(table, (_("Measurement"), _("Value"), _("Note"), _("Group")), rows)

    def _grabbed(self, *_event: object) -> None:
        self._dragging = True
        self.on_grab()

    def _point_modified(self, *_event: object) -> None:
        if self._drawing:
            return
        if self._dragging and not self.stale:
            self.follow_points()
        else:
            self.inputs_changed()

    def _released(self, *_event: object) -> None:
        self._dragging = False
        self.on_release()

    def _settled(self) -> None:
        if not self._settling:
            return
        self._settling = False
        self.check_inputs()
        if not (self._dragging or self.stale):
            self.follow_points()
            self.on_release()
