"""Installing, on the first run and after asking, the few packages that Slicer lacks."""

import importlib
import subprocess
import tempfile
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

import slicer
from packaging.utils import canonicalize_name
from packaging.version import Version
from slicer.i18n import tr as _

from shapeseg.errors import ShapeSegError

LOWEST_VERSIONS = {"torch": "2.2", "safetensors": "0.4", "torch-geometric": "2.5"}
TRAINING_VERSIONS = {
    "huggingface_hub": "0",
    "matplotlib": "3.10",
    "opencv-python-headless": "0",
    "scikit-image": "0.26",
    "tqdm": "0",
}
OPENCVS = ("opencv-python-headless", "opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless")


def is_installed(name: str) -> bool:
    return _version(name) is not None


def _version(name: str) -> Version | None:
    """Judged from its metadata: importing torch would load it into Slicer."""
    # These all write the same files, so installing one would replace another extension's.
    names = OPENCVS if name in OPENCVS else [name]
    return next((Version(found.version) for each in names for found in metadata.distributions(name=each)), None)


def ensure_installed(needed: Collection[str]) -> None:
    """If one of `needed` is missing, offer what either module misses with it, so that the user is asked once."""
    lowest = LOWEST_VERSIONS | TRAINING_VERSIONS
    for name in needed:
        if (found := _version(name)) and found < Version(lowest[name]):
            message = _("ShapeSeg needs {name} {lowest} or later; update the version {found} that is installed.")
            raise ShapeSegError(message.format(name=name, lowest=lowest[name], found=found))
    if all(map(is_installed, needed)):
        return
    missing = [name for name in dict.fromkeys([*LOWEST_VERSIONS, *needed]) if not is_installed(name)]
    names = ", ".join(missing)
    question = _(
        "ShapeSeg needs these Python packages: {names}.\n\nDownload and install them from PyPI now? Nothing that is"
        " already installed will be changed, and ShapeSeg works offline afterwards."
    ).format(names=names)
    if "torch" in missing:
        question += " " + _("PyTorch takes a few hundred megabytes, or about 3 GB on Linux.")
    if not slicer.util.confirmOkCancelDisplay(question, "ShapeSeg"):
        raise ShapeSegError(_("ShapeSeg can't run until these packages are installed: {names}.").format(names=names))
    try:
        _install([f"{name}>={lowest[name]}" for name in missing])
    except subprocess.CalledProcessError as error:
        message = _("Installing {names} failed; check the internet connection, and see the Python console for why.")
        raise ShapeSegError(message.format(names=names)) from error


def _install(requirements: list[str]) -> None:
    # Holding every installed package at its version makes pip find releases that fit, or fail, but never replace one.
    # Of two copies of a package, the first on the path is the one in use.
    installed = {
        canonicalize_name(found.name): found.version for found in [*metadata.distributions()][::-1] if found.name
    }
    with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath) as folder:
        constraints = Path(folder, "installed.txt")
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in installed.items()))
        slicer.util.pip_install([*requirements, "--only-binary=:all:", "--constraint", str(constraints)])
    importlib.invalidate_caches()
