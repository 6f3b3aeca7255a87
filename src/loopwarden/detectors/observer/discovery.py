"""Finds control loops in normal data.

A measurement *switches* an actuator if the actuator leaves each position when the measurement is at
one extreme of the values that it has in that position, and the new position drives it back. Other
actuators join the loop if they change the measurement's drift.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import kernel
from loopwarden.detectors.observer.bands import lay_bands, range_of
from loopwarden.detectors.observer.loops import (
    FIRST_ACTUATOR,
    FIRST_STOP_TAG,
    LOOP,
    MAX_ACTUATORS,
    MAX_STOP_TAGS,
    MEASUREMENT,
    actuators,
)

_LEAST_CYCLES = 8  # With fewer, an order that was not seen is no surprise.
LEAST_SWITCHINGS = 10
# The share of the time in a position that may be spent beyond the value at which it is left. It is
# nil for a fixed threshold that is sampled finely, and a half for an unrelated measurement.
_MOST_BEYOND = 0.15
# A flow or pressure that leaps when a pump starts is its effect, however well it predicts it.
_MOST_LEAP = 3.0
_LEAST_EFFECT = 0.25  # Of that of the loop's first actuator.
_LEAST_T_SQUARED = 30.0
_TWIN_CORRELATION, _COPY_CORRELATION = 0.97, 0.999
_SAMPLED_STAYS, _SAMPLED_SWITCHINGS, _SAMPLED_STEPS = 1024, 256, 50_000
_SKETCHED_WINDOWS, _COMPARED = 128, 8
_NEIGHBOURS = 300  # A loop's tags lie within this many of each other, in the order of the model.

# A stop is rare, is no brief pause, and holds the loop still through its second half.
_CYCLES_PER_STOP, _MOST_STOPPED_SHARE, _SHORTEST_STOP_CYCLES = 4, 0.2, 0.25


class Stretch(NamedTuple):
    """Some tags by window. A value that is not known is NaN, as is a whole row at each gap."""

    tags: Array
    values: Array  # By tag and window.
    is_switch: Array


class _Switch:
    def __init__(self, tag: int, values: Array) -> None:
        known = np.isfinite(values)
        states, counts = np.unique(values[known], return_counts=True)
        # A valve may have a third, passing state.
        self.tag, self.middle = tag, float(states[np.argsort(-counts)[:2]].mean())
        self.on, self.known = values > self.middle, known[:-1] & known[1:]
        self.flips = self.known & (self.on[:-1] != self.on[1:])
        self.count = int(np.count_nonzero(self.flips))


class _Trigger(NamedTuple):
    beyond: float
    switch: _Switch
    sense: int


class _Member(NamedTuple):
    switch: _Switch
    sense: int
    twin: int


def find_loops(recording: Stretch) -> Array:
    is_usable = np.isfinite(recording.values).any(axis=1)
    rows = np.flatnonzero(recording.is_switch & is_usable)
    switches = [_Switch(int(recording.tags[row]), recording.values[row]) for row in rows]
    busy = [switch for switch in switches if switch.count >= LEAST_SWITCHINGS]
    measured = np.flatnonzero(~recording.is_switch & is_usable)
    triggers: dict[int, list[_Trigger]] = defaultdict(list)
    originals = _Originals(recording.values)
    for switch in busy:
        near = measured[np.abs(recording.tags[measured] - switch.tag) <= _NEIGHBOURS]
        if len(near) and (found := _trigger(switch, recording.values, near)):
            triggers[originals.of(found[0])].append(found[1])

    loops = []
    busy_tags = np.array([switch.tag for switch in busy])
    counts = np.array([switch.count for switch in switches])
    for row, candidates in sorted(triggers.items()):
        tag, values = int(recording.tags[row]), recording.values[row]
        others = [busy[each] for each in np.flatnonzero(np.abs(busy_tags - tag) <= _NEIGHBOURS)]
        if members := _members(tag, values, candidates, others):
            loop = _loop(tag, values, members)
            is_rare = (counts > 0) & (counts <= members[0].switch.count / _CYCLES_PER_STOP)
            rare = [switches[each] for each in np.flatnonzero(is_rare)]
            _add_stop_tags(loop, values, [member.switch for member in members], rare)
            loops.append(loop)
    return np.array(loops, LOOP)


class _Originals:
    """A value may be recorded twice, as in an I/O stream and in its controller.

    A sketch of each measurement picks the few that are worth comparing in full.
    """

    def __init__(self, values: Array) -> None:
        self._values, self._rows = values, list[int]()
        self._windows = _spread(np.arange(values.shape[1]), _SKETCHED_WINDOWS)
        self._sketches = np.empty((len(values), len(self._windows)), np.float32)

    def of(self, row: int) -> int:
        """The first row that was asked about and of which this is a copy, or else this."""
        sketch = self._values[row, self._windows].astype(np.float64)
        known = np.isfinite(sketch)
        sketch = np.where(known, sketch - sketch[known].sum() / max(known.sum(), 1), 0)
        self._sketches[len(self._rows)] = sketch / (np.linalg.norm(sketch) or 1)
        sketches = self._sketches[: len(self._rows) + 1]
        unlikeness = -np.abs(np.einsum("ij,j->i", sketches[:-1], sketches[-1]))
        for place in sorted(np.argsort(unlikeness)[:_COMPARED].tolist()):
            if _is_copy(self._values[self._rows[place]], self._values[row]):
                return int(self._rows[place])
        if row not in self._rows:
            self._rows.append(row)
        return row


def _is_copy(values: Array, others: Array) -> bool:
    known = _spread(np.flatnonzero(np.isfinite(values + others)), _SAMPLED_STAYS)
    if len(known) < LEAST_SWITCHINGS:
        return False
    (variance, shared), (_, other_variance) = np.cov(values[known], others[known])
    return bool(shared**2 > _COPY_CORRELATION**2 * variance * other_variance)


def _spread(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most) or 1]


def _trigger(switch: _Switch, values: Array, measured: Array) -> tuple[int, _Trigger] | None:
    """The measurement that best tells when `switch` flips."""
    found = np.empty((2, 4, len(measured)))
    for position in (False, True):
        here = switch.known & (switch.on[:-1] == position)
        stays = _spread(np.flatnonzero(here & ~switch.flips), _SAMPLED_STAYS)
        flips = _spread(np.flatnonzero(here & switch.flips), _SAMPLED_SWITCHINGS)
        if not len(stays) or not len(flips):
            return None
        _summarise(values, measured, stays, flips, found[int(position)])
    ranks, drifts, steps, leaps = found.swapaxes(0, 1)
    sense = np.where(ranks[0] > ranks[1], 1, -1)
    beyond = (1 - np.abs(ranks[0] - ranks[1])) / 2
    is_possible = sense * (drifts[1] - drifts[0]) < 0
    is_possible &= sum(leaps) <= _MOST_LEAP * sum(steps)
    best = int(np.argmin(np.where(is_possible, beyond, 1)))
    if not is_possible[best] or beyond[best] > _MOST_BEYOND:
        return None
    return int(measured[best]), _Trigger(float(beyond[best]), switch, int(sense[best]))


@kernel
def _summarise(values: Array, measured: Array, stays: Array, flips: Array, found: Array) -> None:
    """For each measurement in one position of a switch, a column of `found`."""
    for column, row in enumerate(measured):
        found[0, column] = _share_below(values[row], stays, flips)
        found[1, column], found[2, column] = _mean_steps(values[row], stays)
        found[3, column] = _mean_steps(values[row], flips)[1]


@kernel
def _mean_steps(values: Array, starts: Array) -> tuple[float, float]:
    """With their signs, and without. One that is not known counts as none."""
    signed = absolute = 0.0
    for start in starts:
        step = values[start + 1] - values[start]
        if math.isfinite(step):
            signed += step
            absolute += abs(step)
    return signed / len(starts), absolute / len(starts)


@kernel
def _share_below(values: Array, stays: Array, flips: Array) -> float:
    """The mean share of the values at `stays` below one at `flips`, a tie counting half."""
    staying, known = np.empty(len(stays), values.dtype), 0
    for stay in stays:
        if math.isfinite(values[stay]):
            staying[known] = values[stay]
            known += 1
    halves = pairs = 0
    for flip in flips:
        mark = values[flip]
        if math.isfinite(mark):
            pairs += known
            for place in range(known):
                halves += (staying[place] < mark) + (staying[place] <= mark)
    return halves / 2 / pairs if pairs else 0.5


def _members(
    tag: int, values: Array, triggers: list[_Trigger], switches: list[_Switch]
) -> list[_Member]:
    """The loop's actuators, chosen one by one for the drift that they explain."""
    senses = {trigger.switch: trigger.sense for trigger in triggers}
    steps = np.diff(values)
    known = _spread(np.flatnonzero(np.isfinite(steps)), _SAMPLED_STEPS)
    steps = steps[known] - steps[known].mean()
    positions = np.array([switch.on[:-1][known] for switch in switches], np.float32)
    positions -= positions.mean(axis=1, keepdims=True)
    sizes = np.einsum("ij,ij->i", positions, positions)
    is_open = np.array([each in senses and each.count >= 2 * _LEAST_CYCLES for each in switches])
    members: list[_Member] = []
    least_effect = 0.0
    while len(members) < MAX_ACTUATORS:
        # What is left of each switch, once the members' positions are taken out of it.
        left = np.einsum("ij,ij->i", positions, positions)
        is_open &= left > (1 - _TWIN_CORRELATION**2) * sizes
        effects = np.divide(positions @ steps, left, np.zeros(len(left)), where=is_open)
        gains = effects**2 * left
        gains *= (np.abs(effects) > least_effect) & (gains > _LEAST_T_SQUARED * steps.var())
        if not gains.any():
            break
        best = int(gains.argmax())
        alike = (positions @ positions[best]) ** 2 >= _TWIN_CORRELATION**2 * left * left[best]
        chosen, *twins = _by_lead(tag, [switches[row] for row in np.flatnonzero(alike & is_open)])
        members.append(_Member(chosen, senses.get(chosen, 0), twins[0].tag if twins else NONE))
        least_effect = least_effect or _LEAST_EFFECT * abs(effects[best])
        unit = positions[best] / np.sqrt(left[best])
        steps = steps - unit * (unit @ steps)
        positions -= np.outer(positions @ unit, unit)
        is_open[:] = True
    return members


