"""Keeps the window in which each column stood out most, so that none is lost for being rare."""

import numpy as np

from loopwarden.base.arrays import Array

_MOST_ENTRIES = 32  # Of one window: those that stand out most.


class Peaks:
    """For each key, the window in which it stood out most."""

    def __init__(self) -> None:
        self.windows: dict[int, Array] = {}  # By key. The key's own entry is the first.

    def observe(self, entries: Array, keys: Array) -> None:
        """Each entry competes with those of the same key. Of equals, the earliest stays."""
        order = np.lexsort((-entries["excess"], keys))
        for best in order[np.unique(keys[order], return_index=True)[1]].tolist():
            key, lead = int(keys[best]), entries[best : best + 1]
            if key not in self.windows or lead["excess"][0] > self.windows[key]["excess"][0]:
                self.windows[key] = _window_of(lead, entries)


def _window_of(lead: Array, entries: Array) -> Array:
    first, end = np.searchsorted(entries["example"], lead["example"][0] + np.arange(2))
    others = entries[first:end][entries["column"][first:end] != lead["column"]]
    strongest = np.argsort(-others["excess"], kind="stable")[: _MOST_ENTRIES - 1]
    return np.concatenate([lead, others[strongest]])
