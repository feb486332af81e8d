"""File names that aren't ASCII. Python opens any; ITK, which is handed every name as UTF-8, needs help.

On Windows most of its readers take those bytes for the ANSI code page. On Linux a name that is not UTF-8 aborts the
process. Only `shapeseg.io.itk` gives ITK a name, and it gets each from here.
"""

import ctypes
import errno
import locale
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_DETACHED_HEADERS = (".nhdr", ".mhd")
_TIFF_STARTS = (b"II", b"MM")
_PER_THREAD_LOCALE = 1
_LONGEST_PATH = 32_768


def decoded(content: bytes) -> str:
    """Text that may name files: UTF-8, or else what this computer's older programs write."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode(locale.getencoding(), errors="surrogateescape")


@contextmanager
def name_for_itk(path: Path) -> Iterator[str]:
    """A name by which ITK reads or writes this file, and finds those beside it, in this thread until the block ends."""
    with ExitStack() as held:
        yield _name(path.absolute(), held)


if sys.platform == "win32":

    def _name(path: Path, held: ExitStack) -> str:
        # The C runtime reads names as UTF-8 under such a locale. Afterwards the thread has the process's again.
        runtime = ctypes.CDLL("ucrtbase")
        held.callback(runtime._configthreadlocale, runtime._configthreadlocale(_PER_THREAD_LOCALE))
        locale.setlocale(locale.LC_CTYPE, ".UTF8")
        if _same_in_ansi(str(path)) or not _is_tiff(path):
            return str(path)
        # libtiff goes past the C runtime. Short names are ASCII, but usually only the system's drive has them.
        copy = shutil.copyfile(path, Path(held.enter_context(TemporaryDirectory()), "copy.tif"))
        short = ctypes.create_unicode_buffer(str(copy), _LONGEST_PATH)
        ctypes.windll.kernel32.GetShortPathNameW(str(copy), short, len(short))
        if not _same_in_ansi(short.value):
            raise OSError(errno.EILSEQ, "on this computer a TIFF's path must have no accents or other scripts")
        return short.value

    def _same_in_ansi(name: str) -> bool:
        return name.encode(errors="replace").decode("mbcs", errors="replace") == name

    def _is_tiff(path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(2) in _TIFF_STARTS

else:

    def _name(path: Path, held: ExitStack) -> str:
        if not _is_utf8(path.name):
            links = Path(held.enter_context(TemporaryDirectory()))
            for neighbour in path.parent.iterdir() if path.suffix.lower() in _DETACHED_HEADERS else ():
                (links / neighbour.name).symlink_to(neighbour)
            (link := links / path.name.encode("ascii", errors="replace").decode()).symlink_to(path)
            path = link
        if not _is_utf8(str(path)):
            folder = os.open(path.parent, os.O_RDONLY)
            held.callback(os.close, folder)
            path = Path(f"/proc/self/fd/{folder}", path.name)
        return str(path)

    def _is_utf8(name: str) -> bool:
        return os.fsencode(name) == name.encode(errors="replace")
