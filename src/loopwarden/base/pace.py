"""Keeps a recurring chore from taking most of the time."""

import time

_REST = 10  # Times as long as a chore took.


class Pace:
    """Spaces out a chore that is done in a `with` block, so that it takes a tenth of the time."""

    def __init__(self, least_seconds: float = 1.0) -> None:
        self._least, self._started = least_seconds, time.monotonic()
        self._due = self._started + min(least_seconds, 1.0)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def __enter__(self) -> None:
        self._started = time.monotonic()

    def __exit__(self, *error: object) -> None:
        self.rest()

    def rest(self) -> None:
        now = time.monotonic()
        self._due = now + max(self._least, _REST * (now - self._started))
