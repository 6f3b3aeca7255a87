"""Who asks what of the controllers and when, in either protocol."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.simulator.points import (
    COLUMN,
    HMI,
    POINTS,
    SETPOINT_BASE,
    STAGES,
    Point,
    controller,
    neighbours,
)
from loopwarden.simulator.scenario import Attack, Scenario
from loopwarden.simulator.traffic import Exchanges, Link

_READINGS, _SWITCHES, _SETPOINTS = ("holding", 0), ("coil", 0), ("holding", SETPOINT_BASE)
_POLLING_SECONDS = {_READINGS: 1, _SWITCHES: 1, _SETPOINTS: 5}
_RATES = {"flood": 400, "scan": 20, "rogue_client": 0.5}
_GREETING_LEAD = 0.02  # How long before its first request a client connects.


class Dialect(Protocol):
    """How one protocol greets, polls, writes and scans."""

    port: int

    def greeting(self, link: Link, time: float) -> Iterator[Exchanges]:
        """What a client says before it can ask anything."""

    def polls(self, link: Link, times: Array, points: Sequence[Point], values: Array) -> Exchanges:
        """`values` has a row for each time and a column for each point."""

    def write(self, link: Link, time: float, point: Point, value: float) -> Exchanges: ...

    def scan(self, link: Link, times: Array) -> Iterator[Exchanges]:
        """A question for the device's identity, then reads of things that it lacks."""


def exchanges(
    dialect: Dialect,
    scenario: Scenario,
    history: Array,
    span: tuple[int, int],
    random: np.random.Generator,
) -> Iterator[Exchanges]:
    """All that is asked from the first second of `span` up to the second."""
    start, end = span
    for stage in STAGES:
        link = _link(dialect, HMI, stage)
        if start == 0:
            yield from dialect.greeting(link, 0.05 * stage - _GREETING_LEAD)
        for turn, (block, period) in enumerate(_POLLING_SECONDS.items()):
            seconds = np.arange(start + -start % period, end, period)
            times = seconds + 0.05 * stage + 0.012 * turn + random.uniform(0, 0.004, len(seconds))
            if points := neighbours(stage, block):
                yield _polls(dialect, link, times, points, history)
    for write in scenario.writes:
        if start <= write.time < end:
            point = POINTS[COLUMN[write.point]]
            link = _link(dialect, write.client, point.stage)
            yield dialect.write(link, write.time, point, write.value)
    for number, attack in enumerate(scenario.attacks):
        if attack.name in _RATES:
            link = _link(dialect, attack.client, attack.stage)._replace(port=50_000 + number)
            yield from (each.between(*span) for each in _hostile(dialect, attack, link, history))


def _link(dialect: Dialect, client: str, stage: int) -> Link:
    return Link(client, controller(stage), 49_200 + stage, dialect.port)


def _polls(
    dialect: Dialect, link: Link, times: Array, points: Sequence[Point], history: Array
) -> Exchanges:
    values = history[times.astype(np.int64)[:, None], [COLUMN[point.name] for point in points]]
    return dialect.polls(link, times, points, values)


def _hostile(dialect: Dialect, attack: Attack, link: Link, history: Array) -> Iterator[Exchanges]:
    times = np.arange(attack.start + 0.5, attack.end, 1 / _RATES[attack.name])
    yield from dialect.greeting(link, times[0] - _GREETING_LEAD)
    if attack.name == "scan":
        yield from dialect.scan(link, times)
    else:
        yield _polls(dialect, link, times, neighbours(attack.stage, _READINGS), history)
