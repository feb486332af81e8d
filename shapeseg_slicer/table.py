"""A result's lines in the panel: under their groups' headings, with notes as footnotes to each group."""

import html
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import qt

from shapeseg_slicer.result import Line

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Reads on Slicer's light and dark styles alike.
NOTE_RGB = (184, 112, 0)


class TableRow(NamedTuple):
    kind: Literal["heading", "value", "note"]
    cells: tuple[str, str, str]
    tooltip: str = ""
    key: str = ""


def table_rows(lines: Sequence[Line]) -> list[TableRow]:
    """Most notes hold for several lines, and would fill the narrow panel if each line repeated them."""
    rows: list[TableRow] = []
    marks: dict[str, str] = {}
    for group, members in groupby(lines, lambda line: line.group):
        if group:
            rows.append(TableRow("heading", (group, "", "")))
        notes: dict[str, str] = {}
        for line in members:
            sentences = re.split(r"(?<=\.) (?=[A-Z])", line.note) if line.note else []
            own = {text: marks.setdefault(text, str(len(marks) + 1).translate(_RAISED)) for text in sentences}
            tooltip = "".join(f"<p>{html.escape(text)}</p>" for text in (line.definition, line.note) if text)
            rows.append(TableRow("value", (line.label, line.value, " ".join(own.values())), tooltip, line.key))
            notes |= own
        rows += [TableRow("note", (f"{mark} {text}", "", "")) for text, mark in notes.items()]
    return rows


class LinesTable:
    def __init__(self) -> None:
        self.widget = table = qt.QTableWidget(0, 3)
        self.rows: list[TableRow] = []
        table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        table.setSelectionMode(qt.QAbstractItemView.SingleSelection)
        table.showGrid = False
        table.minimumHeight = 260
        table.verticalHeader().hide()
        table.horizontalHeader().minimumSectionSize = 1
        table.horizontalHeader().hide()
        table.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)

    def show(self, lines: Sequence[Line]) -> None:
        rows = table_rows(lines)
        if rows == self.rows:
            return
        # Left to fit their contents, all rows would be measured again after every cell.
        self.widget.verticalHeader().setSectionResizeMode(qt.QHeaderView.Fixed)
        self.widget.setRowCount(len(rows))
        for index, row in enumerate(rows):
            if self.rows[index : index + 1] != [row]:
                self._fill(index, row)
        self.widget.resizeColumnToContents(1)
        self.widget.resizeColumnToContents(2)
        self.widget.verticalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        self.rows = rows

    def _fill(self, index: int, row: TableRow) -> None:
        font = qt.QFont()
        font.setBold(row.kind == "heading")
        font.setItalic(row.kind == "note")
        for column, text in enumerate(row.cells):
            item = qt.QTableWidgetItem(text)
            item.setFont(font)
            item.setToolTip(row.tooltip)
            if row.kind == "note" or column == 2:
                item.setForeground(qt.QBrush(qt.QColor(*NOTE_RGB)))
            self.widget.setItem(index, column, item)
