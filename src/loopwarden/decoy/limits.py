"""How much of the decoy's host a visitor can use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The most that visitors may use of connections, time, traffic and disk."""

    connections: int = 768  # With those being accepted, within the usual 1,024 open files.
    connections_each: int = 256  # From one address.
    idle_seconds: float = 120  # EtherNet/IP's own default.
    message_seconds: float = 10  # To finish a message, or to begin the first.
    unsent_bytes: int = 1 << 16  # Replies that the visitor does not take.
    # What one address may add to the spool. At this rate it needs an hour to push all else out.
    burst_bytes: int = 64 << 20
    bytes_a_second: int = 256 << 10
    spool_bytes: int = 1 << 30


class Bucket:
    """A token bucket that can go into debt.

    >>> bucket = Bucket(size=2, rate=0.5)
    >>> [bucket.take(now=0.0) for _ in range(3)], bucket.take(now=2.0)
    ([True, True, False], True)
    >>> bucket.charge(3, now=2.0)
    6.0
    """

    __slots__ = ("_rate", "_size", "_time", "_tokens")

    def __init__(self, size: float, rate: float) -> None:
        self._size, self._rate, self._tokens, self._time = size, rate, size, 0.0

    def charge(self, amount: float, now: float) -> float:
        """Returns the seconds until it is out of debt, which are negative if it is in none."""
        self._tokens = min(self._tokens + (now - self._time) * self._rate, self._size) - amount
        self._time = now
        return -self._tokens / self._rate

    def take(self, now: float, amount: float = 1) -> bool:
        """Take tokens only if they are there."""
        if self.charge(amount, now) <= 0:
            return True
        self._tokens += amount
        return False
