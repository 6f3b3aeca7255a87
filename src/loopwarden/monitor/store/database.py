"""The monitor's state folder, and the SQLite database in it that the console shares."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName
from loopwarden.monitor.store.migrations import migrate

_BUSY_SECONDS = 10
_RESERVE_BYTES = 1 << 18


# What any use of a store may raise.
StoreError = sqlite3.DatabaseError


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


class Store:
    """One connection, for one thread. A `with` block turns SQLite's troubles into InputErrors."""

    def __init__(self, folder: PathName, create: bool = False) -> None:
        self.folder = Path(folder)
        self.path = self.folder / "state.db"
        reserve = self.folder / ".reserve"  # Makes room for SQLite's index on a full disk.
        if create:
            reserve.unlink(missing_ok=True)
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        elif not self.path.is_file():
            raise InputError(
                f"{folder}: no monitor has its state here; name the folder with --state"
            )
        self._db = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
        self._db.row_factory = sqlite3.Row
        try:
            migrate(self._db, self.path)
            self._db.executescript(
                "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL;"
                "PRAGMA journal_size_limit = 67108864"
            )
        except sqlite3.DatabaseError as error:
            self.close()
            raise self._explained(error) from error
        except InputError:
            self.close()
            raise
        if create:
            with suppress(OSError):
                reserve.write_bytes(bytes(_RESERVE_BYTES))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise self._explained(error) from error

    def _explained(self, error: sqlite3.DatabaseError) -> InputError:
        if is_damage(error):
            return InputError(f"{self.path}: it is damaged; restore it, or move it away")
        return InputError(f"{self.path}: cannot be used: {error}")

    def close(self) -> None:
        self._db.close()

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    def run_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._db.executemany(statement, rows)

    def value(self, statement: str, *values: object) -> Any:
        row = self.run(statement, *values).fetchone()
        return row and row[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        with self._db:
            yield

    def note(self, name: str, default: Any = None) -> Any:
        """Bytes, or anything that JSON can hold."""
        value = self.value("SELECT value FROM notes WHERE name = ?", name)
        return (
            default if value is None else value if isinstance(value, bytes) else json.loads(value)
        )

    def set_note(self, name: str, value: object) -> None:
        stored = value if isinstance(value, bytes) else json.dumps(value)
        self.run("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, stored)

    def used_bytes(self) -> int:
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return int(pages * self.value("PRAGMA page_size"))
