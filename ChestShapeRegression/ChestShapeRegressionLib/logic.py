"""What ChestShapeRegression does: fit a radiograph, and fit it again round the points that the user has pinned."""

from functools import partial

import slicer
from slicer.i18n import tr as _

from ChestShapeRegressionLib.film import film_of, header_of
from ChestShapeRegressionLib.result import FittedChest
from shapeseg.worker import Values
from shapeseg_slicer.logic import Logic
from shapeseg_slicer.nodes import Node, title_of


class ChestLogic(Logic[FittedChest]):
    result_class = FittedChest
    network_module = "shapeseg.chest.fit"
    kind = "chest"

    def start(self, volume: Node) -> None:
        header = header_of(volume)

        def add(reply: Values) -> None:
            fit = {**reply, "pinned": []}
            state = {"header": header._asdict(), "fit": fit, "first_fit": fit}
            title = slicer.mrmlScene.GenerateUniqueName(_("{name} outlines").format(name=title_of(volume)))
            with self.adding(FittedChest.new_record(title, state, volume=volume)) as result:
                result.begin()

        self.submit("fit_chest", {"pixels": film_of(volume, header).pixels, "pins": []}, volume, add)

    def adopt(self, result: FittedChest) -> None:
        super().adopt(result)
        # A refit that is still on its way would pull the points from under the mouse.
        result.on_grab = self.cancel
        result.on_release = partial(self._refit, result)

    def undo(self) -> None:
        self.cancel()
        self.require_result().undo()

    def reset(self) -> None:
        self.cancel()
        self.require_result().reset()

    def _refit(self, result: FittedChest) -> None:
        def show(reply: Values) -> None:
            if result.whole:
                result.show_fit({**reply, "pinned": list(result.pins)})

        if result.before_drag:
            with self.reporting():
                self.current = result
                result.end_drag(result.before_drag)
                arguments = {"pixels": result.film.pixels, "pins": list(result.pins.items())}
                self.submit("fit_chest", arguments, result.node("volume"), show)
