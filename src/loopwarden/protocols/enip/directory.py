"""The CIP paths and I/O streams that a capture shows, so that their keys can be given names."""

from bisect import bisect_right, insort

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.keys import KeyTable
from loopwarden.core.hosts import Hosts
from loopwarden.core.plant import MAX_TAGS, IoStream
from loopwarden.core.tables import Action, Batch
from loopwarden.protocols.contract import Directory, Place, Space
from loopwarden.protocols.enip.addresses import BITS, BYTES, ELEMENTS, IO_BYTES
from loopwarden.protocols.enip.paths import INDEXED_AT, indexed, path_at, path_key
from loopwarden.protocols.enip.stream_names import (
    KEPT_BYTES,
    MAX_STREAMS,
    parse_stream,
    stream_path,
)


class PathDirectory(Directory):
    """Remembers the text of each path and stream whose key has been seen."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._asked = KeyTable(1, 4 * MAX_TAGS)
        self._places: dict[int, Place] = {}
        self._keys: list[int] = []  # Those of the places, in order.
        self._flows = KeyTable(2, MAX_STREAMS)
        self._streams: dict[tuple[int, int], IoStream] = {}

    def observe(self, batch: Batch) -> str | None:
        if self._note_paths(batch) and self._note_streams(batch):
            return None
        return f"{4 * MAX_TAGS:,} CIP paths or {MAX_STREAMS:,} I/O streams"

    def _note_paths(self, batch: Batch) -> bool:
        rows = np.flatnonzero(batch.spans["path"] != NONE)
        rows = rows[np.isin(batch.spans["space"][rows], (ELEMENTS, BITS, BYTES))]
        known, numbers = len(self._asked), self._asked.add(batch.spans["area"][rows])
        rows = rows[numbers >= known][np.unique(numbers[numbers >= known], return_index=True)[1]]
        for start in batch.spans["path"][rows].tolist():
            path = path_at(batch.words, start)
            if (key := path_key(path)) not in self._places:
                self._places[key] = Place(path, bool(batch.words[start + INDEXED_AT]))
                insort(self._keys, key)
        return NONE not in numbers

    def _note_streams(self, batch: Batch) -> bool:
        spans = batch.spans.take(np.flatnonzero(batch.spans["space"] == IO_BYTES))[::-1]
        numbers = self._flows.add(batch.packets["server"][spans["packet"]], spans["area"])
        messages = batch.messages.take(np.flatnonzero(batch.messages["action"] == Action.IO.value))
        latest = spans[np.unique(numbers, return_index=True)[1]]
        for span, message in zip(
            latest, messages[np.searchsorted(messages["packet"], latest["packet"])], strict=True
        ):
            packet, area = batch.packets[span["packet"]], int(span["area"])
            payload: Array = batch.words[span["values"] :][: min(span["count"], KEPT_BYTES)]
            path = stream_path(self._hosts.address(packet["client"]), area)
            self._streams[int(packet["server"]), area] = IoStream(
                protocol="enip",
                table="io",
                path=path,
                producer=self._hosts.address(packet["server"]),
                consumer=parse_stream(path)[0],
                connection=int(message["connection"]),
                origin=int(message["subcode"]),
                payload=payload.astype(np.uint8).tobytes().hex(),
            )
        return NONE not in numbers

    def streams(self) -> list[IoStream]:
        return sorted(self._streams.values(), key=lambda each: (each.producer, each.path))

    def place(self, server: int, space: Space, area: int) -> Place:
        if space.id == IO_BYTES:
            return Place(self._streams[server, area].path, False)
        # The area of a structure is its path's key plus its index.
        key = self._keys[bisect_right(self._keys, area) - 1]
        place = self._places[key]
        if space.id == BYTES and (place.is_array or area > key):
            return Place(indexed(place.path, area - key), False)
        return place
