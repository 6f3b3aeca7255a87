"""Capture files and folders of them, read in time order as one stream of chunks."""

import copy
from collections.abc import Iterator
from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.base.files import Inputs, list_files
from loopwarden.base.progress import Advance
from loopwarden.base.text import counted
from loopwarden.capture.merging import CHUNK_BYTES, Chunk, Merger
from loopwarden.capture.reader import FileReader
from loopwarden.core.hosts import Hosts


class Captures:
    """The captures among some files and folders. They can be read any number of times.

    `unreadable` names the files that gave nothing, and `cut_short` those that gave only their
    beginning, each with the cause. `marks` has the mark of each file that bears one.
    """

    def __init__(
        self, inputs: Inputs, hosts: Hosts | None = None, chunk_bytes: int = CHUNK_BYTES
    ) -> None:
        self.hosts = hosts or Hosts()
        self.unreadable: dict[Path, str] = {}
        self.cut_short: dict[Path, str] = {}
        self.copies = 0  # Packets that were left out because another file has them too.
        self._chunk_bytes = chunk_bytes
        self._unread: list[FileReader] = []
        for path in list_files(inputs):
            try:
                self._unread.append(FileReader(path))
            except InputError as error:
                self.unreadable[path] = str(error)
            except OSError as error:
                self.unreadable[path] = f"{path}: {error.strerror}"
        if not self._unread:
            first, *others = self.unreadable.values()
            more = f" ({counted(len(others), 'other file')} cannot be read either)"
            raise InputError(first + more if others else first)
        self.starts = {reader.path: reader.start for reader in self._unread}
        self.marks = {reader.path: reader.mark for reader in self._unread if reader.mark}
        self.files = sorted(self.starts, key=self.starts.__getitem__)
        self.size = sum(path.stat().st_size for path in self.files)

    def __str__(self) -> str:
        first, *others = self.files
        return f"{first} and {counted(len(others), 'other file')}" if others else str(first)

    def merger(self) -> Merger:
        """The state of a pass from the start."""
        return Merger(map(copy.copy, self._unread), self._chunk_bytes)

    def chunks(self, merger: Merger, advance: Advance) -> Iterator[Chunk]:
        """The rest of a pass. `advance` is told of the bytes of files that have been read."""
        yield from merger.chunks(advance)
        self.cut_short |= {each.path: each.trouble for each in merger.readers if each.trouble}
        self.copies = merger.copies
