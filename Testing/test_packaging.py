"""The wheel and the extension's archives hold every file, and work away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from build_extension import ROOT, ask_cmake, build

MODULES = ("AortaMA", "ChestShapeRegression")
SHIPPED = ("shapeseg", "shapeseg_slicer", "Training", *MODULES)
IN_ARCHIVE = "ShapeSeg/lib/Slicer-5.12/qt-scripted-modules"
OFFLINE = (
    "import os, runpy, sys; online = ('socket.connect', 'socket.getaddrinfo', 'socket.sendto');"
    "sys.addaudithook(lambda event, _: event in online and os._exit(9)); runpy.run_module('shapeseg')"
)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy in which someone has since added files of new kinds."""
    root = tmp_path_factory.mktemp("copy") / "Shape Seg"
    for name in (*SHIPPED, "Resources"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, root)
    for name in ("shapeseg/later/new.py", "shapeseg/report/new.css", "AortaMA/Resources/UI/new.ui"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    return root


def files_in(root, *folders):
    return {path for name in folders for path in (root / name).rglob("*") if path.is_file()}


def run_from(folder, *words):
    """With that folder ahead of the editable install."""
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.check_output([sys.executable, *words], cwd=folder.parent, env=environment, text=True)


def test_cmake_lists_every_file_that_ships(checkout):
    listed = set(ask_cmake(checkout)[0].values())
    assert listed == {path for path in files_in(checkout, *SHIPPED) if path.name != "CMakeLists.txt"}
    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")} | {
        p.parent.name for p in ROOT.glob("*/CMakeLists.txt")
    }
    assert packages <= set(SHIPPED)


def test_the_archives_have_slicers_layout_and_train_from_there(checkout, tmp_path):
    plain, macos = (ZipFile(path) for path in build(tmp_path, ("5.12:34627",), checkout))
    with plain, macos:
        assert plain.namelist()[0] == "ShapeSeg/"
        prefix = "ShapeSeg/Slicer.app/Contents/Extensions-34627/"
        assert [prefix + name for name in plain.namelist()[1:]] == macos.namelist()[1:]
        plain.extractall(tmp_path)
    description = (tmp_path / "ShapeSeg/share/Slicer-5.12/ShapeSeg.s4ext").read_text()
    assert {"depends NA", "category Segmentation", "enabled 1"} <= set(description.splitlines())
    installed = tmp_path / IN_ARCHIVE
    # Slicer loads every script at this level as a module.
    assert {path.stem for path in installed.glob("*.py")} == set(MODULES)
    assert "aorta" in run_from(installed, installed / "Training/train.py", "--help")


def test_an_archive_without_weights_is_not_made(checkout, tmp_path):
    root = shutil.copytree(checkout, tmp_path / "bare", ignore=shutil.ignore_patterns("chest.safetensors"))
    with pytest.raises(SystemExit, match=r"chest\.safetensors"):
        build(tmp_path, root=root)


def test_the_catalog_entry_agrees_with_cmake():
    entry, fields = json.loads((ROOT / "Resources/ShapeSeg.json").read_text()), ask_cmake()[1]
    assert entry["scm_url"] == fields["homepage"] + ".git"
    assert (" ".join(entry["build_dependencies"]) or "NA") == fields["depends"]
    for url in [fields["iconurl"], *fields["screenshoturls"].split()]:
        assert (ROOT / url.split("/main/")[1]).is_file()


def test_the_wheel_runs_both_jobs_offline(checkout, tmp_path):
    source = shutil.copytree(checkout, tmp_path / "source")
    script = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", script], cwd=source, check=True, capture_output=True)
    shutil.rmtree(source)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
        assert {path.relative_to(checkout).as_posix() for path in files_in(checkout, "shapeseg")} <= {*wheel.namelist()}
    assert Path(run_from(site, "-c", "import shapeseg; print(shapeseg.__file__)")).is_relative_to(site)

    printed = run_from(site, "-c", OFFLINE, "demo", "-o", "demo")
    aorta, chest = (
        json.loads((tmp_path / "demo" / job / "measurements.json").read_text()) for job in ("aorta", "chest")
    )
    assert aorta["max_diameter_mm"] == pytest.approx(55, abs=3)
    assert 0.3 < chest["cardiothoracic_ratio"] < 0.7
    assert f"Maximum diameter: {aorta['max_diameter_mm']} mm" in printed
