"""What a monitor sees of a run: labels, and when they came."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.markov.arrays import Floats, Indices
from loopwarden.markov.model import SILENT, Model


@dataclass(frozen=True)
class Events:
    """The labels that were observed, each with its time."""

    times: Floats
    labels: Indices
    """Positions in the model's `labels`. `SILENT` says only that nothing was seen until then."""
    lines: Indices | None = None
    """Where each stands in its file, for messages."""

    @staticmethod
    def of(model: Model, timed_labels: Iterable[tuple[float, str | None]]) -> "Events":
        codes = {None: SILENT} | {label: code for code, label in enumerate(model.labels)}
        times, labels = [], []
        for position, (time, label) in enumerate(timed_labels, start=1):
            if label not in codes:
                raise InputError(f"event {position}: unknown label {label!r}")
            times.append(time)
            labels.append(codes[label])
        return Events(np.array(times, np.float64), np.array(labels, np.int32))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, part: slice) -> "Events":
        lines = None if self.lines is None else self.lines[part]
        return Events(self.times[part], self.labels[part], lines)

    def place(self, position: int) -> str:
        return f"event {position + 1}" if self.lines is None else f"line {self.lines[position]}"
