"""The controllers' memory: the process's values as registers and bits, and what visitors write.

A write holds its point at that value, as a switch to manual would, and the process carries on
around it. The hold ends after a while, so that no visitor spoils the decoy for the next.
"""

from collections import defaultdict
from typing import NamedTuple, Protocol

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.core.lookalike import BIT_TABLES, HOLD_SECONDS, LookAlike, PointTable

_PAGE, _ADDRESS_SPACE = 1000, 1 << 16
_LARGEST = 1e15  # What the process is given in place of an infinite value.


class Process(Protocol):
    """Whatever moves a decoy's values, a step at a time."""

    def step(self, is_forced: Array, forced: Array) -> Array:
        """The value of each point a second later, with some held at the `forced` values."""


class Bank(NamedTuple):
    """One Modbus table of one device. A register takes two bytes, and a bit one."""

    start: int
    size: int  # In registers or bits.


class Memory:
    """The values of all of a decoy's controllers, as visitors read and write them."""

    def __init__(self, lookalike: LookAlike, process: Process) -> None:
        self.points, self._process = lookalike.points, process
        self.areas, size = _lay_out(lookalike)
        self.image = bytearray(size)
        self._octets = np.frombuffer(self.image, np.uint8)
        self._owners = np.full(size, NONE, np.int32)
        self._types = [np.dtype(point.type).newbyteorder(">") for point in self.points]
        self._places = [self._place(number) for number in range(len(self.points))]
        by_type = defaultdict(list)
        for number, kind in enumerate(self._types):
            by_type[kind].append(number)
            self._owners[self._places[number]] = number
        self._groups = [
            (kind, np.array(numbers), np.concatenate([self._places[each] for each in numbers]))
            for kind, numbers in by_type.items()
        ]
        self._second = 0
        self._held_until = np.zeros(len(self.points), np.int64)
        self.values = np.zeros(len(self.points))
        self.tick()

    def _place(self, number: int) -> Array:
        """Where a point's bytes are in the image, the highest first."""
        point, size = self.points[number], self._types[number].itemsize
        start = self.areas[point.device][point.table].start + min(size, 2) * point.address
        words = np.arange(start, start + size).reshape(-1, min(size, 2))
        return (words[::-1] if point.word_order == "low_first" else words).ravel()

    def tick(self) -> None:
        """A second passes."""
        self._second += 1
        is_held = self._second < self._held_until
        forced = np.clip(np.nan_to_num(self.values), -_LARGEST, _LARGEST)
        np.copyto(self.values, self._process.step(is_held, forced), where=~is_held)
        for kind, numbers, places in self._groups:
            if kind.kind != "f":
                self.values[numbers] = np.floor(self.values[numbers])
            self._octets[places] = _encoded(self.values[numbers], kind)

    def write_point(self, number: int, value: float) -> None:
        self._octets[self._places[number]] = _encoded(np.array([value]), self._types[number])
        self._hold(number)

    def write_image(self, start: int, data: bytes) -> None:
        self.image[start : start + len(data)] = data
        for number in set(self._owners[start : start + len(data)].tolist()) - {NONE}:
            self._hold(number)

    def release(self, number: int) -> None:
        self._held_until[number] = 0

    def _hold(self, number: int) -> None:
        self.values[number] = self._octets[self._places[number]].view(self._types[number]).item()
        self._held_until[number] = self._second + HOLD_SECONDS


def _encoded(values: Array, kind: np.dtype[np.generic]) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        # By way of a long integer, a counter wraps round.
        return (values if kind.kind == "f" else values.astype(np.int64)).astype(kind).view(np.uint8)


def _lay_out(lookalike: LookAlike) -> tuple[list[dict[PointTable, Bank]], int]:
    """Each device's tables, and the size of them all."""
    last: list[dict[PointTable, int]] = [
        {"coil": 0, "holding": 0} for _ in range(lookalike.devices)
    ]
    for point in lookalike.points:
        tables = last[point.device]
        tables[point.table] = max(tables.get(point.table, 0), point.address + 3)
    devices, start = [], 0
    for tables in last:
        areas = {}
        for table, address in tables.items():
            areas[table] = Bank(start, min((address // _PAGE + 1) * _PAGE, _ADDRESS_SPACE))
            start += areas[table].size * (1 if table in BIT_TABLES else 2)
        # Like many controllers, one with no read-only table shows the writable one there.
        areas.setdefault("discrete", areas["coil"])
        areas.setdefault("input", areas["holding"])
        devices.append(areas)
    return devices, start
