"""The voxels that follow a header. ITK reads on past a cut, a bad checksum or a wrong size; here each is refused."""

import zlib
from collections.abc import Sequence
from io import BufferedReader, RawIOBase
from typing import Any, BinaryIO

import numpy as np

from shapeseg.errors import ShapeSegError
from shapeseg.io.limits import check_memory

_CHUNK_BYTES = 1 << 18
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class _Inflater(RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._zlib = file, zlib.decompressobj(_GZIP_OR_ZLIB)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = self._zlib.unused_data if self._zlib.eof else self._zlib.unconsumed_tail
            packed = packed or self._file.read(_CHUNK_BYTES)
            if self._zlib.eof:
                if not packed.strip(b"\0\r\n"):
                    return 0
                self._zlib = zlib.decompressobj(_GZIP_OR_ZLIB)  # Parallel compressors write several members.
            if plain := self._zlib.decompress(packed, len(buffer)):
                buffer[: len(plain)] = plain
                return len(plain)
            if not packed:
                raise EOFError


def inflated(file: BinaryIO) -> BufferedReader:
    """The rest of a file, decompressed. Damage raises zlib.error or EOFError."""
    return BufferedReader(_Inflater(file))


def read_voxels(
    stream: BufferedReader, shape: Sequence[int], stored: np.dtype, subject: str, rescale: tuple[float, float] = (1, 0)
) -> np.ndarray:
    """Slice by slice, so that no second copy of the scan is ever held."""
    scaled = rescale != (1, 0)
    held = np.dtype(np.float32) if scaled or stored.itemsize > 2 else stored.newbyteorder("=")
    check_memory(shape, held, subject)
    voxels, buffer = np.empty(shape, held), np.empty(shape[1:], stored)
    with np.errstate(all="ignore"):
        for plane in voxels:
            if stream.readinto(buffer.view(np.uint8).data) < buffer.nbytes:
                raise EOFError
            plane[:] = buffer * rescale[0] + rescale[1] if scaled else buffer
    # Reading to the end also makes zlib compare its checksum.
    if len(stream.read(3)) > len(b"\r\n"):
        raise ShapeSegError(f"{subject} is damaged: it holds more voxels than its header describes.")
    return voxels
