"""Enough of 3D Slicer to run the modules unchanged under pytest.

Real, from slicer-core: the scene and its nodes, the module logics, the views' displayable managers and mouse
handling, and slicer.util. Real, from PySide6: Qt's own widgets and timers. Imitated: PythonQt's calling rules, three
CTK and qMRML widgets, slicer.app, the scripted-module base classes, SampleData and the PythonSlicer launcher.
The imitations offer only what Slicer's source has, and raise on anything else.
"""

import os

os.environ["QT_QPA_PLATFORM"] = "offscreen"

from slicer_harness.application import Application

app = Application()
