"""A linear SVM with hinge loss, on the columns that stand out in each example.

For each family it sees whether one of its columns stands out, and how far. That carries a lesson
over to other tags and devices. It also sees each column by itself. No weight is negative, so an
attack cannot be hidden by doing more. It is solved by coordinate descent on the dual (Hsieh et al.
2008), so the weights depend on the examples alone, and one that is taken out leaves no trace.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.jit import stream_kernel
from loopwarden.detectors.incremental.features import FAMILIES, Features

_LARGEST_EXCESS = 4.0  # A huge flood must not teach that only huge floods are hostile.
_COST, _TOLERANCE, _MOST_EPOCHS = 100.0, 0.01, 2000
# The weights: the threshold, one for each family, one for its excess, and one for each column.
_THRESHOLD, _FIRST_FAMILY = 0, 1
_FIRST_EXCESS, _FIRST_COLUMN = _FIRST_FAMILY + len(FAMILIES), _FIRST_FAMILY + 2 * len(FAMILIES)


class Examples(NamedTuple):
    """A sparse matrix, in the order of its rows."""

    rows: Array
    places: Array
    values: Array

    def scores(self, weights: Array) -> Array:
        """Positive for what is hostile. A matrix product would round by the number of rows."""
        return np.bincount(self.rows, self.values * weights[self.places])


def untaught(features: Features) -> Array:
    return np.zeros(_FIRST_COLUMN + features.width)


def moved(weights: Array, features: Features, families: Array, columns: Array) -> Array:
    """Stored weights in their present places. See `Legend` for `families` and `columns`."""
    threshold, rest = weights[_THRESHOLD], weights[_FIRST_FAMILY:]
    of_families, of_columns = np.split(rest, [len(rest) - len(columns)])
    present = untaught(features)
    present[_THRESHOLD], present[_FIRST_COLUMN + columns] = threshold, of_columns
    of_families = of_families.reshape(2, -1)[:, families] * (families != NONE)
    present[_FIRST_FAMILY:_FIRST_COLUMN] = of_families.ravel()
    return present


def examples_of(
    features: Features, entries: Array, count: int, is_placed: Array | bool = True
) -> Examples:
    """`entries` belong to `count` examples. One that is not placed stands for its whole family."""
    pairs = entries["example"] * len(FAMILIES) + features.families[entries["column"]]
    pairs, members = np.unique(pairs, return_inverse=True)
    (examples, families), furthest = np.divmod(pairs, len(FAMILIES)), np.zeros(len(pairs))
    np.maximum.at(furthest, members, np.minimum(entries["excess"] / _LARGEST_EXCESS, 1))
    parts = (
        np.broadcast_arrays(np.arange(count), _THRESHOLD, -1.0),
        np.broadcast_arrays(examples, _FIRST_FAMILY + families, 1.0),
        np.broadcast_arrays(examples, _FIRST_EXCESS + families, furthest),
        np.broadcast_arrays(entries["example"], _FIRST_COLUMN + entries["column"], is_placed),
    )
    rows, places, values = (np.concatenate(each) for each in zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable")
    return Examples(rows[order], places[order], values[order])


def pull(features: Features, weights: Array, columns: Array) -> Array:
    """The most that each of some columns can add to a score."""
    families = features.families[columns]
    most: Array = weights[_FIRST_FAMILY + families] + weights[_FIRST_EXCESS + families]
    most += weights[_FIRST_COLUMN + columns]
    return most


def fit(features: Features, examples: Examples, is_hostile: Array) -> Array:
    sums = untaught(features)
    if is_hostile.any():
        starts = np.searchsorted(examples.rows, np.arange(len(is_hostile) + 1))
        signed = examples.values * np.where(is_hostile, 1, -1)[examples.rows]
        _descend(starts, examples.places, signed, np.zeros(len(is_hostile)), sums)
    weights: Array = np.maximum(sums, 0)
    return weights


@stream_kernel
def _descend(starts: Array, places: Array, signed: Array, shares: Array, sums: Array) -> None:
    """`sums` adds up the signed examples, each times its share. Its positive part is the SVM."""
    for _ in range(_MOST_EPOCHS):
        worst = 0.0
        for example in range(len(shares)):
            margin = length = 0.0
            for at in range(starts[example], starts[example + 1]):
                margin += signed[at] * max(sums[places[at]], 0.0)
                length += signed[at] ** 2
            share = min(max(shares[example] + (1 - margin) / length, 0.0), _COST)
            step, shares[example] = share - shares[example], share
            worst = max(worst, abs(step) * length)
            for at in range(starts[example], starts[example + 1] if step else 0):
                sums[places[at]] += step * signed[at]
        if worst < _TOLERANCE:
            return
