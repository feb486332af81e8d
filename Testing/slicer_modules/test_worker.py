import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import shapeseg
from shapeseg.worker import REQUEST, take_values, write_values
from shapeseg_slicer import worker_client
from shapeseg_slicer.worker_client import Job, Worker
from slicer_harness import app


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """A worker of its own. Warming it up with these modules makes it misbehave."""
    (tmp_path / "hangs.py").write_text("import time\nprint('hanging', flush=True)\ntime.sleep(600)")
    (tmp_path / "crashes.py").write_text("import os\nos.abort()")
    (tmp_path / "raises.py").write_text("raise KeyError('a bug')")
    (tmp_path / "babbles.py").write_text("import sys\nsys.stdout.buffer.write(b'\\xff\\xfe {not json')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker = Worker()
    yield worker
    worker.stop()


def submit(worker, module):
    endings = []
    job = Job("warm_up", {"module": module}, endings.append, endings.append)
    worker.submit(job)
    return job, endings


def run(worker, module):
    endings = submit(worker, module)[1]
    app.wait_until(lambda: worker.idle)
    return endings


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@given(arrays.arrays(arrays.integer_dtypes() | arrays.floating_dtypes(), arrays.array_shapes()), st.text())
def test_values_cross_unchanged_and_leave_no_file(array, text):
    path = Path(app.folder.name, "values.npz")
    write_values(path, {"array": array[::-1], "text": text, "nothing": None})
    back = take_values(path)
    np.testing.assert_array_equal(back.pop("array"), array[::-1], strict=True)
    assert back == {"text": text, "nothing": None}
    assert not path.exists()


def test_a_bug_or_stray_output_leaves_the_worker_warm(worker):
    assert run(worker, "babbles") == [{}]
    pid = worker.process.pid
    assert "KeyError: 'a bug'" in run(worker, "raises")[0]
    assert run(worker, "json") == [{}]
    assert worker.process.pid == pid


def test_a_dead_worker_is_an_error_and_the_next_job_gets_a_new_one(worker):
    assert "stopped unexpectedly" in run(worker, "crashes")[0]
    assert run(worker, "json") == [{}]
    os.kill(worker.process.pid, signal.SIGKILL)
    app.wait_until(lambda: not worker.process.alive)
    assert run(worker, "json") == [{}]


def test_a_cancelled_job_that_hangs_is_killed_behind_its_launcher(worker, monkeypatch):
    monkeypatch.setattr(worker_client, "CANCEL_GRACE_S", 0.2)
    job, endings = submit(worker, "hangs")
    app.wait_until(lambda: worker.process and worker.process.pid)
    first = worker.process
    worker.cancel(job)
    assert run(worker, "json") == [{}]
    assert endings == []
    assert is_gone(first.pid)
    assert not first.folder.exists()


def test_a_job_cancelled_before_its_turn_never_starts(worker):
    job, endings = submit(worker, "crashes")
    worker.cancel(job)
    assert run(worker, "json") == [{}]
    assert endings == []


def test_a_missing_launcher_is_a_plain_error(worker, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert run(worker, "json") == ["The computation could not be started: No such file or directory."]


@pytest.mark.usefixtures("worker")
def test_a_busy_worker_ends_with_slicer_and_deletes_the_patients_image(tmp_path):
    folder = tmp_path / "exchange"
    folder.mkdir()
    write_values(folder / REQUEST, {"module": "hangs"})
    command = [sys.executable, "-m", "shapeseg.worker", folder]
    root = Path(shapeseg.__file__).parents[1]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("warm_up", file=process.stdin, flush=True)
        assert "hanging\n" in process.stdout
        # All that the system does for a child when its parent is killed.
        process.stdin.close()
        process.wait(30)
    assert not folder.exists()
