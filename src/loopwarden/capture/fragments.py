"""Puts IP datagrams together from their fragments, which may come in any order."""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix
from loopwarden.base.octets import copy, fill
from loopwarden.base.times import SECOND
from loopwarden.core.tables import Fault

_DATAGRAMS, _LARGEST = 128, 1 << 16
_PATIENCE = 60 * SECOND  # As RFC 8200 has it.
_DATAGRAM = np.dtype([(name, "i8") for name in ("key", "since", "have", "top", "size")])


class Fragments(NamedTuple):
    """The datagrams that are not yet whole. When there are too many, the oldest gives way."""

    datagrams: Array
    contents: Array
    is_filled: Array

    @classmethod
    def new(cls) -> "Fragments":
        return cls(np.zeros(_DATAGRAMS, _DATAGRAM), *np.zeros((2, _DATAGRAMS, _LARGEST), np.uint8))

    @property
    def held_bytes(self) -> int:
        return int(self.datagrams["have"].sum())


@stream_kernel
def add_fragment(fragments: Fragments, data: Array, found: Row, time: int, room: int) -> int:
    """The size of the datagram that this completes, which is put at `room` in `data`, or 0.

    A fragment that contradicts an earlier one replaces it, and gets the fault CONFLICT.
    """
    key = mix(
        mix(mix(found["datagram"], found["source"]), found["destination"]), found["transport"]
    )
    row = _row_for(fragments, key, time)
    datagram, content = fragments.datagrams[row], fragments.contents[row]
    is_filled, offset = fragments.is_filled[row], found["offset"]
    part = data[found["fragment_start"] : found["end"]][: _LARGEST - offset]
    for at in range(len(part)):
        if is_filled[offset + at] and content[offset + at] != part[at]:
            found["fault"] = Fault.CONFLICT.value
        datagram["have"] += not is_filled[offset + at]
        content[offset + at], is_filled[offset + at] = part[at], True
    datagram["top"] = max(datagram["top"], offset + len(part))
    if found["is_last"]:
        datagram["size"] = offset + len(part)
    size = int(datagram["size"])
    if not size or datagram["have"] < size:
        return 0
    for at in range(size):
        if not is_filled[at]:
            return 0
    copy(data[room:], content[:size])
    _clear(fragments, row)
    return size


@stream_kernel
def _row_for(fragments: Fragments, key: int, time: int) -> int:
    datagrams, row = fragments.datagrams, 0
    for other in range(len(datagrams)):
        if datagrams[other]["key"] == key and abs(time - datagrams[other]["since"]) < _PATIENCE:
            return other
        if datagrams[other]["since"] < datagrams[row]["since"]:
            row = other
    _clear(fragments, row)
    datagrams[row]["key"], datagrams[row]["since"] = key, time
    return row


@stream_kernel
def _clear(fragments: Fragments, row: int) -> None:
    datagram = fragments.datagrams[row]
    fill(fragments.is_filled[row][: datagram["top"]], 0)
    datagram["key"] = datagram["since"] = datagram["have"] = datagram["top"] = datagram["size"] = 0
