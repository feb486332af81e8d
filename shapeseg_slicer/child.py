"""Starting Slicer's Python as a child process."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import shapeseg
from shapeseg_slicer import launch

ROOT = Path(shapeseg.__file__).parents[1]
"""Holds the packages and Training/, in a checkout and in the installed extension."""


def start_python(
    program: str | Path, *arguments: object, stdout: Any, cwd: Path | None = None, packages: Path | None = None
) -> Any:
    """Run a module or a script. The folder `packages` comes before all that is installed.

    The process is only the launcher: killing it would leave the interpreter running. Close its stdin instead.
    """
    command = json.dumps([*map(str, (cwd or Path.cwd(), packages or ROOT, program, *arguments))])
    return subprocess.Popen(
        [shutil.which("PythonSlicer") or "PythonSlicer", "-u", "-m", launch.__name__],
        # Slicer's module paths don't reach a child, but `-m` looks in the working directory.
        cwd=ROOT,
        env=os.environ | {"PYTHONIOENCODING": "utf-8", launch.COMMAND_VARIABLE: command},
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
