"""Whether the day or the month comes first, from all the dates of an input."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.errors import InputError
from loopwarden.historian.dates import DAY_FIRST, MONTH_FIRST

_ORDERS = {"day-first": DAY_FIRST, "month-first": MONTH_FIRST}


class Clues:
    """The dates of one sheet that tell, each with its place."""

    def __init__(self, place: str) -> None:
        self._place = place
        self.against: dict[int, str] = {}  # By the order that it rules out.
        self.either = ""  # One that means something else in the other order.

    def note(self, readings: Array, spelled: pl.Series, first_line: int) -> None:
        def example(row: int) -> str:
            return f"{self._place}: line {first_line + row}: {str(spelled[int(row)]).strip()!r}"

        if len(rows := np.flatnonzero(readings[DAY_FIRST] != readings[MONTH_FIRST])):
            self.either = self.either or example(rows[0])
            for order in _ORDERS.values():
                if len(impossible := rows[readings[order, rows] == NONE]):
                    self.against.setdefault(order, example(impossible[0]))


def settle(all_clues: Sequence[Clues], given: str | None) -> int:
    against = {order: date for clues in all_clues[::-1] for order, date in clues.against.items()}
    if given:
        if _ORDERS[given] in against:
            raise InputError(f"{against[_ORDERS[given]]} is no date when read {given}")
        return _ORDERS[given]
    if len(against) == len(_ORDERS):
        raise InputError(
            f"{against[MONTH_FIRST]} has the day first, but {against[DAY_FIRST]} the month; "
            "export all dates in one way"
        )
    either = next((clues.either for clues in all_clues if clues.either), "")
    if either and not against:
        raise InputError(
            f"{either} could have the day or the month first, as could every date in the input; "
            "settle it with --dates day-first or --dates month-first"
        )
    return MONTH_FIRST if DAY_FIRST in against else DAY_FIRST
