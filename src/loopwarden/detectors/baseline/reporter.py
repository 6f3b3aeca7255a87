"""Turns the baseline's alarms into findings, of which an attacker can cause only so many."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.keys import KeyTable
from loopwarden.core.incidents import Explanation, Finding, Severity, quiet_time
from loopwarden.core.plant import Plant
from loopwarden.detectors.episodes import episodes

NAME = "baseline"
# For each kind of finding and each quiet time. Further subjects are reported together, by device.
_NAMED_SUBJECTS = 128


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


class Reporter:
    """Gathers the baseline's alarms into findings, by client, server and detail."""

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self._ledgers: dict[tuple[str, str], Ledger] = {}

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
        variant: str = "",
    ) -> Iterator[Finding]:
        """Findings for alarms in order of time. `subject` is their client, server and detail."""
        if not len(stamps):
            return
        plant = self._plant
        clients, servers, details = np.array(np.broadcast_arrays(*subject), np.int64)
        ledger = self._ledgers.setdefault((kind, variant), Ledger(3, _NAMED_SUBJECTS, plant.window))
        unnamed = np.zeros(len(stamps), bool)
        for rows, table in ledger.periods(stamps):
            unnamed[rows] = table.add(clients[rows], servers[rows], details[rows]) == NONE
        clients[unnamed] = details[unnamed] = NONE
        servers[unnamed & (plant.device_table.find(servers) == NONE)] = NONE
        subjects = KeyTable(3, len(stamps)).add(clients, servers, details)
        scores = np.zeros(len(stamps)) if scores is None else scores
        for episode in episodes(subjects, stamps["lap"], stamps["time"], scores, plant):
            row = episode.peak
            hosts = dict.fromkeys(host for host in (servers[row], clients[row]) if host != NONE)
            devices = tuple(map(plant.hosts.address, hosts))
            name = f"{clients[row]} {servers[row]} {details[row]} {variant}"
            yield episode.finding(NAME, kind, name, severity, devices, explain(row))
