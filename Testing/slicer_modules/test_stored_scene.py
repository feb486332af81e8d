"""A scene that ShapeSeg 0.2.0 saved, from the phantoms. scene.json has what its panels showed."""

import json
from pathlib import Path

import numpy as np
import pytest
import slicer

from shapeseg_slicer.nodes import points_of
from slicer_harness import app
from slicer_harness.scenes import erase_the_top, open_panel, press, settle, shown_values, table_of

STORED = Path(__file__).parents[1] / "stored" / "0.2.0"
SAVED = json.loads((STORED / "scene.json").read_text("utf-8"))


def reopened(module, saved):
    assert app.scene.ReadFromMRB(str(STORED / "scene.mrb"), False)
    panel = open_panel(module)
    result = panel.logic.current
    assert (panel.error.text, result.stale) == ("", False)
    assert panel.input.currentNode() is result.node("volume")
    assert all(map(result.node, saved["nodes"]))
    return panel, result


def test_the_aorta_opens_with_its_numbers_and_its_confirmed_point_and_can_be_corrected(view):
    view("Red")
    saved = SAVED["aorta"]
    panel, result = reopened("AortaMA", saved)
    assert result.renal_confirmed
    np.testing.assert_allclose(points_of(result.node("renal"))[0], saved["renal_ras"], atol=1e-3)
    # The sheet is measured anew, and a later version may round otherwise. Each saved number is still in the scene.
    for key, was in saved["values"].items():
        assert result.sheet.values[key] == (pytest.approx(was, rel=0.02, abs=0.4) if type(was) is float else was), key
    kept = {line.label: line.value for line in result.lines}
    for table in slicer.util.getNodes("* saved values").values():
        kept |= {label: was for label, (was, _now) in table_of(table).items()}
    assert {label: value for label, value in saved["shown"].items() if value}.items() <= kept.items()

    erase_the_top(result.node("segmentation"))
    press(panel, panel.measure_again)
    assert result.sheet["neck_length_mm"].value == pytest.approx(saved["values"]["neck_length_mm"], abs=1.5)


def test_the_chest_opens_with_its_numbers_and_its_pin_and_can_be_corrected():
    saved = SAVED["chest"]
    panel, result = reopened("ChestShapeRegression", saved)
    assert {label: value for label, value in saved["shown"].items() if value}.items() <= shown_values(panel).items()
    assert result.fitted.cardiothoracic_ratio == pytest.approx(saved["cardiothoracic_ratio"])
    assert (json.loads(json.dumps(result.pins)), panel.view.currentText) == (saved["pins"], "PA view")

    result.node("right_lung").SetNthControlPointPositionWorld(14, points_of(result.node("right_lung"))[14] + [2, 0, 0])
    settle(panel)
    assert (panel.error.text, list(result.pins)) == ("", [10, 14])
