import os
import sys
import sysconfig
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from shapeseg.errors import ShapeSegError
from shapeseg_slicer import install


def write_package(add, name, version, requires=()):
    folder = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    add(f"{folder}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
    add(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    add(f"{folder}/RECORD", "")


@pytest.fixture
def offline_index(tmp_path, monkeypatch):
    """Real pip, on a folder of made-up wheels and a prefix of its own, in which "bundled" 1 plays Slicer's numpy."""
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path}))
    (site / "bundled-1.dist-info").mkdir(parents=True)
    write_package(lambda name, text: (site / name).write_text(text), "bundled", "1")
    wheels = [
        ("bundled", "2", ()),
        ("network", "1", ["bundled"]),
        ("network", "2", ["bundled>=2"]),
        ("graphs", "1", ()),
    ]
    for name, version, requires in wheels:
        with zipfile.ZipFile(tmp_path / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            write_package(wheel.writestr, name, version, requires)
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path, "PIP_PREFIX": tmp_path}
    for name, value in {**settings, "PYTHONPATH": site}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
    monkeypatch.setattr(install, "LOWEST_VERSIONS", {"network": "1", "graphs": "1", "bundled": "1"})


@pytest.mark.usefixtures("offline_index")
def test_the_first_run_asks_once_for_both_modules_and_replaces_nothing(user):
    install.ensure_installed(["network", "bundled"])
    install.ensure_installed(["network", "graphs"])
    assert [metadata.version(name) for name in ("network", "graphs", "bundled")] == ["1", "1", "1"]
    assert len(user.questions) == 1
    assert "packages: network, graphs." in user.questions[0]


@pytest.mark.usefixtures("offline_index")
def test_nothing_is_installed_without_consent(user):
    user.agrees = False
    with pytest.raises(ShapeSegError, match="until these packages are installed: network, graphs"):
        install.ensure_installed(["network"])
    assert not install.is_installed("network")


@pytest.mark.usefixtures("offline_index", "user")
def test_a_package_that_would_replace_a_bundled_one_is_not_installed():
    install.LOWEST_VERSIONS["network"] = "2"
    with pytest.raises(ShapeSegError, match="Installing network, graphs failed"):
        install.ensure_installed(["network"])
    assert metadata.version("bundled") == "1"


@pytest.mark.usefixtures("offline_index")
def test_an_old_package_is_named_and_left_alone(user):
    install.LOWEST_VERSIONS["bundled"] = "2"
    with pytest.raises(ShapeSegError, match="bundled 2 or later; update the version 1"):
        install.ensure_installed(["bundled"])
    assert user.questions == []


def test_it_installs_all_that_the_engine_needs_and_slicer_lacks():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    needed = dict(requirement.split(">=") for requirement in project["dependencies"])
    bundled = {"numpy", "pillow", "pydicom", "scipy", "SimpleITK", "vtk"}
    assert {name: needed[name] for name in needed.keys() - bundled} == install.LOWEST_VERSIONS
    training = dict(f"{entry}>=0".split(">=")[:2] for entry in project["optional-dependencies"]["training"])
    assert install.TRAINING_VERSIONS.items() <= training.items()


@pytest.mark.usefixtures("offline_index")
def test_another_extensions_opencv_is_taken_as_it_is(user, monkeypatch):
    monkeypatch.setattr(install, "TRAINING_VERSIONS", {"bundled-headless": "0"})
    monkeypatch.setattr(install, "OPENCVS", ("bundled-headless", "bundled"))
    install.ensure_installed(["bundled-headless"])
    assert user.questions == []
