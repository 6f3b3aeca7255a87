"""Follows a folder of rotating captures, from those already there to one still being written.

A file is known by its first bytes, so one that is renamed or compressed is not judged twice.
"""

import errno
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from loopwarden.base.errors import InputError
from loopwarden.capture.compression import Decompressed
from loopwarden.capture.merging import Chunk, Merger
from loopwarden.capture.reader import FileReader
from loopwarden.monitor.sources.folder import Folder

_FORGOTTEN_AFTER = 10_000  # Files beyond the number in the folder.
_KEPT_READERS = 16


class _Reader(FileReader):
    def open(self) -> Decompressed:
        """By the time that its turn comes, rotation may have given its name to another file."""
        with suppress(InputError):
            if FileReader(self.path).identity == self.identity:
                return super().open()
        raise OSError(errno.ESTALE, "it was replaced before it could be read")


class CaptureFollower:
    """Gives each packet in a folder of captures once."""

    is_live, drops = False, 0

    def __init__(self, path: Path, position: dict[str, Any]) -> None:
        self._folder = Folder(path, position.get("files", {}))
        self._given: dict[str, int] = position.get("packets", {})  # By identity.
        self._readers: dict[str, _Reader] = {}  # Of the latest files, which may yet grow.
        self._merger = Merger([])

    def __str__(self) -> str:
        return f"folder {self._folder.path}"

    @property
    def troubles(self) -> dict[str, str]:
        return self._folder.troubles()

    def poll(self) -> Iterator[Chunk]:
        readers = {}
        for name in self._folder.changed():
            try:
                readers[name] = self._reader(name)
            except (InputError, OSError) as error:
                self._folder.fail(name, error)
        self._merger = Merger(readers.values())
        try:
            yield from self._merger.chunks()
        except InputError as error:
            for reader in readers.values():
                reader.trouble = str(error)
            self._note_given()
            self._merger = Merger([])
        self._note_given()
        for name, reader in readers.items():
            if reader.trouble:
                is_cut = reader.trouble.startswith(f"{reader.path}: truncated")
                self._folder.fail(name, reader.trouble, may_grow=is_cut)
            else:
                self._folder.finish(name)
        self._readers = dict([*self._readers.items(), *readers.items()][-_KEPT_READERS:])
        for identity in list(self._given)[: -len(self._folder.done) - _FORGOTTEN_AFTER]:
            del self._given[identity]

    def _reader(self, name: str) -> _Reader:
        reader, earlier = _Reader(self._folder.path / name), self._readers.pop(name, None)
        is_same = earlier and (earlier.identity, earlier.is_compressed) == (
            reader.identity,
            reader.is_compressed,
        )
        if earlier and is_same and earlier.packets == self._given.get(reader.identity):
            reader = earlier
        reader.skipped = self._given.get(reader.identity, 0)
        return reader

    def _note_given(self) -> None:
        for reader, packets in self._merger.given():
            if packets > self._given.get(reader.identity, 0) and reader.identity:
                self._given[reader.identity] = packets

    def position(self) -> dict[str, Any]:
        self._note_given()
        return {"files": dict(self._folder.done), "packets": dict(self._given)}

    def close(self) -> None:
        """It holds no file open between polls."""