def _by_lead(tag: int, twins: list[_Switch]) -> list[_Switch]:
    """Switches that go together: first those that move first, and of those the nearest to `tag`."""

    def lags(switch: _Switch) -> bool:
        return any(
            np.count_nonzero(other.flips & ~switch.flips & (other.on != switch.on)[1:])
            > other.count / 4
            for other in twins
            if np.mean(other.on == switch.on) > 0.5
        )

    return sorted(twins, key=lambda switch: (lags(switch), abs(switch.tag - tag)))


def _loop(tag: int, values: Array, members: list[_Member]) -> Row:
    loop: Row = np.zeros(1, LOOP)[0]
    lay_bands(loop, *range_of(values))
    loop["tags"] = loop["twin"] = NONE
    loop["tags"][MEASUREMENT] = tag
    for place, (switch, sense, twin) in enumerate(members):
        loop["tags"][FIRST_ACTUATOR + place] = switch.tag
        loop["middle"][FIRST_ACTUATOR + place] = switch.middle
        loop["sense"][place], loop["twin"][place] = sense, twin
    return loop


def _add_stop_tags(
    loop: Row, values: Array, members: list[_Switch], switches: list[_Switch]
) -> None:
    """Name the rare switches that show the plant to be stopped, if training has such a stop."""
    cycles = members[0].count / 2
    stops = []
    for switch in switches:
        if switch.tag in actuators(loop):
            continue
        when_on = bool(switch.on[1:][switch.known].mean() < 0.5)
        stopped = (switch.on == when_on) & np.append(switch.known, False)
        spans = np.flatnonzero(np.diff(stopped, prepend=False, append=False)).reshape(-1, 2)
        if not len(spans) or stopped.mean() > _MOST_STOPPED_SHARE:
            continue
        if np.median(np.diff(spans)) < _SHORTEST_STOP_CYCLES * len(values) / cycles:
            continue
        settled = [slice((start + end) // 2, end) for start, end in spans]
        if all(
            _is_still(loop, values[span], [each.on[span] for each in members]) for span in settled
        ):
            stops.append((stopped, switch, when_on))
    # A second tag must agree, so that one forged switch cannot send the observer to sleep.
    stops.sort(key=lambda stop: -np.count_nonzero(stop[0]))
    agreeing = [stop for stop in stops if stop[0][stops[0][0]].mean() >= _TWIN_CORRELATION]
    agreeing.sort(key=lambda stop: (stop[0].argmax(), stop[1].tag))
    for place, (_, switch, when_on) in enumerate(agreeing[:MAX_STOP_TAGS]):
        loop["tags"][FIRST_STOP_TAG + place] = switch.tag
        loop["middle"][FIRST_STOP_TAG + place] = switch.middle
        loop["stopped_when_on"][place] = when_on


def _is_still(loop: Row, values: Array, positions: list[Array]) -> bool:
    known = np.isfinite(values)
    if not known.any():
        return False
    return np.ptp(values[known]) < loop["band_width"] and not any(
        on[known].any() and not on[known].all() for on in positions
    )
