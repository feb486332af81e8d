import subprocess
import sys
from pathlib import Path

import pytest

from shapeseg import ShapeSegError
from shapeseg.io.folder import staged

EARLIER = {"measurements.json": "old", "a.stl": "old", "optional.dcm": "old", "notes.txt": "mine"}


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def results(tmp_path):
    for name, text in EARLIER.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def rerun(folder, error=None):
    with staged(folder, replaces=["optional.dcm"]) as scratch:
        for name in ("measurements.json", "a.stl"):
            (scratch / name).write_text("new")
        if error:
            raise error


def test_a_rerun_replaces_results_and_keeps_the_users_files(results):
    rerun(results)
    assert contents(results) == {"measurements.json": "new", "a.stl": "new", "notes.txt": "mine"}
    assert len(list(results.iterdir())) == 3


def test_a_cancelled_run_leaves_no_new_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        rerun(tmp_path / "new" / "deeper", KeyboardInterrupt())
    assert not list(tmp_path.iterdir())


def test_a_file_in_the_folders_place_is_named(results):
    with pytest.raises(ShapeSegError, match=r"can't be written to .*notes\.txt"):
        rerun(results / "notes.txt")


@pytest.mark.parametrize("failing", range(5))
def test_a_locked_file_brings_the_earlier_results_back(results, monkeypatch, failing):
    calls, replace = iter(range(99)), Path.replace

    def locked_once(source, target):
        if next(calls) == failing:
            raise PermissionError(13, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked_once)
    with pytest.raises(ShapeSegError, match="Permission denied"):
        rerun(results)
    assert contents(results) == EARLIER


def test_a_kill_leaves_earlier_results_whole_and_the_next_run_tidies_up(results):
    script = f"""
import os, pathlib, shapeseg.io.folder
with shapeseg.io.folder.staged(pathlib.Path({str(results)!r})) as scratch:
    (scratch / "a.stl").write_text("half")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert contents(results) == EARLIER
    rerun(results)
    assert all(path.is_file() for path in results.iterdir())
