"""Both modules in a Slicer of their own, which can't see this checkout."""

import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import psutil
import pytest

from build_extension import build

ROOT = Path(__file__).parents[2]
START = """
import sys
from pathlib import Path
from slicer_harness import app
import slicer
root = Path(sys.argv[1])
app.start(root)
assert "shapeseg" not in sys.modules, "Slicer would start slowly"
for name in app.modules:
    slicer.util.getModuleWidget(name)
assert all(Path(sys.modules[name].__file__).is_relative_to(root) for name in ("shapeseg", "shapeseg_slicer"))
"""
USE = """
import psutil
from shapeseg_slicer.worker_client import shared_worker
for module in app.modules.values():
    module.widget.enter()
    module.run_self_test()
for add_sample in app.samples.values():
    add_sample()
assert slicer.util.getNode("Aneurysm phantom") and slicer.util.getNode("Chest phantom")
assert "torch" not in sys.modules
assert Path(psutil.Process(shared_worker().process.pid).cwd()) == root
print(shared_worker().process.pid)
app.emit("aboutToQuit()")
"""
ADD_LATER = """
import sys
from pathlib import Path
from slicer_harness import app
root = Path(sys.argv[1])
assert app.scene.ReadFromMRB(str(Path("stored/0.2.0/scene.mrb").resolve()), False)
app.add_modules(root)
app.qt.processEvents()
def awake():
    return [module.widget.logic for module in app.modules.values() if module.widget and module.widget.logic.current]
print(len(app.samples), "samples,", len(awake()), "awake")
"""
RELOAD = """
import slicer
widget = slicer.util.getModuleWidget("AortaMA")
names = ["AortaMALib.mask", "shapeseg_slicer.nodes", "shapeseg.volume"]
for name in names:
    with next(root.rglob(name.replace(".", "/") + ".py")).open("a") as source:
        print("MARK = 'edited'", file=source)
widget.onReload()
print(*(sys.modules[name].MARK for name in names), len(awake()), "awake", end=" ")
print(all(isinstance(logic, sys.modules["shapeseg_slicer.logic"].Logic) for logic in awake()))
"""


def run_slicer(script, root):
    command = [sys.executable, "-c", script, root]
    done = subprocess.run(command, cwd=ROOT / "Testing", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


def test_installed_from_the_archive_the_self_tests_pass_without_torch_in_slicer_or_an_orphan(tmp_path):
    with ZipFile(build(tmp_path, ("5.12:1",))[0]) as archive:
        archive.extractall(tmp_path / "Zoë's extensions")
    worker_pid = run_slicer(START + USE, next(tmp_path.rglob("qt-scripted-modules")))
    assert not psutil.pid_exists(int(worker_pid))


@pytest.fixture
def checkout(tmp_path):
    for name in ("AortaMA", "ChestShapeRegression", "shapeseg", "shapeseg_slicer"):
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path


def test_a_checkout_on_the_additional_module_paths_finds_its_own_engine(checkout):
    assert run_slicer(START + "print(*sorted(app.modules))", checkout).split() == ["AortaMA", "ChestShapeRegression"]


def test_modules_added_while_slicer_runs_wake_the_open_scene_and_reload_reads_every_package_again(checkout):
    added, reloaded = run_slicer(ADD_LATER + RELOAD, checkout).splitlines()
    assert added == "2 samples, 2 awake"
    assert reloaded == "edited edited edited 2 awake True"
