"""Follows a folder of historian exports. They may overlap, and may still be written."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from loopwarden.base.errors import InputError
from loopwarden.base.times import SECOND
from loopwarden.core.plant import Plant
from loopwarden.core.rows import Rows
from loopwarden.historian.exports import Exports, as_rows
from loopwarden.monitor.sources.folder import Folder
from loopwarden.monitor.sources.seen import Seen

_PATIENCE = 60 * SECOND  # For the end of a line.
_STILL_SECONDS, _MOST_WAITS = 1, 10
_WHOLE_FORMATS = b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"\xd0\xcf"


class ExportFollower:
    """Gives each value in a folder of exports once."""

    is_live, drops = False, 0

    def __init__(self, path: Path, position: dict[str, Any], plant: Plant) -> None:
        self._folder, self._plant = Folder(path, position.get("files", {})), plant
        self._seen = Seen(plant, position.get("seen", {}))
        self._unfinished: dict[str, int] = {}  # The size at which each was read in part.

    def __str__(self) -> str:
        return f"folder {self._folder.path}"

    @property
    def troubles(self) -> dict[str, str]:
        return self._folder.troubles()

    def poll(self) -> Iterator[Rows]:
        with ExitStack() as copies:
            names = {}
            for name in self._changed():
                try:
                    if path := self._whole_lines(name, copies):
                        names[path] = name
                except OSError as error:
                    self._folder.fail(name, error)
            if names:
                yield from self._read(names)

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

    def _whole_lines(self, name: str, copies: ExitStack) -> Path | None:
        """The file or, while it may still be written, a copy without its unfinished line."""
        path, read_before = self._folder.path / name, self._unfinished.pop(name, None)
        if not (self._age_of(name) < _PATIENCE and self._folder.is_newest(name)):
            return path
        if read_before == self._folder.size_of(name):
            self._unfinished[name] = read_before
            return None
        content = path.read_bytes()
        if content.startswith(_WHOLE_FORMATS):
            return path
        whole = content[: content.rfind(b"\n") + 1 + content.startswith(b"\xff\xfe")]
        copy = Path(copies.enter_context(tempfile.TemporaryDirectory()), path.name)
        copy.write_bytes(whole)
        if whole != content:
            self._unfinished[name] = len(content)
        return copy

    def _read(self, names: dict[Path, str]) -> Iterator[Rows]:
        failures: dict[Any, str] = {}
        cause: str | None = "it has no value of any tag of the model"
        try:
            exports = Exports(list(names), self._plant.description.conventions)
            failures = exports.unreadable
            for rows in exports.rows(self._plant.tags):
                cause = None
                if len(samples := self._seen.take(rows)):
                    yield as_rows(rows.times, samples["record"], samples["tag"], samples["value"])
        except InputError as error:
            if len(names) > 1:  # The fault may be one file's.
                for path, name in names.items():
                    yield from self._read({path: name})
                return
            failures = dict.fromkeys(names, str(error))
        except OSError as error:  # What does not fit in memory waits in a temporary file.
            cause = error.strerror
        for path, name in names.items():
            own = self._folder.path / name
            if name in self._unfinished:
                continue
            if message := failures.get(path, cause and f"{path}: {cause}"):
                self._folder.fail(name, message.replace(str(path), str(own)), may_grow=path != own)
            else:
                self._folder.finish(name)

    def position(self) -> dict[str, Any]:
        return {"files": dict(self._folder.done), "seen": self._seen.record()}

    def close(self) -> None:
        """It holds no file open between polls."""
