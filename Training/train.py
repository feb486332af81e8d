"""Train or evaluate a ShapeSeg model: `PythonSlicer Training/train.py --help`. Any Python does as well."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The engine lies beside this folder, both in a checkout and in the installed extension.
    here = Path(__file__).resolve().parent
    sys.path[:0] = [str(here), str(here.parent)]
    from shapeseg_training.start import start

    sys.exit(start(sys.argv[1:]))
