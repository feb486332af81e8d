"""Makes the archives for Slicer's "Install from file", from the files that CMake lists. It needs no Slicer."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

NAME = "ShapeSeg"
ROOT = Path(__file__).resolve().parents[1]
# On macOS, an archive fits one revision of Slicer only.
RELEASES = ("5.12:34627", "5.10:34045")
WEIGHTS = ("shapeseg/weights/aorta.safetensors", "shapeseg/weights/chest.safetensors")


def ask_cmake(root: Path = ROOT) -> tuple[dict[str, Path], dict[str, str]]:
    """Each file's source by its place under qt-scripted-modules, and the extension's description."""
    cmake = shutil.which("cmake", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if cmake is None:
        sys.exit("CMake is needed: pip install cmake")
    listing = subprocess.check_output([cmake, "-P", root / "Resources/list_files.cmake"], encoding="utf-8")
    files: dict[str, Path] = {}
    fields = {}
    for kind, key, value in (line.removeprefix("-- ").split("\t") for line in listing.splitlines()):
        if kind == "field":
            fields[key.lower()] = value
        elif files.setdefault(key, Path(value)) != Path(value):
            sys.exit(f"Two modules install '{key}', and Slicer would keep only one.")
    return files, fields


def build(folder: Path, releases: tuple[str, ...] = RELEASES, root: Path = ROOT) -> list[Path]:
    """For each "version:revision", one archive for Windows and Linux and then one for macOS."""
    files, fields = ask_cmake(root)
    if missing := [name for name in WEIGHTS if name not in files]:
        sys.exit(f"The extension would not work without {' and '.join(missing)}.")
    entry = json.loads((root / f"Resources/{NAME}.json").read_bytes())
    fields |= {"scm": "git", "scmurl": entry["scm_url"], "scmrevision": entry["scm_revision"]}
    fields |= {"category": entry["category"], "status": "", "enabled": "1"}
    description = "".join(f"{key} {value}\n" for key, value in fields.items())

    folder.mkdir(parents=True, exist_ok=True)
    archives = []
    for version, revision in (release.split(":") for release in releases):
        layouts = {"windows-linux": "", f"macos-{revision}": f"Slicer.app/Contents/Extensions-{revision}/{NAME}/"}
        for system, inside in layouts.items():
            archives.append(folder / f"{NAME}-Slicer-{version}-{system}.zip")
            with ZipFile(archives[-1], "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
                # Slicer takes the name of the one top folder from the first entry.
                archive.mkdir(NAME)
                share, lib = (f"{NAME}/{inside}{tree}/Slicer-{version}" for tree in ("share", "lib"))
                archive.writestr(f"{share}/{NAME}.s4ext", description)
                archive.write(root / "LICENSE", f"{share}/{NAME}-LICENSE.txt")
                for name, source in files.items():
                    archive.write(source, f"{lib}/qt-scripted-modules/{name}")
    return archives


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "releases", nargs="*", default=RELEASES, metavar="VERSION:REVISION", help="default: %(default)s"
    )
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", metavar="DIR")
    arguments = parser.parse_args()
    print(*build(arguments.output, tuple(arguments.releases)), sep="\n")
