"""Tells which files of a folder are new or have changed."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loopwarden.base.errors import InputError

_SETTLING_SECONDS = 5  # Before that, a file that cannot be read may be half written.
_BUFFERED_SECONDS = 900  # For which a writer may keep the rest of a record in its buffer.
_SHOWN_SECONDS = 3600


class _Failure(NamedTuple):
    mark: list[int]
    message: str
    patience: int
    since: float
    retry_at: float


class Folder:
    """Remembers which files of a folder have been read, and which could not be."""

    def __init__(self, path: Path, done: dict[str, list[int]]) -> None:
        if not path.is_dir():
            raise InputError(f"{path}: no such folder")
        self.path = path
        self.done = done  # By name, the size and the time of change at which it was read.
        self._listed: dict[str, list[int]] = {}
        self._failed: dict[str, _Failure] = {}

    def changed(self) -> list[str]:
        """Their names within the folder, the oldest first. Hidden files are passed over."""
        self._listed = {}
        for folder, inner, names in os.walk(self.path):
            inner[:] = [name for name in inner if not name.startswith(".")]
            prefix = f"{Path(folder).relative_to(self.path)}/".removeprefix("./")
            for name in names:
                with suppress(OSError):
                    status = os.stat(f"{folder}/{name}")  # noqa: PTH116, for thousands of files
                    if status.st_size and not name.startswith("."):
                        self._listed[prefix + name] = [status.st_size, status.st_mtime_ns]
        if self._listed:  # An empty folder may be a share that is not mounted.
            self.done = {name: mark for name, mark in self.done.items() if name in self._listed}
        self._failed = {
            name: each for name, each in self._failed.items() if each.mark == self._listed.get(name)
        }
        fresh = [name for name, mark in self._listed.items() if mark != self.done.get(name)]
        waiting = {name for name, each in self._failed.items() if time.monotonic() < each.retry_at}
        return sorted(set(fresh) - waiting, key=self.written_at)

    @property
    def names(self) -> list[str]:
        """Of all files, as `changed` last found them, the oldest first."""
        return sorted(self._listed, key=self.written_at)

    def size_of(self, name: str) -> int:
        return self._listed[name][0]

    def written_at(self, name: str) -> int:
        return self._listed[name][1]

    def is_newest(self, name: str) -> bool:
        return self.written_at(name) == max(written for _, written in self._listed.values())

    def finish(self, name: str) -> None:
        self.done[name] = self._listed[name]
        self._failed.pop(name, None)

    def fail(self, name: str, error: Exception | str, may_grow: bool = False) -> None:
        """It is tried again when it changes, and else after ever longer pauses."""
        message = f"{self.path / name}: {error.strerror}" if isinstance(error, OSError) else error
        patience, now = _BUFFERED_SECONDS if may_grow else _SETTLING_SECONDS, time.monotonic()
        since = self._failed[name].since if name in self._failed else now
        retry_at = now + max(now - since, _SETTLING_SECONDS)
        self._failed[name] = _Failure(self._listed[name], str(message), patience, since, retry_at)

    def troubles(self) -> dict[str, str]:
        troubles = {} if self.path.is_dir() else {"": f"The folder {self.path} is gone"}
        for name, failure in self._failed.items():
            waited, age = time.monotonic() - failure.since, time.time() - failure.mark[1] / 1e9
            if max(waited, age) > failure.patience and waited < _SHOWN_SECONDS:
                troubles[name] = failure.message
        return troubles
