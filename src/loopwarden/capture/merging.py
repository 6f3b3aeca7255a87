"""Many capture files as one stream of chunks.

Files that follow each other are passed on as they are read. Where files overlap in time, their
frames are put in order, and a frame that another file also holds is dropped.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.errors import InputError
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix
from loopwarden.base.progress import Advance
from loopwarden.capture.compression import Decompressed
from loopwarden.capture.containers import FRAME
from loopwarden.capture.mark import Mark
from loopwarden.capture.reader import FileReader

CHUNK_BYTES = 1 << 22  # Large enough that Python's share of the time is small.
MAX_OVERLAPPING = 256  # Files at one moment. Each is held open.
_DECOMPRESSED_AHEAD = min(os.cpu_count() or 1, 8)
_MICROSECOND = 1000  # A copy in another format may have lost the finer digits of its times.
_COPY = np.dtype([("digest", "i8"), ("file", "i8")])


class Chunk(NamedTuple):
    """A few megabytes of capture, and the frames that lie in them. The decoder takes these."""

    data: Array
    frames: Array
    first_frame: int = 1
    marks: tuple[Mark, ...] = ()


@dataclass
class _Head:
    """A file that is being read, and the frames of it that wait."""

    reader: FileReader
    number: int
    data: Array = field(default_factory=lambda: np.empty(0, np.uint8))
    frames: Array = field(default_factory=lambda: np.empty(0, FRAME))
    keys: Array = field(default_factory=lambda: np.empty(0, np.int64))  # Times that never fall.

    def take(self, limit: int) -> "_Head":
        count = np.searchsorted(self.keys, limit, side="right")
        taken = _Head(self.reader, self.number, self.data, self.frames[:count], self.keys[:count])
        self.frames, self.keys = self.frames[count:], self.keys[count:]
        return taken


class Merger:
    """It can be stored between two chunks, and goes on from there."""

    def __init__(self, readers: Iterable[FileReader], chunk_bytes: int = CHUNK_BYTES) -> None:
        self.copies = 0  # Frames that were dropped.
        self.readers = sorted(readers, key=lambda reader: reader.start)
        self._waiting = self.readers[::-1]
        self._heads: list[_Head] = []
        self._chunk_bytes = chunk_bytes
        self._latest = np.empty(0, _COPY)  # The frames at the last time that was merged.

    def chunks(
        self, advance: Advance = lambda size: None, until: Callable[[], int] = lambda: 1 << 62
    ) -> Iterator[Chunk]:
        """It stops early where `until`, which is asked before each chunk, gives an earlier time."""
        with closing(_OpenFiles(advance)) as files:
            while self._heads or self._waiting:
                self._heads = [head for head in self._heads if self._refill(head, files)]
                limits = [int(head.keys[-1]) for head in self._heads]
                limits += [reader.start - 1 for reader in self._waiting[-1:]]
                limit = until()
                parts = [head.take(min([*limits, limit])) for head in self._heads]
                if parts := [part for part in parts if len(part.frames)]:
                    if len((chunk := self._joined(parts)).frames):
                        yield chunk
                elif not self._waiting or self._waiting[-1].start > limit:
                    return
                else:
                    self._begin(self._waiting.pop())
                    files.prepare(self._waiting[: -1 - _DECOMPRESSED_AHEAD : -1])

    def unfinished(self) -> list[FileReader]:
        return [*(head.reader for head in self._heads), *self._waiting]

    def given(self) -> Iterator[tuple[FileReader, int]]:
        """How many of each file's packets have been passed on."""
        held = {head.reader: len(head.frames) for head in self._heads}
        return ((each, each.packets - held.get(each, 0)) for each in self.readers)

    def _begin(self, reader: FileReader) -> None:
        if len(self._heads) == MAX_OVERLAPPING:
            raise InputError(
                f"{reader.path}: more than the limit of {MAX_OVERLAPPING} files cover the same "
                "time; join them with mergecap"
            )
        self._heads.append(_Head(reader, len(self._waiting)))

    def _refill(self, head: _Head, files: "_OpenFiles") -> bool:
        if not len(head.frames):
            size = self._chunk_bytes // max(len(self._heads) // 2, 1) + 1
            if (chunk := files.read(head.reader, size)) is None:
                return False
            head.data, head.frames = chunk
            head.keys = np.minimum.accumulate(head.frames["time"][::-1])[::-1].copy()
        return True

    def _joined(self, parts: list[_Head]) -> Chunk:
        first = next(head for head in self._heads if head.reader is parts[0].reader)
        first_frame = first.reader.packets - len(first.frames) - len(parts[0].frames) + 1
        marks = tuple(part.reader.mark for part in parts if part.reader.mark)
        if len(parts) == 1 and not len(self._latest):
            return Chunk(parts[0].data, parts[0].frames, first_frame, marks)
        pieces, shifted, size = [], [], 0
        for part in parts:
            own = part.frames.copy()
            pieces.append(part.data[own[0]["start"] : own[-1]["start"] + own[-1]["captured"]])
            own["start"] += size - own[0]["start"]
            shifted.append(own)
            size += len(pieces[-1])
        order = np.argsort(np.concatenate([part.keys for part in parts]), kind="stable")
        data, frames = np.concatenate(pieces), np.concatenate(shifted)[order]
        files = np.repeat([part.number for part in parts], [len(part.keys) for part in parts])
        kept = frames[self._originals(data, frames, files[order])]
        self.copies += len(frames) - len(kept)
        if len(self._heads) == 1:
            self._latest = self._latest[:0]
        return Chunk(data, kept, first_frame, marks)

    def _originals(self, data: Array, frames: Array, files: Array) -> Array:
        """Which frames no other file has given. A file's own duplicates are part of its traffic."""
        own = np.empty(len(frames), _COPY)
        own["file"] = files
        _digest(data, frames, own)
        known = np.concatenate([self._latest, own])
        _, firsts, groups = np.unique(known["digest"], return_index=True, return_inverse=True)
        is_original: Array = (known["file"][firsts][groups] == known["file"])[len(self._latest) :]
        self._latest = own[is_original & (frames["time"] == frames["time"][-1])]
        return is_original


class _OpenFiles:
    def __init__(self, advance: Advance) -> None:
        self._advance = advance
        self._prepared: dict[FileReader, Decompressed] = {}
        self._chunks: dict[FileReader, Generator[tuple[Array, Array], None, None]] = {}

    def prepare(self, readers: list[FileReader]) -> None:
        for reader in readers:
            if reader.is_compressed and reader not in self._prepared:
                with suppress(OSError):  # It is reported when its turn comes.
                    self._prepared[reader] = reader.open()

    def read(self, reader: FileReader, chunk_bytes: int) -> tuple[Array, Array] | None:
        if reader not in self._chunks:
            try:
                stream = self._prepared.pop(reader, None) or reader.open()
            except OSError as error:
                reader.trouble = f"{reader.path}: {error.strerror}"
                return None
            self._chunks[reader] = reader.chunks(stream, chunk_bytes, self._advance)
        chunk = next(self._chunks[reader], None)
        if chunk is None:
            del self._chunks[reader]
        return chunk

    def close(self) -> None:
        for stream in self._prepared.values():
            stream.close()
        for chunks in self._chunks.values():
            chunks.close()


@stream_kernel
def _digest(data: Array, frames: Array, copies: Array) -> None:
    for row in range(len(frames)):
        frame = frames[row]
        digest = mix(NONE, frame["time"] // _MICROSECOND)
        for position in range(frame["start"], frame["start"] + frame["captured"]):
            digest = mix(digest, data[position])
        copies[row]["digest"] = digest
