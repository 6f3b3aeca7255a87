"""The bytes of a capture file, whether it is compressed or not."""

import bz2
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path
from queue import Queue
from threading import Thread

import lz4.frame
import numpy as np

from loopwarden.base.arrays import Array

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[bytes, Callable[[BufferedIOBase], BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZ": bz2.BZ2File,
    b"\xfd7": lzma.LZMAFile,  # type: ignore[dict-item]
    b"\x28\xb5": zstd.ZstdFile,
    b"\x50\x2a": zstd.ZstdFile,  # A skippable frame, with which pzstd starts.
    b"\x04\x22": lz4.frame.LZ4FrameFile,
}
_BLOCK_BYTES, _BLOCKS_AHEAD = 1 << 20, 32


class Decompressed:
    """Reads from `offset`, which counts unpacked bytes."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self._file = path.open("rb")
        unpack = _DECOMPRESSORS.get(self._file.peek()[:2])
        self.is_compressed = unpack is not None
        self._stream, self._offset = unpack(self._file) if unpack else self._file, offset

    def fill(self, buffer: Array) -> tuple[int, str]:
        """The number of bytes read and, if reading failed after them, why."""
        size = 0
        try:
            if self._offset:
                self._stream.seek(self._offset)
                self._offset = 0
            while size < len(buffer) and (more := self._stream.readinto1(buffer[size:].data)):
                size += more
        except EOFError:
            return size, "truncated"
        except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, RuntimeError) as error:
            return size, getattr(error, "strerror", None) or "damaged compressed data"
        return size, ""

    def tell(self) -> int:
        """How much of the file itself has been read."""
        return self._file.tell()

    def close(self) -> None:
        self._file.close()


class DecompressedAhead(Decompressed):
    """Unpacks on a core of its own, which costs several times as much as decoding does."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        super().__init__(path, offset)
        self._blocks = Queue[tuple[Array, str | None]](_BLOCKS_AHEAD)
        self._block: Array = np.empty(0, np.uint8)
        self._end: str | None = None  # The trouble after the last block, once that is in hand.
        self._is_wanted = True
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def _work(self) -> None:
        while self._is_wanted:
            block = np.empty(_BLOCK_BYTES, np.uint8)
            size, trouble = super().fill(block)
            self._is_wanted &= size == len(block)
            self._blocks.put((block[:size], None if size == len(block) else trouble))

    def fill(self, buffer: Array) -> tuple[int, str]:
        size = 0
        while size < len(buffer):
            if not len(self._block):
                if self._end is not None:
                    return size, self._end
                self._block, self._end = self._blocks.get()
            part = self._block[: len(buffer) - size]
            buffer[size : size + len(part)] = part
            size, self._block = size + len(part), self._block[len(part) :]
        return size, ""

    def close(self) -> None:
        self._is_wanted = False
        while not self._blocks.empty():
            self._blocks.get()
        self._thread.join()
        super().close()
