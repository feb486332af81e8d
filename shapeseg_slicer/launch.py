"""What PythonSlicer runs in place of a script or a module, to get round two faults of that launcher.

It garbles arguments that are not ASCII in Slicer 5.10 on Windows, so they come as JSON in the environment. And it
turns a kill into status 1, so a command that fails by itself ends with another.
"""

import json
import os
import runpy
import sys
import traceback

COMMAND_VARIABLE = "SHAPESEG_COMMAND"
FAILED = 2


def main() -> int:
    folder, packages, *sys.argv = json.loads(os.environ.pop(COMMAND_VARIABLE))
    os.chdir(folder)
    sys.path.insert(0, packages)
    try:
        if sys.argv[0].endswith(".py"):
            runpy.run_path(sys.argv[0], run_name="__main__")
        else:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        return FAILED if ending.code else 0
    except Exception:
        traceback.print_exc()
        return FAILED
    return 0


if __name__ == "__main__":
    sys.exit(main())
