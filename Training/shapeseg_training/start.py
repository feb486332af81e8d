"""What train.py does before any library is loaded."""

import os
import shutil
import sys
import threading
from pathlib import Path

TIED = "--stop-when-stdin-closes"
"""Slicer's first argument. It can't signal the interpreter behind PythonSlicer, and may itself crash."""
PIP_NAMES = {"cv2": "opencv-python-headless", "skimage": "scikit-image", "PIL": "pillow", "vtkmodules": "vtk"}


def start(argv: list[str]) -> int:
    if argv[:1] == [TIED]:
        argv = argv[1:]
        # On Windows, loading a DLL hangs while another thread waits on descriptor 0.
        threading.Thread(target=_exit_at_end_of, args=(os.dup(0),), daemon=True).start()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        from shapeseg_training.cli import main

        return main(argv)
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if not module or module.startswith("shapeseg"):
            raise
        package = PIP_NAMES.get(module, module)
        # Slicer's own interpreter runs only through the launcher beside it.
        python = shutil.which("PythonSlicer", path=Path(sys.executable).parent) or sys.executable
        print(f'This needs {package}; install it with: "{python}" -m pip install {package}', file=sys.stderr)
        return 1


def _exit_at_end_of(descriptor: int) -> None:
    os.read(descriptor, 1)
    os._exit(1)
