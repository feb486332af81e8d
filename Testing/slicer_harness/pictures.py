"""Draws the tutorials' pictures from the phantoms: `PYTHONPATH=Testing python -m slicer_harness.pictures`."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageQt

from slicer_harness import app
from slicer_harness.application import VIEW_SIZE
from slicer_harness.scenes import open_panel, press
from slicer_harness.views import SliceView, ThreeDView, close_views

ROOT = Path(__file__).parents[2]


def draw(module, sample, views, widths, name):
    app.samples[sample]()
    panel = open_panel(module)
    app.modules[module].widget.parent.resize(440, VIEW_SIZE)
    press(panel, panel.run)
    assert not panel.error.text, panel.error.text
    parts = [np.array(ImageQt.fromqpixmap(panel.widget.grab()).convert("RGB"))[:VIEW_SIZE]]
    parts[0] = np.pad(parts[0], [(0, VIEW_SIZE - len(parts[0])), (8, 8), (0, 0)], constant_values=239)
    for view, width in zip(views, widths, strict=True):
        parts.append(view.picture()[:, (VIEW_SIZE - width) // 2 : (VIEW_SIZE + width) // 2])
    close_views()
    Image.fromarray(np.hstack(parts)).save(ROOT / "docs" / "images" / name, quality=88)
    app.close_scene()


if __name__ == "__main__":
    app.start(ROOT)
    (ROOT / "docs" / "images").mkdir(exist_ok=True)
    aorta_views = [SliceView("Red", VIEW_SIZE), SliceView("Green", VIEW_SIZE), ThreeDView(VIEW_SIZE)]
    draw("AortaMA", "Aneurysm phantom", aorta_views, [420, 400, 420], "aorta-module.jpg")
    draw("ChestShapeRegression", "Chest phantom", [SliceView("Red", VIEW_SIZE)], [VIEW_SIZE], "chest-module.jpg")
    app.emit("aboutToQuit()")
