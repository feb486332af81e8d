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


def is_installed(name: str) -> bool:
    """Judged from its metadata: importing torch would load it into Slicer."""
    return any(True for _found in metadata.distributions(name=name))


def ensure_installed(needed: Collection[str]) -> None:
    """If one of `needed` is missing, offer to install all that either module misses, so that the user is asked once."""
    for name in filter(is_installed, needed):
        if Version(metadata.version(name)) < Version(LOWEST_VERSIONS[name]):
            raise ShapeSegError(
                _("ShapeSeg needs {name} {lowest} or later; update the version {found} that is installed.").format(
                    name=name, lowest=LOWEST_VERSIONS[name], found=metadata.version(name)
                )
            )
    if all(map(is_installed, needed)):
        return
    missing = [name for name in LOWEST_VERSIONS if not is_installed(name)]
    names = ", ".join(missing)
    question = _(
        "ShapeSeg needs these Python packages: {names}.\n\nDownload and install them from PyPI now? PyTorch takes a few"
        " hundred megabytes, or about 3 GB on Linux. Nothing that is already installed will be changed, and ShapeSeg"
        " works offline afterwards."
    )
    if not slicer.util.confirmOkCancelDisplay(question.format(names=names), "ShapeSeg"):
        raise ShapeSegError(_("ShapeSeg can't run until these packages are installed: {names}.").format(names=names))
    try:
        _install([f"{name}>={LOWEST_VERSIONS[name]}" for name in missing])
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
