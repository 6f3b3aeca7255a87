"""Turns the baseline's alarms into findings, of which an attacker can cause only so many."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.keys import KeyTable, ordinals
from loopwarden.core.incidents import Explanation, Finding, Severity, quiet_time
from loopwarden.core.plant import Plant
from loopwarden.detectors.episodes import episodes

NAME = "baseline"
# For each kind of finding and each quiet time. Further subjects are reported together for each
# client and server, and beyond as many of those, for each device.
_NAMED_SUBJECTS = 128
_MORE = np.iinfo(np.int64).min  # In place of the detail of such subjects.


class Ledger:
    """Numbers distinct keys in the order in which they appear, anew for each quiet time."""

    def __init__(self, width: int, capacity: int, window: int) -> None:
        self._shape, self._period = (width, capacity), quiet_time(window)
        self._current = (NONE, NONE)
        self._table = KeyTable(width, 0)

    def periods(self, stamps: Array) -> Iterator[tuple[slice, KeyTable]]:
        """The rows of each period, with its table."""
        laps, periods = stamps["lap"], stamps["time"] // self._period
        changes = np.flatnonzero((np.diff(laps) != 0) | (np.diff(periods) != 0)) + 1
        for first, end in pairwise([0, *changes.tolist(), len(stamps)]) if len(stamps) else ():
            if self._current != (laps[first], periods[first]):
                self._current = laps[first], periods[first]
                self._table = KeyTable(*self._shape)
            yield slice(first, end), self._table

    def tried(self, stamps: Array, *columns: Array) -> Array:
        """For each key, how many others with its first column came before it first did, plus 1."""
        tried = np.zeros(len(stamps), np.int64)
        for rows, table in self.periods(stamps):
            numbers = table.add(*(column[rows] for column in columns))
            tried[rows] = np.where(numbers == NONE, 0, ordinals(table.keys[:, 0])[numbers])
        return tried


class Reporter:
    """Gathers the baseline's alarms into findings, by client, server and detail."""

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self._ledgers: dict[tuple[str, str, int], Ledger] = {}

    def label(self, host: int) -> str:
        return self._plant.host_label(self._plant.hosts.address(host))

    def findings(
        self,
        kind: str,
        severity: Severity,
        stamps: Array,
        subject: tuple[Array, Array, Array | int],
        explain: Callable[[int], Explanation],
        scores: Array | None = None,
        *,
        name: Callable[[int, str], str] = lambda row, server: server,
        extents: Array | None = None,
        variant: str = "",
        client_acts: bool = True,
    ) -> Iterator[Finding]:
        """Findings for alarms in order of time.

        `subject` is their client, server and detail, and `name` puts the last two into words, given
        the server's address. Each `variant` of a kind may name as many subjects.
        """
        if not len(stamps):
            return
        plant = self._plant
        clients, servers, details = np.array(np.broadcast_arrays(*subject), np.int64)
        details[self._overflow((kind, variant, 0), stamps, clients, servers, details)] = _MORE
        rows = np.flatnonzero(details == _MORE)
        rows = rows[self._overflow((kind, variant, 1), stamps[rows], clients[rows], servers[rows])]
        clients[rows] = NONE
        servers[rows[plant.device_table.find(servers[rows]) == NONE]] = NONE
        subjects = KeyTable(3, len(stamps)).add(clients, servers, details)
        scores = np.zeros(len(stamps)) if scores is None else scores
        for episode in episodes(subjects, stamps["lap"], stamps["time"], scores, plant, 1, extents):
            row = episode.peak
            server, client = (
                plant.hosts.address(each[row]) if each[row] != NONE else ""
                for each in (servers, clients)
            )
            is_named = details[row] != _MORE
            words = name(row, server) if is_named else f"anything else of {server or 'any host'}"
            yield episode.finding(
                NAME,
                kind,
                words + f" ({variant})" * bool(variant and not is_named),
                severity,
                tuple(dict.fromkeys(filter(None, (server, client)))),
                explain(row),
                actor=client * client_acts,
                # Reading is harmless enough to be allowed to one client wholesale.
                is_acceptable=bool(is_named or (client and kind == "new_range")),
            )

    def _overflow(self, name: tuple[str, str, int], stamps: Array, *columns: Array) -> Array:
        """Which keys came after the first ones of their quiet time."""
        if name not in self._ledgers:
            self._ledgers[name] = Ledger(len(columns), _NAMED_SUBJECTS, self._plant.window)
        is_late = np.zeros(len(stamps), bool)
        for rows, table in self._ledgers[name].periods(stamps):
            is_late[rows] = table.add(*(column[rows] for column in columns)) == NONE
        return is_late
