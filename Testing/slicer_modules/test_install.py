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
from shapeseg_slicer.pip_process import progress_window, run_pip

# Stands in for light-the-torch, which would turn to pytorch.org: it takes the lowest "network" that is allowed.
# Like the real one, it drops pip's status.
CHOOSER = """
import sys
from pip._internal.cli.main import main
main([word.replace("network>=", "network==") for word in sys.argv[1:] if word != "--progress-bar=raw"])
"""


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
        ("network", "1.5", ["bundled"]),
        ("graphs", "1", ()),
        ("chooser", "1", ()),
    ]
    for name, version, requires in wheels:
        with zipfile.ZipFile(tmp_path / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            write_package(wheel.writestr, name, version, requires)
            wheel.writestr(*("light_the_torch.py", CHOOSER) if name == "chooser" else (f"{name}/__init__.py", ""))
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path, "PYTHONPATH": site}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))

    def into_the_prefix(window, program, *arguments, **options):
        prefix = () if "--target" in arguments else ("--prefix", tmp_path)
        return run_pip(window, program, *arguments, *prefix, **options)

    monkeypatch.setattr(install, "run_pip", into_the_prefix)
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
    monkeypatch.setattr(install, "LOWEST_VERSIONS", {"network": "1", "graphs": "1", "bundled": "1"})
    monkeypatch.setattr(install, "BUILD_CHOOSER", ("chooser",))
    return site


@pytest.mark.usefixtures("offline_index")
def test_the_first_run_asks_once_for_both_modules_and_replaces_nothing(user):
    install.ensure_installed(["network", "bundled"])
    install.ensure_installed(["network", "graphs"])
    assert [metadata.version(name) for name in ("network", "graphs", "bundled")] == ["1.5", "1", "1"]
    assert len(user.questions) == 1
    assert "packages: network, graphs." in user.questions[0]


@pytest.mark.usefixtures("offline_index")
def test_nothing_is_installed_without_consent(user):
    user.agrees = False
    with pytest.raises(ShapeSegError, match="until these packages are installed: network, graphs"):
        install.ensure_installed(["network"])
    assert not install.is_installed("network")


@pytest.mark.usefixtures("offline_index", "user")
@pytest.mark.parametrize("chosen_by_the_tool", ["network", None])
def test_a_package_that_would_replace_a_bundled_one_is_not_installed(chosen_by_the_tool, monkeypatch):
    monkeypatch.setattr(install, "BUILT_FOR_THE_MACHINE", chosen_by_the_tool)
    install.LOWEST_VERSIONS["network"] = "2"
    with pytest.raises(ShapeSegError, match=r"Installing network, graphs failed.*ERROR"):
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


@pytest.mark.usefixtures("offline_index", "user")
def test_the_build_for_this_machine_is_picked_by_a_tool_that_is_not_left_behind(monkeypatch):
    monkeypatch.setattr(install, "BUILT_FOR_THE_MACHINE", "network")
    install.ensure_installed(["network"])
    assert [metadata.version(name) for name in ("network", "graphs")] == ["1", "1"]
    assert not install.is_installed("chooser")


def test_a_window_shows_the_download(tmp_path):
    (tmp_path / "downloads.py").write_text(r"print('Downloading torch (3 GB)', 'Progress 1 of 4', sep='\n')")
    with progress_window() as window:
        run_pip(window, "downloads", packages=tmp_path)
        assert (window.visible, window.value, window.labelText) == (True, 25, "<p>Downloading torch (3 GB)</p>")
    assert not window.visible


def test_a_half_installed_package_is_repaired_after_asking(offline_index, user):
    for folder in ("network-0.9.dist-info", "~etwork-0.8.dist-info", "network"):
        (offline_index / folder).mkdir()
    (offline_index / "~etwork-0.8.dist-info" / "METADATA").write_text("Name: network\nVersion: 0.8\n")
    (offline_index / "network" / "old.dll").touch()
    assert not install.is_installed("network")
    install.ensure_installed(["network"])
    assert "installation of network is incomplete" in user.questions[0]
    assert sorted(path.name for path in offline_index.glob("network*")) == ["network", "network-1.5.dist-info"]
    assert not (offline_index / "network" / "old.dll").exists()

    for part in ("network/__init__.py", "network-1.5.dist-info/RECORD", "network-1.5.dist-info/METADATA"):
        assert install.is_installed("network")
        (offline_index / part).rename(offline_index / "aside")
        assert not install.is_installed("network")
        (offline_index / "aside").rename(offline_index / part)


@pytest.mark.parametrize("order", [list, reversed])
def test_what_pip_left_of_an_older_version_is_not_pinned(offline_index, order, monkeypatch):
    for folder, name in (("~undled-0.5.dist-info", "bundled"), ("~one-1.dist-info", "gone")):
        (offline_index / folder).mkdir()
        (offline_index / folder / "METADATA").write_text(f"Name: {name}\nVersion: 0.5\n")
    listed = metadata.distributions
    monkeypatch.setattr(metadata, "distributions", lambda **query: order([*listed(**query)]))
    pins = install._pins(but_for=()).splitlines()
    assert [pin for pin in pins if pin.startswith(("bundled=", "gone="))] == ["bundled==1"]


def test_a_build_from_source_is_not_taken_for_a_broken_one(offline_index):
    (offline_index / "network.egg-info").mkdir()
    (offline_index / "network.egg-info" / "PKG-INFO").write_text("Name: network\nVersion: 3\n")
    assert install.is_installed("network")
