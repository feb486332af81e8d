"""The Qt widgets that the panels are made of, set up alike."""

from collections.abc import Callable, Sequence
from typing import Any

import ctk
import qt
import slicer

Widget = Any
# Text and ground are both set, so that they read in Slicer's dark style too.
ERROR = "QLabel { color: #7a1010; background: #fde4e1; padding: 6px; border-radius: 3px; }"
CAUTION = "QLabel { color: #5c4300; background: #fff2cc; padding: 6px; border-radius: 3px; }"


def label(style: str = "") -> Widget:
    widget = qt.QLabel()
    # Messages quote node names, which must not be read as HTML.
    widget.setTextFormat(qt.Qt.PlainText)
    widget.wordWrap = True
    widget.styleSheet = style
    return widget


def say(widget: Widget, text: str) -> None:
    widget.text = text
    widget.visible = bool(text)


def button(text: str, tooltip: str, action: Callable[[], None]) -> Widget:
    widget = qt.QPushButton(text)
    widget.toolTip = tooltip
    widget.connect("clicked()", action)
    return widget


def selector(node_types: Sequence[str], tooltip: str, *, optional: bool = False) -> Widget:
    widget = slicer.qMRMLNodeComboBox()
    widget.nodeTypes = list(node_types)
    widget.showChildNodeTypes = False
    widget.addEnabled = widget.removeEnabled = False
    widget.noneEnabled = optional
    widget.toolTip = tooltip
    widget.setMRMLScene(slicer.mrmlScene)
    return widget


def side_by_side(*widgets: Widget) -> Widget:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def notice(text: str, remedy: Widget, style: str = "") -> Widget:
    """A request beside the button that answers it."""
    message = label(style)
    message.text = text
    holder = side_by_side(message, remedy)
    holder.layout().setStretch(0, 1)
    return holder


def section(title: str, rows: Sequence[tuple[str, Widget]]) -> Widget:
    """A form that starts folded."""
    widget = ctk.ctkCollapsibleButton()
    widget.text = title
    form = qt.QFormLayout(widget)
    for caption, field in rows:
        form.addRow(caption, field)
    widget.collapsed = True
    return widget
