"""Samples that come without packets, as those of a historian do."""

from bisect import bisect_left
from dataclasses import dataclass

from loopwarden.base.arrays import Array


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a historian export. They stand where a capture has a batch."""

    times: Array
    samples: Array  # In order of their `record`, which is a position in `times`.

    def part(self, first: int, end: int) -> "Rows":
        records = self.samples["record"]
        samples = self.samples[bisect_left(records, first) : bisect_left(records, end)]
        if first:
            samples = samples.copy()
            samples["record"] -= first
        return Rows(self.times[first:end], samples)
