"""Keeps the files of several taps in step, when each delivers its own in turn.

A tap is known by the devices that its files show. Traffic is held back while another tap has yet
to deliver the same time, so that both are judged together. If that tap is overdue, judging goes on,
and its devices are out of view: that they are not heard says nothing of them.
"""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.text import listed
from loopwarden.base.times import SECOND, iso_seconds
from loopwarden.capture.reader import FileReader
from loopwarden.core.plant import Plant
from loopwarden.core.tables import Transport
from loopwarden.protocols.sorting import Sorter

_LEAST_PATIENCE, _MOST_PATIENCE = 60, 900  # Seconds. Between them, a tap's usual turn and a half.
_MOST_TAPS, _REMEMBERED_FILES = 32, 64
_UNHEARD_FOR = 60 * SECOND
_FOREVER = 1 << 62


class _Tap(BaseModel):
    devices: set[str] = set()
    files: list[str] = []  # The identities of its latest.
    start: int = 0  # Of its latest file.
    reach: int = 0  # The time of its last packet.
    is_overdue: bool = False


class Taps:
    """The taps that have delivered to one folder."""

    def __init__(self, plant: Plant, record: list[Any], holds: bool) -> None:
        """Without `holds`, nothing is waited for."""
        self._taps, self._holds = [_Tap.model_validate(each) for each in record], holds
        self._of_reader: dict[FileReader, _Tap] = {}
        self._held_since: dict[int, float] = {}  # By the reach of the tap that is waited for.
        self._unheard_since = self._latest = 0
        self.revise(plant)

    def revise(self, plant: Plant) -> None:
        self._plant, self._sorter = plant, Sorter(plant.hosts, {})
        self._slack = min(plant.window, 5 * SECOND)
        self.out_of_view = np.zeros(len(plant.devices), bool)

    def record(self) -> list[Any]:
        return [tap.model_dump(mode="json") for tap in self._taps]

    def admit(self, readers: Iterable[FileReader]) -> None:
        """Find out which tap each of the files to be read is from."""
        self._of_reader = {}
        for reader in sorted(readers, key=lambda each: each.start):
            known = (tap for tap in self._taps if reader.identity in tap.files)
            self._of_reader[reader] = next(known, None) or self._continued_by(reader)

    def _continued_by(self, reader: FileReader) -> _Tap:
        devices = {each for chunk in reader.sample() for each in self._devices_in(*chunk)}
        free = [tap for tap in self._taps if tap.reach <= reader.start + self._slack]
        kin = [tap for tap in free if tap.devices & devices or not (devices and tap.devices)]
        tap = max(kin, key=lambda each: len(each.devices & devices), default=None)
        if tap is None:
            self._taps = [*self._taps[1 - _MOST_TAPS :], tap := _Tap()]
        tap.devices |= devices
        tap.files = [*tap.files[1 - _REMEMBERED_FILES :], reader.identity]
        tap.start, tap.is_overdue = reader.start, False
        return tap

    def _devices_in(self, data: Array, frames: Array) -> set[str]:
        packets = self._sorter.sort(data, frames)[0]
        found = self._plant.device_table.find(
            packets["server"][packets["transport"] < Transport.ARP.value]
        )
        return {self._plant.devices[each] for each in np.unique(found[found != NONE]).tolist()}

    def observe(self, reader: FileReader, data: Array, frames: Array) -> None:
        """Take note of what is read from a file that was admitted."""
        if tap := self._of_reader.get(reader):
            if not tap.devices.issuperset(self._plant.devices):
                tap.devices |= self._devices_in(data, frames)
            tap.is_overdue &= int(frames["time"][-1]) == tap.reach
            tap.reach = int(frames["time"][-1])

    def _delivering(self, unfinished: Iterable[FileReader]) -> set[str]:
        return {each for reader in unfinished for each in self._of_reader[reader].devices}

    def until(self, unfinished: list[FileReader]) -> int:
        """How far these files may be judged without those of the other taps."""
        shown, now, limit = self._delivering(unfinished), time.monotonic(), _FOREVER
        for tap in self._taps if self._holds and unfinished else ():
            if tap.is_overdue or not (tap.devices - shown).intersection(self._plant.devices):
                continue
            patience = min(
                max(1.5 * (tap.reach - tap.start) / SECOND, _LEAST_PATIENCE), _MOST_PATIENCE
            )
            since = self._held_since.get(tap.reach, now)
            self._held_since = dict(
                [*self._held_since.items(), (tap.reach, since)][-2 * _MOST_TAPS :]
            )
            tap.is_overdue = now - since > patience
            limit = limit if tap.is_overdue else min(limit, tap.reach + self._slack)
        return limit

    def look(self, unfinished: Iterable[FileReader], first: int, last: int) -> None:
        """Update `out_of_view` for packets between two times."""
        read = {id(tap) for tap in self._of_reader.values()}
        # A tap whose file was judged earlier has no part in what another delivers late.
        near = (
            tap
            for tap in self._taps
            if abs(tap.reach - last) <= 2 * self._slack
            and (id(tap) in read or tap.reach - first <= 2 * self._slack)
        )
        shown = self._delivering(unfinished).union(*(tap.devices for tap in near))
        before, self._latest = self.out_of_view, last
        self.out_of_view = np.array([each not in shown for each in self._plant.devices], bool)
        is_changed = not np.array_equal(before, self.out_of_view)
        self._unheard_since = first if is_changed else self._unheard_since

    @property
    def trouble(self) -> str | None:
        unheard = [
            self._plant.host_label(self._plant.devices[at])
            for at in np.flatnonzero(self.out_of_view)
        ]
        if not unheard or self._latest - self._unheard_since < _UNHEARD_FOR:
            return None
        return (
            f"No file has traffic of {listed(unheard)} since {iso_seconds(self._unheard_since)}. "
            "Either a tap has not delivered, or the network there is down"
        )
