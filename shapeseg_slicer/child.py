"""Starting Slicer's Python as a child process."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import shapeseg

ROOT = Path(shapeseg.__file__).parents[1]
"""Holds the packages and Training/, in a checkout and in the installed extension."""


def start_python(*arguments: object, stdout: Any, cwd: Path | None = None) -> Any:
    """The process is only the launcher: killing it would leave the interpreter running. Close its stdin instead."""
    return subprocess.Popen(
        [shutil.which("PythonSlicer") or "PythonSlicer", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
