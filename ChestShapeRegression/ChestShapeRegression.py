"""Registers ChestShapeRegression with Slicer. The work is in ChestShapeRegressionLib."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

# Installed, the packages lie beside this file. In a checkout they are one folder up, where Slicer doesn't look.
if (Path(__file__).parents[1] / "shapeseg_slicer").is_dir():
    sys.path.append(str(Path(__file__).parents[1]))

from shapeseg_slicer.module import Module, ModuleWidget


class ChestShapeRegression(Module):
    def __init__(self, parent: Any) -> None:
        super().__init__(
            parent,
            title=_("Chest Shape Regression"),
            category=translate("qSlicerAbstractCoreModule", "Segmentation"),
            help_text=_(
                "<p>Outlines both lungs, the heart and both clavicles on a frontal chest radiograph, with 166"
                " landmarks, and measures the cardiothoracic ratio.</p><p>Pick the radiograph and press <b>Fit"
                " outlines</b>. Drag a point that is off: it turns white and stays there, and its neighbours follow."
                " Sample Data has a phantom to try it on.</p>"
            ),
            credit=_("The method is that of Keuth and Heinrich, and the landmarks are those of the SCR database."),
            sample=_("Chest phantom"),
        )

    @staticmethod
    def make_phantom() -> Any:
        from shapeseg.chest.phantom import chest_phantom
        from shapeseg.volume import Volume

        film = chest_phantom()[0]
        return Volume(film.pixels[None], film.ijk_to_ras)


class ChestShapeRegressionWidget(ModuleWidget):
    def make_panel(self) -> Any:
        from ChestShapeRegressionLib.panel import ChestPanel

        return ChestPanel()


class ChestShapeRegressionTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from shapeseg.chest.film import Pose
        from shapeseg.chest.measurements import measure
        from shapeseg.chest.phantom import chest_phantom
        from shapeseg_slicer.nodes import volume_node

        slicer.mrmlScene.Clear(0)
        volume = volume_node(ChestShapeRegression.make_phantom(), "Phantom")
        fitted = slicer.util.getModuleLogic("ChestShapeRegression").run(volume).fitted
        true_ratio = measure(chest_phantom()[1], Pose()).cardiothoracic_ratio
        assert abs(fitted.cardiothoracic_ratio - true_ratio) < 0.05
        self.delayDisplay("The phantom's cardiothoracic ratio was measured.")
