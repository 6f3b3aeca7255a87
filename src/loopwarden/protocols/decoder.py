"""Chunks of frames to batches. No file is read here.

One kernel sorts a chunk's frames by protocol. Each protocol that is present then decodes its own
packets into tables of its own, and those are merged in the order of the packets.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.progress import Advance
from loopwarden.capture.captures import Captures
from loopwarden.capture.merging import Chunk
from loopwarden.core.hosts import Hosts
from loopwarden.core.plant import IoStream
from loopwarden.core.tables import Batch
from loopwarden.protocols import registry
from loopwarden.protocols.contract import Protocol
from loopwarden.protocols.framing import ProtocolState, Reassembly, decode_segments
from loopwarden.protocols.output import allocate, as_batch
from loopwarden.protocols.recognition import Recogniser
from loopwarden.protocols.sorting import Sorter


class Decoder:
    """Decodes chunks in the order given, carrying connections from one to the next."""

    def __init__(
        self,
        hosts: Hosts,
        ports: Mapping[str, Iterable[int]] | None = None,
        streams: Sequence[IoStream] = (),
        devices: Iterable[str] = (),
        recognises: bool = False,
    ) -> None:
        """`ports` is by protocol, and by default each has its usual ones.

        With `recognises`, further ports are found by their content.
        """
        ports = registry.default_ports() if ports is None else ports
        self.recogniser = Recogniser(ports) if recognises else None
        self._hosts, self._streams = hosts, streams
        self._sorter = Sorter(hosts, ports, devices)
        self._states: dict[
            int, tuple[ProtocolState, Reassembly]
        ] = {}  # Of the protocols met so far.
        self._packets = 0

    def batches(self, captures: Captures, advance: Advance = lambda size: None) -> Iterator[Batch]:
        """One pass over some files."""
        for chunk in captures.chunks(captures.merger(), advance):
            yield from self.decode(chunk)

    def decode(self, chunk: Chunk) -> Iterator[Batch]:
        """One batch, unless the chunk is unusually dense with messages."""
        known = registry.default_ports()
        marked = [each for mark in chunk.marks for each in mark.ports if each[0] in known]
        recogniser = self.recogniser
        self._sorter.listen(marked + (recogniser.found if recogniser else []))
        packets, segments, data = self._sorter.sort(chunk.data, chunk.frames)
        if recogniser and recogniser.observe(packets, segments, data):
            self._sorter.listen(marked + recogniser.found)
            packets, segments, data = self._sorter.sort(chunk.data, chunk.frames)
        protocols, first = registry.among(packets), 0
        # For each protocol, what it has decoded and the row that it has reached.
        parts = {each.id: (Batch.empty(), 0) for each in protocols}
        while first < len(packets):
            for protocol in protocols:
                if parts[protocol.id][1] == first:
                    parts[protocol.id] = self._decode_from(
                        first, protocol, chunk._replace(data=data), packets, segments
                    )
            end = min((reached for _, reached in parts.values()), default=len(packets))
            own = [batch.part(first, end) for batch, _ in parts.values()]
            yield _merged(packets[first:end], own, chunk.first_frame + first)
            first = end
        self._packets += len(packets)

    def _decode_from(
        self, first: int, protocol: Protocol, chunk: Chunk, packets: Array, segments: Array
    ) -> tuple[Batch, int]:
        if protocol.id not in self._states:
            streams = [each for each in self._streams if each.protocol == protocol.name]
            state = protocol.new_state(self._hosts, streams)
            self._states[protocol.id] = state, Reassembly.of(protocol)
        state, reassembly = self._states[protocol.id]
        sizes = np.maximum(chunk.frames["captured"][first:], segments["size"][first:])
        output = allocate(packets, first, self._packets, sizes, protocol.largest_message)
        decode_segments(state, reassembly, chunk.data, segments, output)
        return as_batch(output), int(output.filled[0]["packets"])


def _merged(packets: Array, parts: list[Batch], first_frame: int) -> Batch:
    """One batch of what several protocols found in the same packets."""
    if len(parts) < 2:
        only = parts[0] if parts else Batch.empty()
        return replace(only, packets=packets, first_frame=first_frame)
    shifts = np.cumsum([0, *(len(part.words) for part in parts[:-1])])

    def joined(tables: list[Array], *places: str) -> Array:
        table = np.concatenate(tables)
        shift = np.repeat(shifts, list(map(len, tables)))
        for name in places:
            table[name] += shift * (table[name] != NONE)
        return table.take(np.argsort(table["packet"], kind="stable"))

    messages = joined([part.messages for part in parts], "path")
    spans = joined([part.spans for part in parts], "path", "values")
    words = np.concatenate([part.words for part in parts])
    return Batch(packets, messages, spans, words, first_frame)
