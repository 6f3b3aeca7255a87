"""What every detector offers.

A detector is a learner and a scorer, which both see the data as blocks. Where one block ends and
the next begins is an accident of file sizes and timing, so nothing that they learn or find may
depend on it: whatever they need of the past, they carry from block to block themselves.
"""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from loopwarden.base.arrays import Array
from loopwarden.core.incidents import Finding
from loopwarden.core.plant import Plant
from loopwarden.windows.timeline import Block

State = dict[str, Array]


class Earlier(NamedTuple):
    """What a learner starts from under `learn --update`.

    Tags and devices keep their positions, and new ones follow. The new plant's `trained_windows`
    counts all periods, but windows are numbered from the start of the new one.
    """

    plant: Plant
    state: State


def windows_to_learn(plant: Plant, earlier: Earlier | None) -> int:
    return plant.trained_windows - (earlier.plant.trained_windows if earlier else 0)


class Learner(Protocol):
    """Sees every block of training once, and then gives what it has learned as named arrays."""

    def observe(self, block: Block) -> None:
        """Take in the next block of normal operation."""

    def finish(self) -> State:
        """All that was learned."""


class Scorer(Protocol):
    """Made from those arrays, it sees every block that is judged, in order."""

    def score(self, block: Block) -> Iterable[Finding]:
        """The findings in the next block."""


class ProcessScorer(Protocol):
    """A scorer that can also just say in which windows it would alarm."""

    def in_alarm(self, block: Block) -> Array:
        """For each window of the next block, whether `score` would raise an alarm. Use only one."""


class Focus(NamedTuple):
    """All of a detector that can react to one tag, so that trials cost the same in any plant."""

    tags: Array  # Those that it reads, in order. Empty if it ignores the tag.
    state: State  # As if the plant had no others.
