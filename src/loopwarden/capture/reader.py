"""One capture file, read in chunks from wherever the last reading stopped.

A chunk ends with the last whole record that was read. The rest is read again with the next, so a
file that is still being written can be followed.
"""

import copy
import hashlib
from collections.abc import Generator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.errors import InputError
from loopwarden.base.progress import Advance
from loopwarden.base.text import counted
from loopwarden.base.times import SECOND
from loopwarden.capture.compression import Decompressed, DecompressedAhead
from loopwarden.capture.containers import MAGIC_NUMBERS, FrameFinder, section_comments
from loopwarden.capture.mark import Mark

_PEEK_BYTES, _SAMPLE_BYTES = 1 << 12, 1 << 20
_MAGIC_BYTES = 4
_STRAY = 3600 * SECOND


def is_capture(path: Path) -> bool:
    try:
        return _head(path, _MAGIC_BYTES)[0] in MAGIC_NUMBERS
    except OSError:
        return False


def _head(path: Path, size: int) -> tuple[bytes, str, bool]:
    head = np.empty(size, np.uint8)
    with closing(Decompressed(path)) as stream:
        filled, trouble = stream.fill(head)
    return head[:filled].tobytes(), trouble, stream.is_compressed


class FileReader:
    """Holds no open file, so that it can be stored, and can wait for a file to grow."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped = 0  # The packets at its start that are not wanted.
        self.last_wanted = 1 << 62  # The number of the last one that is.
        head, trouble, self.is_compressed = _head(path, _PEEK_BYTES)
        if head[:_MAGIC_BYTES] not in MAGIC_NUMBERS:
            cause = trouble or ("not a pcap or pcapng capture" if head else "the file is empty")
            raise InputError(f"{path}: {cause}")
        self.mark = next(filter(None, map(Mark.parse, section_comments(head))), None)
        self.start = 0
        self.identity = ""  # Outlasts growing, renaming and compressing. Empty without a packet.
        self._rewind()
        with closing(self.chunks(Decompressed(path), _PEEK_BYTES, lambda size: None)) as chunks:
            for data, frames in chunks:
                times = np.sort(frames["time"][:3])  # Any one of them may be a stray.
                self.start = int(times[times >= times[(len(times) - 1) // 2] - _STRAY][0])
                first = data[: frames[0]["start"] + frames[0]["captured"]]
                self.identity = hashlib.sha256(first.data).hexdigest()[:32]
                break
        if self.trouble:
            raise InputError(self.trouble)
        self._rewind()

    def _rewind(self) -> None:
        self.packets = 0
        self.trouble = ""  # Why the last reading gave only the beginning of the file.
        self._offset = 0
        self._finder: FrameFinder | None = None

    def sample(self) -> list[tuple[Array, Array]]:
        """The first chunk of the file, if it can be read, without moving on in it."""
        twin = copy.copy(self)
        twin._rewind()
        with (
            suppress(OSError),
            closing(
                FileReader.chunks(twin, Decompressed(self.path), _SAMPLE_BYTES, lambda size: None)
            ) as chunks,
        ):
            return list(islice(chunks, 1))
        return []

    def open(self) -> Decompressed:
        return (DecompressedAhead if self.is_compressed else Decompressed)(self.path, self._offset)

    def chunks(
        self, stream: Decompressed, chunk_bytes: int, advance: Advance
    ) -> Generator[tuple[Array, Array], None, None]:
        """Data, which lasts until the next is asked for, and the frames in it."""
        finder = self._finder = self._finder or FrameFinder()
        buffer, rest, reported, trouble = np.empty(chunk_bytes, np.uint8), 0, 0, ""
        with closing(stream):
            while not (trouble or finder.damaged) and self.packets < self.last_wanted:
                if rest == len(buffer):  # One record is larger than the buffer.
                    buffer = np.concatenate([buffer, buffer])
                size, trouble = stream.fill(buffer[rest:])
                if not size:
                    break
                data = buffer[: rest + size]
                frames, taken = finder.find(data)
                unwanted = max(self.skipped - self.packets, 0)
                wanted = max(self.last_wanted - self.packets, 0)
                self.packets += len(frames)
                frames = frames[unwanted:wanted]
                self._offset += taken
                advance((position := stream.tell()) - reported)
                reported = position
                if len(frames):
                    yield data, frames
                rest = len(data) - taken
                buffer[:rest] = data[taken:]
        if finder.damaged:
            trouble = "damaged, and the rest of the file was not read,"
        after = counted(self.packets, "packet")
        self.trouble = f"{self.path}: {trouble or 'truncated'} after {after}" * bool(
            trouble or rest
        )
        finder.shrink()
