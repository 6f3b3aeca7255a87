"""What is sent in a simulation, as arrays of bytes with a row for each message."""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array


class Link(NamedTuple):
    """One TCP connection."""

    client: str
    server: str
    port: int
    server_port: int


class Exchanges(NamedTuple):
    """Requests of one size on one connection, and their replies."""

    link: Link
    times: Array
    requests: Array
    replies: Array
    # The offset and type of a field in which the recorder numbers the exchanges of the link.
    counter: tuple[int, str] | None = None

    def between(self, start: int, end: int) -> "Exchanges":
        now = (start <= self.times) & (self.times < end)
        return self._replace(
            times=self.times[now], requests=self.requests[now], replies=self.replies[now]
        )


class Datagrams(NamedTuple):
    """Some datagrams of one size between two hosts."""

    source: str
    destination: str
    port: int  # At both ends.
    times: Array
    payloads: Array


def rows(*messages: bytes, times: int = 1) -> Array:
    table = np.frombuffer(b"".join(messages), np.uint8).reshape(len(messages), -1)
    return np.repeat(table, times, axis=0)


def octets(values: Array, wire_type: str) -> Array:
    return values[:, None].astype(wire_type).view(np.uint8)
