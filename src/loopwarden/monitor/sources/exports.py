"""Follows a folder of historian exports. They may overlap, and may still be written."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from loopwarden.base.errors import InputError
from loopwarden.base.times import SECOND
from loopwarden.core.plant import Plant
from loopwarden.core.rows import Rows
from loopwarden.historian.exports import Exports, as_rows
from loopwarden.monitor.sources.folder import Folder
from loopwarden.monitor.sources.growth import Addition, Bookmark, addition
from loopwarden.monitor.sources.seen import Seen
from loopwarden.monitor.store.database import Store
from loopwarden.monitor.store.witnesses import Witnesses

_PATIENCE = 60 * SECOND  # For the end of a line.
_STILL_SECONDS, _MOST_WAITS = 1, 10
_REPLAYED_FILES = 16


class ExportFollower:
    """Gives each value in a folder of exports once."""

    is_live, drops, out_of_view = False, 0, None

    def __init__(self, path: Path, position: dict[str, Any], plant: Plant, store: Store) -> None:
        self.notices: list[str] = []
        self._folder, self._plant = Folder(path, position.get("files", {})), plant
        self._witnesses = Witnesses(store)
        self._seen = Seen(plant, position.get("seen", {}), self._witnesses)
        self._bookmarks = {
            name: Bookmark(**each) for name, each in position.get("bookmarks", {}).items()
        }
        self._unfinished: dict[str, int] = {}  # The size at which each was read in part.
        self._portions: dict[str, int] = {}  # The most bytes to read next, after a failure.

    def __str__(self) -> str:
        return f"folder {self._folder.path}"

    @property
    def troubles(self) -> dict[str, str]:
        return self._folder.troubles()

    def poll(self) -> Iterator[Rows]:
        names = self._changed()
        while names:
            self._to_retry: list[str] = []
            yield from self._read_new(names)
            names = self._to_retry

    def _read_new(self, names: list[str]) -> Iterator[Rows]:
        with tempfile.TemporaryDirectory() as folder:
            additions = {}
            for number, name in enumerate(names):
                try:
                    if own := self._addition(name, Path(folder, str(number))):
                        additions[name] = own
                except OSError as error:
                    self._folder.fail(name, error)
            if additions:
                yield from self._read(additions)

    def _changed(self) -> list[str]:
        """Once they are still, since a file or a set of them need not come in order of time."""
        names = self._folder.changed()
        for _ in range(_MOST_WAITS):
            if not any(0 <= self._age_of(name) < _STILL_SECONDS * SECOND for name in names):
                break
            time.sleep(_STILL_SECONDS)
            names = self._folder.changed()
        return names

    def _age_of(self, name: str) -> int:
        return time.time_ns() - self._folder.written_at(name)

    def _addition(self, name: str, copy: Path) -> Addition | None:
        """While a file may still be written, its unfinished line is left for later."""
        may_grow = self._age_of(name) < _PATIENCE and self._folder.is_newest(name)
        if may_grow and self._unfinished.get(name) == self._folder.size_of(name):
            return None
        own = addition(
            self._folder.path / name,
            self._bookmarks.get(name),
            may_grow,
            copy,
            self._portions.get(name),
        )
        self._unfinished.pop(name, None)
        if own.is_unfinished:
            self._unfinished[name] = self._folder.size_of(name)
        return own

    def _read(self, additions: dict[str, Addition]) -> Iterator[Rows]:
        failures: dict[Any, str] = {}
        cause: str | None = "it has no value of any tag of the model"
        try:
            exports = self._placed_in_time(list(additions.values()))
            failures = exports.unreadable
            for rows in exports.rows(self._plant.tags):
                cause = None
                if len(samples := self._seen.take(rows)):
                    yield as_rows(rows.times, samples["record"], samples["tag"], samples["value"])
        except InputError as error:
            if len(additions) > 1:  # The fault may be one file's.
                for name, own in additions.items():
                    yield from self._read({name: own})
                return
            failures = {own.path: str(error) for own in additions.values()}
        except OSError as error:  # What does not fit in memory waits in a temporary file.
            cause = error.strerror
        for name, own in additions.items():
            self._conclude(name, own, failures.get(own.path, cause and f"{own.path}: {cause}"))

    def _placed_in_time(self, additions: list[Addition]) -> Exports:
        """Values that contradict those judged for their time are of a clock that went back."""
        context = {own.path: own.old_lines for own in additions}
        conventions, tags = self._plant.description.conventions, self._plant.tags
        read = partial(Exports, list(context), conventions, context_lines=context)
        exports = read()
        if exports.span[0] > self._seen.latest:
            return exports
        overlap = self._seen.compare(exports.rows(tags))
        # Lines that were appended are new, unless another file is known to have had them.
        is_appended = all(context.values())
        if overlap.start is None or overlap.agrees or (overlap.agrees is None and not is_appended):
            return exports
        if conventions.time_zone:
            later = read(after_change=True)
            again = self._seen.compare(later.rows(tags))
            if again.start is None or again.agrees:
                return later
        self._seen.forget_from(overlap.start)
        return exports

    def _conclude(self, name: str, own: Addition, failure: str | None) -> None:
        path = self._folder.path / name
        portion, is_part = self._portions.pop(name, None), False
        if own.old_lines and own.bookmark:
            size = own.bookmark.size - self._bookmarks[name].size
            is_part = portion is not None and own.is_unfinished
            if failure and 1 < size <= (portion or size):
                # Lines on either side of a clock change can be read apart.
                self._portions[name] = size // 2
            elif failure and (is_part or not own.is_unfinished):
                # The new lines may only be understood with all the rest.
                del self._bookmarks[name]
            if name in self._portions or is_part or name not in self._bookmarks:
                self._to_retry.append(name)
                self._unfinished.pop(name, None)
            if failure:
                return
        if own.bookmark and not failure:
            self._bookmarks[name] = own.bookmark
        if own.is_unfinished:
            return
        if failure:
            self._folder.fail(name, failure.replace(str(own.path), str(path)), own.path != path)
        else:
            self._folder.finish(name)

    def replay(self) -> Iterator[Rows]:
        """The last row waits for the next to bear out its time, and the one before for that."""
        if self._seen.latest:
            self._folder.changed()
            window, lead = self._plant.window, self._plant.lead
            self._seen.forget_from(((self._seen.latest + lead) // window - 1) * window - lead)
            for name in [name for name in self._folder.names if name in self._folder.done][
                -_REPLAYED_FILES:
            ]:
                del self._folder.done[name]
            self._bookmarks = {}
        return iter(())

    def revise(self, plant: Plant) -> None:
        self._plant, self._seen = plant, Seen(plant, self._seen.record(), self._witnesses)

    def save(self, store: Store) -> None:
        listed = set(self._folder.names) or self._bookmarks.keys()
        self._bookmarks = {name: each for name, each in self._bookmarks.items() if name in listed}
        bookmarks = {name: each._asdict() for name, each in self._bookmarks.items()}
        store.set_note(
            "position",
            {"files": self._folder.done, "seen": self._seen.record(), "bookmarks": bookmarks},
        )
        self._witnesses.save()

    def saved(self) -> None:
        self._witnesses.saved()

    def close(self) -> None:
        """It holds no file open between polls."""
