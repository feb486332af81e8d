"""train.py as real processes: from the installed extension, killed, short of a library, and under torchrun."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from zipfile import ZipFile

import pytest
import torch

from build_extension import ROOT, build
from shapeseg.aorta.model import AortaModel
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.io.aorta_training import export_scan
from shapeseg.model_file import read_tensors
from shapeseg_training.cli import main

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder, phantom = tmp_path_factory.mktemp("data"), aneurysm_phantom()
    middle = len(phantom.scan.voxels) // 2
    for first in (middle, middle + 8):
        box = (slice(first, first + 8), slice(None), slice(None))
        export_scan(folder, phantom.scan.crop(box), phantom.labels.crop(box))
    return ["aorta", "--data", str(folder), "--network=unet", "--scale=small", "--device=cpu"]


@pytest.fixture(scope="module")
def installed_train_py(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions")
    with ZipFile(build(folder, ("5.12:34627",))[0]) as archive:
        archive.extractall(folder)
    return next(folder.rglob("train.py"))


@pytest.fixture
def one_thread():
    """The order of a sum, and so its last bit, depends on the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def assert_same_tensors(first, second):
    torch.testing.assert_close(read_tensors(first)[0], read_tensors(second)[0], rtol=0, atol=0)


@pytest.mark.usefixtures("one_thread")
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(command, installed_train_py, tmp_path, capsys):
    command = [*command, "--steps=12", "--validations=4", "-o"]
    killed, unbroken = (tmp_path / name / "checkpoint.safetensors" for name in ("killed", "unbroken"))
    again = [*command, str(killed.parent)]
    with subprocess.Popen([sys.executable, installed_train_py, *again], env=ONE_THREAD, cwd=tmp_path) as process:
        try:
            while not killed.exists():
                assert process.poll() is None
                time.sleep(0.005)
            process.send_signal(signal.SIGSTOP)
            assert main(again) == 1
            assert "Another process is training" in capsys.readouterr().err
        finally:
            process.kill()
    assert 0 < read_tensors(killed)[1]["step"] < 12
    assert main(again) == main([*command, str(unbroken.parent)]) == 0
    assert_same_tensors(killed, unbroken)
    assert_same_tensors(*(path.with_name("model.safetensors") for path in (killed, unbroken)))


def test_a_run_of_the_first_release_keeps_its_schedule_whatever_the_defaults_are_now(command, tmp_path):
    (tmp_path / "settings.json").write_text('{"steps": 2, "learning_rate": 0.004, "validations": 1}')
    assert main([*command, "-o", str(tmp_path)]) == 0
    training = read_tensors(tmp_path / "model.safetensors")[1]["training"]
    assert (training["validation"]["step"], training["learning_rate"]) == (2, 0.004)


def test_without_its_libraries_train_py_says_in_one_line_what_to_install(installed_train_py):
    # -S leaves out site-packages, and the editable install with them, so this also finds the archive's own packages.
    ended = subprocess.run([sys.executable, "-S", installed_train_py, "--help"], capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr == f'This needs torch; install it with: "{sys.executable}" -m pip install torch\n'


def test_two_torchrun_processes_stay_in_step_and_write_one_model_that_loads(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = [Path(__file__).with_name("two_processes.py"), tmp_path, *command, "--steps=3", "--validations=1"]
    paths = os.pathsep.join(str(ROOT / name) for name in (".", "Training", "Testing"))
    environment = ONE_THREAD | {"PYTHONPATH": paths, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    subprocess.run([*torchrun, f"--master-port={port}", *script], env=environment, check=True, timeout=300)

    for name in ("real", "timed", "resumed"):
        first, second = (tmp_path / f"{name}{rank}.safetensors" for rank in (0, 1))
        assert_same_tensors(first, second)
        facts = [read_tensors(path)[1] for path in (first, second)]
        assert facts[0]["step"] == facts[1]["step"] > 0
    assert facts[0]["first_batch"] != facts[1]["first_batch"]
    assert_same_tensors(tmp_path / "resumed1.safetensors", tmp_path / "unbroken0.safetensors")
    assert not (tmp_path / "disk1").exists()
    model = tmp_path / "disk0/real/model.safetensors"
    assert read_tensors(model)[1]["training"]["hardware"].startswith("2 × ")
    assert all(weights.isfinite().all() for weights in AortaModel.load(model).parameters())
