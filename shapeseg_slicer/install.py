"""Installing, on the first run and after asking, the few packages that Slicer lacks."""

import importlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from importlib import metadata
from itertools import islice
from pathlib import Path

import slicer
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from slicer.i18n import tr as _

from shapeseg.errors import ShapeSegError
from shapeseg_slicer.pip_process import progress_window, run_pip

LOWEST_VERSIONS = {"torch": "2.2", "safetensors": "0.4"}
TRAINING_VERSIONS = {
    "huggingface_hub": "0",
    "matplotlib": "3.10",
    "opencv-python-headless": "0",
    "scikit-image": "0.26",
    "tqdm": "0",
}
OPENCVS = ("opencv-python-headless", "opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless")
BUILT_FOR_THE_MACHINE = "torch"
# As in Slicer's PyTorch extension: it asks the NVIDIA driver, and picks PyTorch's build for it or for the CPU.
BUILD_CHOOSER = ("light-the-torch>=0.8", "pip>=24.1")
WHEELS_ONLY = "--only-binary=:all:"


def is_installed(name: str) -> bool:
    return _version(name) is not None


def _version(name: str) -> Version | None:
    """Judged from its metadata: importing torch would load it into Slicer."""
    return next(filter(None, map(_version_if_whole, _copies(name))), None)


def _copies(name: str) -> list[metadata.Distribution]:
    # These all write the same files, so installing one would replace another extension's.
    return [found for each in (OPENCVS if name in OPENCVS else [name]) for found in metadata.distributions(name=each)]


def _version_if_whole(found: metadata.Distribution) -> Version | None:
    """pip writes the list of files last, and takes the packages away first."""
    if found.read_text("PKG-INFO") is None:  # A build from source has that, and no such list.
        files = found.read_text("RECORD")
        packages = [Path(str(found.locate_file(path))) for path in re.findall(r"(?m)^\w+/__init__\.py", files or "")]
        if files is None or not found.read_text("METADATA") or not all(map(Path.exists, packages)):
            return None
    try:
        return Version(found.version or "")
    except InvalidVersion:
        return None


def ensure_installed(needed: Collection[str]) -> None:
    """If one of `needed` is missing, offer what either module misses with it, so that the user is asked once."""
    lowest = LOWEST_VERSIONS | TRAINING_VERSIONS
    versions = {name: _version(name) for name in [*LOWEST_VERSIONS, *needed]}
    for name in needed:
        if (found := versions[name]) and found < Version(lowest[name]):
            message = _("ShapeSeg needs {name} {lowest} or later; update the version {found} that is installed.")
            raise ShapeSegError(message.format(name=name, lowest=lowest[name], found=found))
    if all(versions[name] for name in needed):
        return
    missing = [name for name, found in versions.items() if not found]
    names, broken = ", ".join(missing), [name for name in missing if _copies(name)]
    if not slicer.util.confirmOkCancelDisplay(_question(missing, broken), "ShapeSeg"):
        raise ShapeSegError(_("ShapeSeg can't run until these packages are installed: {names}.").format(names=names))
    try:
        for name in broken:
            _remove_remains(name)
    except OSError as error:
        message = _("What is left of {names} can't be removed ({reason}); restart Slicer and try again.")
        raise ShapeSegError(message.format(names=", ".join(broken), reason=error.strerror)) from error
    try:
        _install({name: f"{name}>={lowest[name]}" for name in missing})
    except subprocess.CalledProcessError as error:
        message = _("Installing {names} failed; check the internet connection. Slicer's log has the details. {reason}")
        raise ShapeSegError(message.format(names=names, reason=error.output).strip()) from error
    finally:
        importlib.invalidate_caches()


def _question(missing: list[str], broken: list[str]) -> str:
    paragraphs = [_("ShapeSeg needs these Python packages: {names}.").format(names=", ".join(missing))]
    if broken:
        text = _("An earlier installation of {names} is incomplete, and will be repaired by replacing it.")
        paragraphs.append(text.format(names=", ".join(broken)))
    if BUILT_FOR_THE_MACHINE in missing:
        paragraphs.append(
            _(
                "PyTorch comes from pytorch.org, in the build that fits this computer: a few hundred megabytes, or"
                " about 3 GB with an NVIDIA graphics card. The others come from PyPI."
            )
        )
    ask = _("Download and install them now? No other package will be changed, and ShapeSeg works offline afterwards.")
    return "\n\n".join([*paragraphs, ask])


def _remove_remains(name: str) -> None:
    """pip can't uninstall without a list of files, and would leave an older version's libraries among the new."""
    stem = name.replace("-", "_")
    for site in {Path(str(found.locate_file(""))) for found in metadata.distributions(name=name)}:
        for folder in [*site.glob(stem), *site.glob(f"{stem}-*.dist-info")]:
            shutil.rmtree(folder)


def _install(requirements: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath) as folder, progress_window() as window:
        constraints, tools = Path(folder, "installed.txt"), Path(folder, "tools")
        constraints.write_text(_pins(but_for=requirements))
        options = ("install", WHEELS_ONLY, "--constraint", constraints)
        if torch := requirements.pop(BUILT_FOR_THE_MACHINE, None):
            # It patches a pip of its own choice, so both stay out of Slicer's packages.
            run_pip(window, "pip", "install", WHEELS_ONLY, "--target", tools, *BUILD_CHOOSER)
            error = run_pip(window, "light_the_torch", *options, "--progress-bar=raw", torch, packages=tools)
            importlib.invalidate_caches()
            # Its status is 0 whatever became of pip.
            if not is_installed(BUILT_FOR_THE_MACHINE):
                raise subprocess.CalledProcessError(1, "light_the_torch", error)
        if requirements:
            run_pip(window, "pip", *options, *requirements.values())


def _pins(*, but_for: Collection[str]) -> str:
    """Holding every installed package at its version makes pip find releases that fit, or fail, but replace none."""
    described = [found.metadata for found in metadata.distributions()]
    listed = {canonicalize_name(each["Name"]) for each in described if "Name" in each}
    # Asking by name gives the copy in use, and never what pip has left behind in a folder that starts with "~".
    names = sorted(listed - {*map(canonicalize_name, but_for)})
    in_use = {name: found.metadata for name in names for found in islice(metadata.distributions(name=name), 1)}
    return "".join(f"{name}=={each['Version']}\n" for name, each in in_use.items() if "Version" in each)
