"""Clocks, new processes and tables. A child starts from its parent's peak memory, so this imports nothing large."""

import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median
from typing import NamedTuple

PEAK = "Peak memory"
_CALL = (
    "import importlib, json, sys; module, function, *words = sys.argv[1:];"
    "print(json.dumps(getattr(importlib.import_module('benchmarks.' + module), function)(*words)))"
)


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    lines: list[tuple[float, str]]
    """What it printed, and how many seconds after its start."""


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def cold_and_warm(action, repeats=3):
    """The first call, and the median of those after it."""
    return seconds(action), median(seconds(action) for _ in range(repeats))


def peak_gb(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def python(*words):
    """Runs a new interpreter. Its remarks on stderr are shown only if it fails."""
    command, start = [sys.executable, *map(str, words)], time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as remarks,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=remarks, text=True) as process,
    ):
        lines = [(time.perf_counter() - start, line) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            remarks.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{remarks.read()}")
    return Run(time.perf_counter() - start, peak_gb(usage), lines)


def call(module, function, *words):
    """What a function of this package returns in a new process. Its arguments arrive as text."""
    return json.loads(python("-c", _CALL, module, function, *words).lines[-1][1])


def duration(value):
    if value is None:
        return ""
    if value < 0.1:
        return f"{1000 * value:.{int(value < 0.01)}f} ms"
    return f"{value:.{1 + (value < 2)}f} s"


def print_table(title, heads, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heads, *rows)]
    print(f"\n### {title}\n", lines[0], "|---" * len(heads) + "|", *lines[1:], sep="\n", flush=True)
