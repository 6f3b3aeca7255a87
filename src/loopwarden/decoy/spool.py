"""The folder of captures that a decoy leaves.

The open file is hidden. It is published by renaming, so whatever copies the folder sees only whole
files, which never change again. After a crash, the next start publishes what had been written.
"""

import logging
import os
import secrets
from collections import deque
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from loopwarden.base.errors import InputError
from loopwarden.base.files import replacing
from loopwarden.capture.containers import FrameFinder
from loopwarden.decoy.limits import Bucket
from loopwarden.decoy.packets import file_header

_OPEN, _LOCK, _INSTALLATION, _PUBLISHED = ".open", ".lock", ".installation", "decoy-*Z.pcapng"
_FILE_BYTES, _FILE_SECONDS, _LEAST_FILES = 16 << 20, 60, 8
# A lull publishes a file early, though not so often that a slow visitor makes one for each packet.
_LULL_SECONDS, _EARLY_FILES, _EARLY_FILES_A_SECOND = 1.0, 6, 0.1
_SMALLEST_CHARGE = 1 << 15  # Against the cap, which so limits the number of files too.
_BUFFER_BYTES = 1 << 16

log = logging.getLogger(__name__)


class Spool:
    """Writes a decoy's traffic to a folder of captures, within a cap."""

    def __init__(self, folder: Path, cap_bytes: int) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = FileLock(folder / _LOCK, 0, mode=0o600, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise InputError(f"{folder}: another decoy is using this spool") from error
        self.deleted_files = self.lost_bytes = 0
        self._folder, self._open_path = folder, folder / _OPEN
        self._file_bytes = min(_FILE_BYTES, cap_bytes // _LEAST_FILES)
        self._room = cap_bytes - self._file_bytes - 2 * _BUFFER_BYTES
        self._published = deque((path, _charge(path)) for path in sorted(folder.glob(_PUBLISHED)))
        self._used = sum(charge for _, charge in self._published)
        self._early = Bucket(_EARLY_FILES, _EARLY_FILES_A_SECOND)
        self._header, self._buffer = b"", bytearray()
        self._file: FileIO | None = None
        self._size, self._is_failing = 0, False
        self._seen_size, self._opened_at, self._grew_at = 0, 0.0, 0.0
        self._publish()

    def installation(self) -> int:
        """A random number that stays with this folder, and from which identities are drawn."""
        path = self._folder / _INSTALLATION
        if not path.exists():
            with replacing(path) as file:
                file.write(secrets.token_hex(16).encode())
        return int.from_bytes(path.read_bytes())

    def mark(self, comment: str) -> None:
        self._header = file_header(comment)

    def add(self, blocks: bytes) -> None:
        self._buffer += blocks
        if len(self._buffer) >= _BUFFER_BYTES:
            self._flush(finish=self._size + len(self._buffer) >= self._file_bytes)

    def tend(self, now: float) -> None:
        """Call this often: what has come since the last call is all that a crash can lose."""
        size = self._size + len(self._buffer)
        if size != self._seen_size:
            self._grew_at = now
        if not self._seen_size or not self._size:
            self._opened_at = now
        is_lull = size > 0 and now - self._grew_at >= _LULL_SECONDS and self._early.take(now)
        is_full = size >= self._file_bytes or now - self._opened_at >= _FILE_SECONDS
        self._flush(finish=is_lull or is_full)
        self._seen_size = self._size

    def close(self) -> None:
        self._flush(finish=True)
        self._lock.release()

    def _flush(self, finish: bool) -> None:
        """A full disk costs the packets that do not fit, but neither the decoy nor the spool."""
        try:
            if self._buffer:
                self._write()
            if finish and self._file:
                self._close_file()
                self._rename()
        except OSError as error:
            if not self._is_failing:
                log.warning("%s: traffic is not being kept: %s", self._folder, error.strerror)
            self._is_failing = True
            self.lost_bytes += len(self._buffer)
            self._close_file()
        self._buffer.clear()

    def _write(self) -> None:
        data = bytes(self._buffer)
        if self._file is None:
            self._publish()
            self._file = FileIO(os.open(self._open_path, os.O_WRONLY | os.O_CREAT, 0o600), "w")
            data = self._header + data
        while data:
            written = self._file.write(data)
            self._size, data = self._size + written, data[written:]
        self._buffer.clear()
        self._is_failing = False

    def _close_file(self) -> None:
        file, self._file, self._size = self._file, None, 0
        if file:
            file.close()

    def _publish(self) -> None:
        """Publish what a crash or a failed write left, up to its last whole packet."""
        if not self._open_path.exists():
            return
        frames, end = FrameFinder().find(np.fromfile(self._open_path, np.uint8))
        if len(frames):
            os.truncate(self._open_path, end)
            self._rename()
        else:
            self._open_path.unlink()

    def _rename(self) -> None:
        with self._open_path.open("rb") as file:
            os.fsync(file.fileno())
        path = self._folder / f"decoy-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z.pcapng"
        charge = _charge(self._open_path)
        self._open_path.rename(path)
        self._published.append((path, charge))
        self._used += charge
        if self._used > self._room:
            self._make_room()

    def _make_room(self) -> None:
        # Files that were carried away take none.
        names = {path.name for path in self._folder.iterdir()}
        self._published = deque(each for each in self._published if each[0].name in names)
        self._used = sum(charge for _, charge in self._published)
        while self._used > self._room and len(self._published) > 1:
            path, charge = self._published.popleft()
            path.unlink(missing_ok=True)
            self._used -= charge
            self.deleted_files += 1
            log.warning("%s: deleted, to keep the spool under its cap", path)


def _charge(path: Path) -> int:
    return max(path.stat().st_size, _SMALLEST_CHARGE)
