"""Follows a folder of rotating captures, from those already there to one still being written.

A file is known by its first bytes, so one that is renamed or compressed is not judged twice.
"""

import copy
import errno
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from loopwarden.base.arrays import Array
from loopwarden.base.errors import InputError
from loopwarden.base.progress import Advance
from loopwarden.base.times import SECOND
from loopwarden.capture.compression import Decompressed
from loopwarden.capture.merging import Chunk, Merger
from loopwarden.capture.reader import FileReader
from loopwarden.core.plant import Plant
from loopwarden.monitor.sources.contract import Replay
from loopwarden.monitor.sources.folder import Folder
from loopwarden.monitor.sources.taps import Taps
from loopwarden.monitor.store.database import Store

_FORGOTTEN_AFTER = 10_000  # Files beyond the number in the folder.
_KEPT_READERS = 16
_LEAD_IN = 10 * SECOND  # Of a replay, in which connections and their requests are picked up.


class _Reader(FileReader):
    taps: Taps | None = None
    before: "_Reader | None" = None  # Itself as it was before its last chunk.

    def open(self) -> Decompressed:
        """By the time that its turn comes, rotation may have given its name to another file."""
        with suppress(InputError):
            if FileReader(self.path).identity == self.identity:
                return super().open()
        raise OSError(errno.ESTALE, "it was replaced before it could be read")

    def chunks(
        self, stream: Decompressed, chunk_bytes: int, advance: Advance
    ) -> Generator[tuple[Array, Array], None, None]:
        before = self._copy()
        with closing(super().chunks(stream, chunk_bytes, advance)) as chunks:
            for data, frames in chunks:
                self.before, before = before, self._copy()
                if self.taps:
                    self.taps.observe(self, data, frames)
                yield data, frames

    def _copy(self) -> "_Reader":
        twin = copy.copy(self)
        twin.before, twin._finder = None, copy.deepcopy(self._finder)
        return twin


class CaptureFollower:
    """Gives each packet in a folder of captures once."""

    is_live, drops = False, 0

    def __init__(
        self, path: Path, position: dict[str, Any], plant: Plant, waits_for_taps: bool = True
    ) -> None:
        self.notices: list[str] = []
        self._folder, self._window = Folder(path, position.get("files", {})), plant.window
        self._given: dict[str, int] = position.get("packets", {})  # By identity.
        self._taps = Taps(plant, position.get("taps", []), waits_for_taps)
        self._readers: dict[str, _Reader] = {}  # Of the latest files, which may yet grow.
        self._merger = Merger([])

    def __str__(self) -> str:
        return f"folder {self._folder.path}"

    @property
    def troubles(self) -> dict[str, str]:
        return self._folder.troubles() | ({"/": trouble} if (trouble := self._taps.trouble) else {})

    @property
    def out_of_view(self) -> Array:
        return self._taps.out_of_view

    def poll(self) -> Iterator[Chunk]:
        readers = {}
        for name in self._folder.changed():
            try:
                readers[name] = self._reader(name)
            except (InputError, OSError) as error:
                self._folder.fail(name, error)
        begun = [reader for reader in readers.values() if reader.identity]
        self._taps.admit(begun)
        self._merger = merger = Merger(begun)
        try:
            for chunk in merger.chunks(until=lambda: self._taps.until(merger.unfinished())):
                self._taps.look(merger.unfinished(), *chunk.frames["time"][[0, -1]].tolist())
                yield chunk
        except InputError as error:
            for reader in readers.values():
                reader.trouble = str(error)
        self._note_given()
        held = set(merger.unfinished())
        for name, reader in readers.items():
            if reader.trouble:
                is_cut = reader.trouble.startswith(f"{reader.path}: truncated")
                self._folder.fail(name, reader.trouble, may_grow=is_cut)
            elif reader not in held:
                self._folder.finish(name)
        self._readers = dict([*self._readers.items(), *readers.items()][-_KEPT_READERS:])
        for identity in list(self._given)[: -len(self._folder.done) - _FORGOTTEN_AFTER]:
            del self._given[identity]

    def _reader(self, name: str) -> _Reader:
        """One that goes on as near as it can to the last packet that was given."""
        reader, earlier = _Reader(self._folder.path / name), self._readers.pop(name, None)
        given, own = self._given.get(reader.identity, 0), (reader.identity, reader.is_compressed)
        for each in filter(None, (earlier and earlier.before, earlier)):
            if (each.identity, each.is_compressed) == own and each.packets <= given:
                reader = each
        reader.skipped, reader.taps, reader.trouble = given, self._taps, ""
        return reader

    def replay(self) -> Iterator[Replay]:
        self._folder.changed()
        wanted, paths = list(self._given)[-_KEPT_READERS:], {}
        for name in self._folder.names if wanted else ():
            with suppress(InputError, OSError):
                if (identity := FileReader(self._folder.path / name).identity) in wanted:
                    paths[identity] = self._folder.path / name
        times = [0, 0]
        for chunk in self._given_chunks(paths.values()):
            times = [*times, *chunk.frames["time"][-2:].tolist()][-2:]
        # The last packet may have been waiting for the next to bear out its time.
        unjudged_from = (min(times) or max(times)) // self._window * self._window
        for chunk in self._given_chunks(paths.values()):
            if len(frames := chunk.frames[chunk.frames["time"] >= unjudged_from - _LEAD_IN]):
                yield Replay(chunk._replace(frames=frames), unjudged_from)

    def _given_chunks(self, paths: Iterable[Path]) -> Iterator[Chunk]:
        with suppress(InputError, OSError):
            readers = list(map(_Reader, paths))
            for reader in readers:
                reader.last_wanted = self._given.get(reader.identity, 0)
            yield from Merger(readers).chunks()

    def revise(self, plant: Plant) -> None:
        self._window = plant.window
        self._taps.revise(plant)

    def _note_given(self) -> None:
        for reader, packets in self._merger.given():
            if packets > self._given.get(reader.identity, 0) and reader.identity:
                self._given[reader.identity] = packets

    def save(self, store: Store) -> None:
        self._note_given()
        position = {"files": self._folder.done, "packets": self._given, "taps": self._taps.record()}
        store.set_note("position", position)

    def saved(self) -> None:
        """All that it stores is written anew each time."""

    def close(self) -> None:
        """It holds no file open between polls."""
