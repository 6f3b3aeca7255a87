"""Events as lines of a file."""

import json
import os
from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.monitor.outputs.events import Event

_LARGEST_FILE = 64 << 20


class JsonLines:
    """A file with an event on each line."""

    batch = 500

    def __init__(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist")
        self.name, self._path = f"file {path.resolve()}", path

    def send(self, events: list[Event]) -> None:
        if self._path.is_file() and self._path.stat().st_size > _LARGEST_FILE:
            self._path.replace(f"{self._path}.1")
        lines = "".join(f"{json.dumps(event)}\n" for event in events).encode()
        with open(
            self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            if file.tell():  # A full disk may have left half a line.
                file.seek(-1, os.SEEK_END)
                lines = b"\n" * (file.read(1) != b"\n") + lines
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
