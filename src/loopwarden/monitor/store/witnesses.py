"""A sample of the values that were judged, by which a repeated export is told from a new one."""

from collections.abc import Iterable
from typing import NamedTuple

from loopwarden.monitor.store.database import Store

_KEPT = 200_000


class Witness(NamedTuple):
    """One value of an export."""

    time: int
    tag: str
    value: float


class Witnesses:
    """Changes are held in memory, and written with the monitor's place in its files."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: list[Witness] = []
        self._forgotten_from = 1 << 62
        self._room = 0  # Counts down to the next pruning.

    def add(self, witnesses: Iterable[Witness]) -> None:
        self._unsaved += witnesses

    def forget_from(self, time: int) -> None:
        self._unsaved = [each for each in self._unsaved if each.time < time]
        self._forgotten_from = min(self._forgotten_from, time)

    def between(self, start: int, end: int, most: int) -> list[Witness]:
        """The latest ones."""
        query = """SELECT time, tag, value FROM witnesses
            WHERE time BETWEEN ? AND ? ORDER BY time DESC LIMIT ?"""
        rows = self._store.run(query, start, min(end, self._forgotten_from - 1), most)
        unsaved = (each for each in self._unsaved if start <= each.time <= end)
        return sorted([*map(Witness._make, rows), *unsaved])[-most:]

    def save(self) -> None:
        store = self._store
        store.run("DELETE FROM witnesses WHERE time >= ?", self._forgotten_from)
        store.run_each("REPLACE INTO witnesses (time, tag, value) VALUES (?, ?, ?)", self._unsaved)
        if self._room <= 0:
            oldest = "SELECT time FROM witnesses ORDER BY time DESC LIMIT 1 OFFSET ?"
            store.run(f"DELETE FROM witnesses WHERE time < ({oldest})", _KEPT)
            self._room = _KEPT // 10
        self._room -= len(self._unsaved)

    def saved(self) -> None:
        self._unsaved, self._forgotten_from = [], 1 << 62
