"""Relations between tags, and the evidence that one has stopped holding.

A relation predicts one measurement as a sum of a few terms. It has two branches, chosen by what one
pump or valve is doing. Errors are in units of the branch's allowance, and what exceeds one unit
accumulates (Page's CUSUM, 1954).
"""

import math
from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.detectors.physics.signals import Lag

MAX_TERMS = 6
LAGS = len(Lag)
_CAP = 2  # Times the threshold, so that a long attack leaves no long echo.
_MOST_EXCESS = 8.0  # From one window, so that a spike in training cannot blind a relation.
_FITS_TO_CLEAR, _FITS_TO_PAUSE = 3, 2


class Mode(IntEnum):
    """When a relation takes its second branch. A bit for each of `2 * was_on + is_on`."""

    ON = 0b1010
    SWITCHED = 0b0110
    STAYED_ON = 0b1000
    EITHER_ON = 0b1110


RELATION = np.dtype(
    [
        ("target", "i8"),  # Columns of the terms, here and below.
        ("terms", "i8", MAX_TERMS),  # NONE from the first that is unused.
        ("switch", "i8"),  # Or NONE.
        ("switches_at", "f8"),
        ("mode", "i8"),
        ("weights", "f8", (2, MAX_TERMS)),
        ("constant", "f8", 2),
        ("allowance", "f8", 2),
        ("side", "i8", 2),  # 1 or -1 for a limit, which only errors of that sign break.
        ("threshold", "f8"),
        ("is_tie", "i8"),  # Its target is a controller's copy of an I/O field.
    ]
)
EVIDENCE = np.dtype([("sum", "f8"), ("fits", "i8"), ("misfits", "i8")])


def columns_of(relation: Row) -> list[int]:
    columns = relation["target"], *relation["terms"], relation["switch"]
    return [int(column) for column in columns if column != NONE]


@stream_kernel
def branch_of(relation: Row, terms: Array) -> int:
    """NONE if the switch has no value."""
    if relation["switch"] == NONE:
        return 0
    now, before = terms[relation["switch"]], terms[relation["switch"] + Lag.BEFORE.value]
    if math.isnan(now + before):
        return NONE
    case = 2 * (before > relation["switches_at"]) + (now > relation["switches_at"])
    return int(relation["mode"] >> case & 1)


@stream_kernel
def miss_of(relation: Row, branch: int, terms: Array) -> float:
    """What was seen less what was expected."""
    expected = relation["constant"][branch]
    for term in range(MAX_TERMS):
        if relation["terms"][term] != NONE:
            expected += relation["weights"][branch, term] * terms[relation["terms"][term]]
    return float(terms[relation["target"]] - expected)


@stream_kernel
def measure(relations: Array, terms: Array, errors: Array) -> None:
    """By window and relation. NaN where a value is missing."""
    for row in range(len(terms)):
        for number in range(len(relations)):
            relation = relations[number]
            branch = branch_of(relation, terms[row])
            error = math.nan
            if branch != NONE:
                error = miss_of(relation, branch, terms[row]) / relation["allowance"][branch]
                if error * relation["side"][branch] < 0:
                    error = 0.0
            errors[row, number] = error


@stream_kernel
def accumulate(
    errors: Array, breaks: Array, thresholds: Array, least: int, evidence: Array, sums: Array
) -> None:
    """The evidence against each relation, or 0 in windows in which it gives no cause for alarm.

    It gives none until `least` windows have not fitted.
    """
    for row in range(len(errors)):
        for number in range(len(thresholds)):
            held, excess = evidence[number], abs(errors[row, number]) - 1
            if breaks[row]:
                held["sum"] = held["misfits"] = 0
            if not math.isnan(excess):
                held["fits"] = 0 if excess > 0 else held["fits"] + 1
                held["sum"] = min(
                    max(held["sum"] + min(excess, _MOST_EXCESS), 0), _CAP * thresholds[number]
                )
                if held["fits"] >= _FITS_TO_CLEAR:
                    held["sum"] = 0
                held["misfits"] = held["misfits"] + (excess > 0) if held["sum"] else 0
            is_shown = held["fits"] < _FITS_TO_PAUSE and held["misfits"] >= least
            sums[row, number] = held["sum"] if is_shown and not math.isnan(excess) else 0


def peaks(errors: Array, breaks: Array) -> Array:
    """The most evidence that these errors would gather against each relation."""
    sums, count = np.empty(errors.shape), errors.shape[1]
    accumulate(errors, breaks, np.full(count, np.inf), 0, np.zeros(count, EVIDENCE), sums)
    highest: Array = sums.max(axis=0, initial=0)
    return highest
