"""Runs each loop's observer and time-outs, and says which rule was broken."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.text import duration, listed
from loopwarden.core.incidents import Explanation, Finding, Severity
from loopwarden.core.plant import Plant
from loopwarden.detectors.contract import State
from loopwarden.detectors.episodes import episodes
from loopwarden.detectors.observer.loops import (
    BANDS,
    CELLS_PER_BAND,
    LEAST_TRAVEL,
    MEASUREMENT,
    actuators,
    confirmation_windows,
    tags_of,
    value_at,
)
from loopwarden.detectors.observer.orders import possible_positions, usual_values
from loopwarden.detectors.observer.statistics import DOWN, UP
from loopwarden.detectors.observer.tracking import LoopReader, Tracker
from loopwarden.windows.timeline import Block

NAME = "observer"


class LoopSign(IntEnum):
    """What is wrong with a loop in a window, if anything."""

    QUIET = 0
    IMPOSSIBLE_ORDER = 1
    OVERDUE = 2


_VERDICT = np.dtype([("sign", "i1"), ("before", "i1"), ("symbol", "i1"), ("waited", "i4")], True)
_WATCH = np.dtype([("latest", _VERDICT), ("was_seen", "?"), ("confirms", "?")], align=True)


class ObserverScorer:
    """Reports a loop that takes an impossible step, or is overdue for its next."""

    def __init__(self, plant: Plant, state: State) -> None:
        self._plant, self._loops = plant, state["loops"]
        self._orders, self._limits = state["orders"], state["limits"]
        self._statistics = state["statistics"]
        self._reader = LoopReader(plant, tags_of(self._loops))
        self._tracker = Tracker(self._loops, tags_of(self._loops))
        self._watches = np.zeros(len(self._loops), _WATCH)
        self._watches["confirms"] = list(map(confirmation_windows, self._loops))

    def in_alarm(self, block: Block) -> Array:
        alarms: Array = (self._verdicts(block)["sign"] != LoopSign.QUIET).any(axis=0)
        return alarms

    def score(self, block: Block) -> Iterator[Finding]:
        if not len(block.windows) or not len(self._loops):
            return
        verdicts = self._verdicts(block)
        numbers, rows = np.nonzero(verdicts["sign"])
        verdicts, tags = verdicts[numbers, rows], self._loops["tags"][numbers, MEASUREMENT]
        cells, windows = block.cells[rows, tags], block.windows[rows]
        is_order = verdicts["sign"] == LoopSign.IMPOSSIBLE_ORDER
        switched = is_order * (verdicts["before"] // BANDS ^ verdicts["symbol"] // BANDS)
        switched = switched.astype(np.int64)
        subjects = (numbers * len(LoopSign) + verdicts["sign"]) << 8 | switched
        times = np.maximum(cells["time"], windows["time"])
        # The longest silence is explained, but the first of some impossible orders.
        scores = verdicts["waited"] * (verdicts["sign"] == LoopSign.OVERDUE)
        for episode in episodes(subjects, windows["lap"], times, scores, self._plant):
            number, verdict = numbers[episode.peak], verdicts[episode.peak]
            members = [int(tags[episode.peak]), *actuators(self._loops[number])]
            names = tuple(self._plant.tags[member].name for member in members)
            measurement, subject = self._plant.tags[members[0]], f"the course of {names[0]}"
            if bits := int(switched[episode.peak]):
                culprit = names[(bits & -bits).bit_length()]
                subject = f"the switching of {culprit} in the loop of {measurement.name}"
                names = tuple(dict.fromkeys([culprit, *names]))
            sentence = self._explain(number, verdict, cells["value"][episode.peak])
            yield episode.finding(
                NAME,
                LoopSign(verdict["sign"]).name.lower(),
                subject,
                min(Severity.HIGH, self._plant.gravest_for(members[0])),
                tuple(filter(None, [measurement.device])),
                Explanation(sentence, names),
                related=names,
            )

    def _verdicts(self, block: Block) -> Array:
        values, breaks = self._reader.read(block)
        states = self._tracker.follow(values)
        verdicts = np.zeros(states.shape, _VERDICT)
        _judge(states, breaks, self._orders, self._limits, self._watches, verdicts)
        return verdicts

    def _explain(self, number: int, verdict: Row, value: float) -> str:
        loop, statistics = self._loops[number], self._statistics[number]
        measurement = self._plant.tags[loop["tags"][MEASUREMENT]]
        name, reading = measurement.name, measurement.show(value)
        switches = [self._plant.tags[tag].name for tag in actuators(loop)]
        (before, band_before), (setting, band) = (
            divmod(int(verdict[key]), BANDS) for key in ("before", "symbol")
        )
        states = listed([f"{each} {_position(setting, bit)}" for bit, each in enumerate(switches)])
        if verdict["sign"] == LoopSign.OVERDUE:
            window = self._plant.description.window_seconds
            return (
                f"{name} has stayed near {reading} for {duration(verdict['waited'] * window)} with "
                f"{states}; normally it moves on, or one of these switches, within "
                f"{duration(self._limits[number, verdict['symbol']] * window)}"
            )
        is_possible = possible_positions(loop, statistics)[:, before, 0, setting, band]
        for bit in np.flatnonzero(~is_possible).tolist():
            was, now = before >> bit & 1, setting >> bit & 1
            usual = value_at(loop, np.array(usual_values(statistics, bit))[:, was, now])
            does, did = ("is", "was") if was == now else ("switched", "did")
            when = measurement.show_range(*usual) if usual[0] <= usual[1] else "after another"
            return (
                f"{switches[bit]} {does} {_position(setting, bit)} with {name} at {reading}; in "
                f"training it {did} so only {when}"
            )
        if not self._orders[number, verdict["symbol"], verdict["symbol"]]:
            usual = value_at(
                loop, np.array([statistics["lowest"].min(), statistics["highest"].max()])
            )
            return f"{name} reads {reading}; its loop keeps it {measurement.show_range(*usual)}"
        direction, moved = (UP, "rose") if band > band_before else (DOWN, "fell")
        is_usual_way = (
            setting != before or statistics["travel"][setting, direction] >= LEAST_TRAVEL / 2
        )
        return (
            f"{name} {moved} to {reading} with {states}; in training it never {moved} "
            f"{'that fast' if is_usual_way else 'then'}"
        )


def _position(setting: int, bit: int) -> str:
    return "on" if setting >> bit & 1 else "off"


@stream_kernel
def _judge(
    states: Array, breaks: Array, orders: Array, limits: Array, watches: Array, verdicts: Array
) -> None:
    for number in range(len(states)):
        watch = watches[number]
        latest = watch["latest"]
        for window in range(states.shape[1]):
            if states[number, window] == NONE:
                # A silence goes on counting after a lost poll, or those could hide it.
                latest["sign"], watch["was_seen"] = LoopSign.QUIET.value, False
                latest["waited"] *= not breaks[window]
                continue
            if watch["confirms"]:
                _copy(latest, verdicts[number, window])
            _step(watch, states[number, window] // CELLS_PER_BAND, orders[number], limits[number])
            if not watch["confirms"]:
                _copy(latest, verdicts[number, window])


@stream_kernel
def _step(watch: Row, symbol: int, orders: Array, limits: Array) -> None:
    latest = watch["latest"]
    latest["waited"] = latest["waited"] + 1 if symbol == latest["symbol"] else 0
    latest["before"] = latest["symbol"] if watch["was_seen"] else symbol
    latest["symbol"], watch["was_seen"] = symbol, True
    if not orders[latest["before"], symbol]:
        latest["sign"] = LoopSign.IMPOSSIBLE_ORDER.value
    elif latest["waited"] >= limits[symbol]:
        latest["sign"] = LoopSign.OVERDUE.value
    else:
        latest["sign"] = LoopSign.QUIET.value


@stream_kernel
def _copy(verdict: Row, to: Row) -> None:
    to["sign"], to["before"] = verdict["sign"], verdict["before"]
    to["symbol"], to["waited"] = verdict["symbol"], verdict["waited"]
