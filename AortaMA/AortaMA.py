"""Registers AortaMA with Slicer. The work is in AortaMALib."""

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


class AortaMA(Module):
    def __init__(self, parent: Any) -> None:
        super().__init__(
            parent,
            title=_("AortaMA"),
            category=translate("qSlicerAbstractCoreModule", "Segmentation"),
            help_text=_(
                "<p>Segments the outer wall of the aorta and the iliac arteries in a CT, with or without"
                " contrast, and measures it for EVAR planning.</p><p>Pick the CT and press <b>Segment and measure</b>."
                " Check the outline, then confirm or drag the <b>Renal</b> point, on which every neck value rests."
                " Click a row to see its section in the red view. Sample Data has a phantom to try it on.</p>"
            ),
            credit=_("The network uses the morphological attention of Ma et al."),
            sample=_("Aneurysm phantom"),
        )

    @staticmethod
    def make_phantom() -> Any:
        from shapeseg.aorta.phantom import aneurysm_phantom

        return aneurysm_phantom().scan


class AortaMAWidget(ModuleWidget):
    def make_panel(self) -> Any:
        from AortaMALib.panel import AortaPanel

        return AortaPanel()


class AortaMATest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from shapeseg.aorta.phantom import aneurysm_phantom
        from shapeseg_slicer.nodes import volume_node

        slicer.mrmlScene.Clear(0)
        phantom = aneurysm_phantom()
        result = slicer.util.getModuleLogic("AortaMA").run(volume_node(phantom.scan, "Phantom"))
        assert abs(result.sheet["max_diameter_mm"].value - phantom.max_diameter_mm) < 3
        result.place("renal", phantom.renal_ras)
        assert result.sheet["neck_length_mm"].value > 0
        self.delayDisplay("The phantom's aneurysm and neck were measured.")
