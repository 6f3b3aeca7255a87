"""The latest windows and packets, from which an incident gets what came just before it."""

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.times import SECOND
from loopwarden.capture import pcapng
from loopwarden.pipeline.traces import TAG_LEAD, Digest

_MOST_VALUES, _MOST_BYTES = 1 << 22, 24 << 20
_MOST_PARTS = 4096
PACKETS_AROUND = 10 * SECOND
_PACKETS_EACH_SIDE, _BYTES_EACH_SIDE = 1000, 1 << 19


class _Packets(NamedTuple):
    data: Array
    frames: Array
    clients: Array
    servers: Array

    @property
    def size(self) -> int:
        return sum(part.nbytes for part in self)


class Excerpt(NamedTuple):
    """The packets around one moment."""

    capture: bytes  # As pcapng, or empty.
    end: int
    can_grow: bool  # A later try could add to it.


class Recent:
    """The latest windows and packets, within a fixed amount of memory."""

    def __init__(self) -> None:
        self.digests = deque[Digest](maxlen=_MOST_PARTS)
        self._packets = deque[_Packets]()
        self._bytes = 0

    def add_digest(self, digest: Digest) -> None:
        """Whatever its size, it is kept along with the lead that comes before it."""
        if len(digest.windows):
            width = digest.values.shape[1] + digest.expected.shape[1] + digest.counts[0].size
            first = digest.windows["window"][0] - min(TAG_LEAD, _MOST_VALUES // max(width, 1))
            while self.digests and self.digests[0].windows["window"].max(initial=-1) < first:
                self.digests.popleft()
        if len(digest.windows) or len(digest.writes):
            self.digests.append(digest)

    def add_packets(self, data: Array, frames: Array, packets: Array) -> None:
        while self._bytes > _MOST_BYTES or len(self._packets) > _MOST_PARTS:
            self._bytes -= self._packets.popleft().size
        columns = data, frames, packets["client"], packets["server"]
        self._packets.append(_Packets(*(column.copy() for column in columns)))
        self._bytes += self._packets[-1].size

    def capture(self, hosts: Collection[int], time: int, since: int, comment: str) -> Excerpt:
        """The packets of some hosts around a time, of those that came after `since`."""
        before: list[tuple[Array, Array]] = []
        after: list[tuple[Array, Array]] = []
        for data, frames, clients, servers in self._packets:
            times = frames["time"]
            if times[-1] >= time - PACKETS_AROUND and times[0] <= time + PACKETS_AROUND:
                rows = np.flatnonzero((np.abs(times - time) <= PACKETS_AROUND) & (times > since))
                near = frames[
                    rows[np.isin(clients[rows], list(hosts)) | np.isin(servers[rows], list(hosts))]
                ]
                before += [(data, each) for each in near[near["time"] < time][-_PACKETS_EACH_SIDE:]]
                room = _PACKETS_EACH_SIDE - len(after)
                after += [(data, each) for each in near[near["time"] >= time][:room]]
        kept = [*_limited(before[::-1])[::-1], *_limited(after)]
        is_roomy = self._bytes < _MOST_BYTES / 2 or (
            self._packets[0].frames["time"][0] < time - 2 * PACKETS_AROUND
        )
        can_grow = bool(is_roomy) and len(after) < _PACKETS_EACH_SIDE
        if not kept:
            return Excerpt(b"", time, can_grow)
        return Excerpt(pcapng.capture(comment, kept), max(kept[-1][0], time), can_grow)


def _limited(found: list[tuple[Array, Array]]) -> list[tuple[int, int, int, bytes]]:
    frames, size = [], 0
    for data, frame in found[:_PACKETS_EACH_SIDE]:
        time, start, captured, length, link = frame.item()
        if (size := size + captured) <= _BYTES_EACH_SIDE:
            frames.append((time, link, length, data[start : start + captured].tobytes()))
    return frames
