"""What the monitor asks of the place that its data comes from."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from loopwarden.base.arrays import Array
from loopwarden.capture.merging import Chunk
from loopwarden.core.plant import Plant
from loopwarden.core.rows import Rows
from loopwarden.monitor.store.database import Store


class Tick(NamedTuple):
    """Every packet before this time has been given."""

    time: int


class Replay(NamedTuple):
    """Packets that an earlier run was given. It had yet to judge those from some time on."""

    chunk: Chunk
    unjudged_from: int


Item = Chunk | Rows | Tick | Replay


class Source(Protocol):
    """An interface or a folder, which is asked again and again for what is new."""

    is_live: bool  # What is not read now is lost.
    drops: int
    notices: list[str]  # What has happened to it. Whoever reports them clears them.

    @property
    def troubles(self) -> dict[str, str]:
        """What is wrong now, by file."""

    @property
    def out_of_view(self) -> Array | None:
        """For each device, whether the latest item lacks the tap that shows it."""

    def poll(self) -> Iterator[Item]:
        """What has arrived since the last call."""

    def replay(self) -> Iterator[Item]:
        """See to it that the last window before the stored position is given again."""

    def revise(self, plant: Plant) -> None:
        """Go on with another model."""

    def save(self, store: Store) -> None:
        """Store what has been given so far. It may be called between any two items."""

    def saved(self) -> None:
        """The transaction of `save` was committed."""

    def close(self) -> None: ...
