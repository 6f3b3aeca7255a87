"""What the monitor asks of the place that its data comes from."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from loopwarden.capture.merging import Chunk
from loopwarden.core.rows import Rows


class Tick(NamedTuple):
    """Every packet before this time has been given."""

    time: int


Item = Chunk | Rows | Tick


class Source(Protocol):
    """An interface or a folder, which is asked again and again for what is new."""

    is_live: bool  # What is not read now is lost.
    drops: int

    @property
    def troubles(self) -> dict[str, str]:
        """By file."""

    def poll(self) -> Iterator[Item]:
        """What has arrived since the last call."""

    def position(self) -> object:
        """What has been given so far, as JSON. It may be asked for between any two items."""

    def close(self) -> None: ...
