"""Tells from a survey which registers are floats, long counters or signed.

A measured float shows as a steady word that makes a likely exponent, beside a word of noise. In a
row of floats every noisy word has such a neighbour on both sides, so the word order is settled for
the device as a whole: by which order explains more registers, then by which gives smoother values.
"""

from collections.abc import Sequence

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.core.location import ValueType, WordOrder
from loopwarden.tags.movement import is_signed
from loopwarden.tags.survey import HIGH_FIRST, LOW_FIRST, Area

WORD_ORDERS: dict[WordOrder, int] = {"high_first": HIGH_FIRST, "low_first": LOW_FIRST}

# The mean change of a word that is noise is 16,384. No 16-bit measurement jitters a tenth as much.
_NOISE_STEP = 1500
_LEAST_CHANGES = 3
_IMPLAUSIBLE_SHARE = 0.01  # A reading may pass through zero, or be NaN while a sensor restarts.


def word_order(areas: Sequence[Area]) -> WordOrder | None:
    """The order of one device's floats, or None if it shows none."""
    explained, aligned = [0, 0], [0, 0]
    smoother = 0.0
    for area in areas:
        starts = [np.flatnonzero(_measured_floats(area, order)) for order in WORD_ORDERS.values()]
        for order in WORD_ORDERS.values():
            explained[order] += len(starts[order])
            aligned[order] += int(np.count_nonzero(area.addresses[starts[order]] % 2 == 0))
        # The pairs that share their high word differ only in which noise they take as theirs.
        shared = np.intersect1d(starts[HIGH_FIRST], starts[LOW_FIRST] + 1)
        roughness = area.registers["roughness"]
        smoother += np.sign(roughness[shared - 1, LOW_FIRST] - roughness[shared, HIGH_FIRST]).sum()
    if not any(explained):
        return None
    evidence = (explained[HIGH_FIRST], smoother, aligned[HIGH_FIRST])
    against = (explained[LOW_FIRST], 0.0, aligned[LOW_FIRST])
    return "high_first" if evidence >= against else "low_first"


def declared_float_order(pairs: Array) -> WordOrder | None:
    """The order in which registers that are known to start floats make likely ones."""
    high_first, low_first = pairs["implausible"].sum(axis=0)
    if high_first == low_first:
        high_first, low_first = pairs["roughness"].sum(axis=0)
    if high_first == low_first:
        return None
    return "high_first" if high_first < low_first else "low_first"


def infer_types(
    area: Area, order: WordOrder | None, taken: Array
) -> dict[int, tuple[ValueType, WordOrder | None]]:
    """The types of the registers that are not `taken`, by position in the area."""
    free = ~taken
    types: dict[int, tuple[ValueType, WordOrder | None]] = {}

    def claim(starts: Array, value_type: ValueType, pair_order: WordOrder) -> None:
        for start in np.flatnonzero(starts).tolist():
            if free[start] and free[start + 1]:
                free[start : start + 2] = False
                types[start] = (value_type, pair_order)

    if order:
        claim(_measured_floats(area, WORD_ORDERS[order]), "float32", order)
    for counter_order in [order] if order else WORD_ORDERS:
        claim(_long_counters(area, WORD_ORDERS[counter_order]), "uint32", counter_order)
    if order:
        claim(_steady_floats(area, WORD_ORDERS[order]), "float32", order)
    signed = is_signed(area.registers)
    for position in np.flatnonzero(free).tolist():
        types[position] = ("int16" if signed[position] else "uint16", None)
    return types


def _halves(area: Area, order: int) -> tuple[Array, Array]:
    """The high and the low register of the pair that starts at each position."""
    first, second = area.registers, np.roll(area.registers, -1)
    return (first, second) if order == HIGH_FIRST else (second, first)


def _inseparable(registers: Array) -> Array:
    mask: Array = (registers["together"] > 0) & (registers["apart"] <= registers["together"] // 100)
    return mask


def _likely_floats(area: Area, order: int) -> Array:
    registers = area.registers
    likely = registers["implausible"][:, order] <= _IMPLAUSIBLE_SHARE * registers["together"]
    mask: Array = _inseparable(registers) & likely
    return mask


def _measured_floats(area: Area, order: int) -> Array:
    high, low = _halves(area, order)
    is_noise = (low["changes"] >= _LEAST_CHANGES) & (low["travel"] > _NOISE_STEP * low["changes"])
    mask: Array = _likely_floats(area, order) & is_noise & (high["travel"] < low["travel"])
    return mask


def _steady_floats(area: Area, order: int) -> Array:
    """Setpoints and totals, which look like floats only on a device that is known to use them."""
    high, low = _halves(area, order)
    is_sizeable = high["low_words"] < high["reads"] + high["writes"]
    # A float whose high word is restless has noise in its low word, or is a small whole number.
    is_restless = high["changes"] * 10 > high["reads"] + high["writes"]
    is_round = (low["changes"] == 0) & (low["word"] == 0)
    mask: Array = _likely_floats(area, order) & is_sizeable & (~is_restless | is_round)
    return mask


def _long_counters(area: Area, order: int) -> Array:
    registers = area.registers
    carries, other = registers["carries"][:, order], registers["high_steps"][:, order]
    mask: Array = _inseparable(registers) & (carries > 0) & (other == 0)
    return mask
