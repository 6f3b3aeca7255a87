"""A process for a look-alike, of which only the kinds of points and their rough pace are known.

Each actuator fills a tank of its own and is switched by its level. A device's slow measurements
show those levels, its quick ones follow the actuators as flows do, its settings move the levels at
which filling stops, and its switches enable it. None of this wiring comes from the real plant.
"""

from collections import defaultdict

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.core.lookalike import QUICK_SECONDS, LookAlike

_FILLING_SECONDS = 60, 3600  # So that a visitor sees something happen.
_EMPTY, _OVERFLOWING = -0.4, 1.5  # Levels are 0 and 1 at the ends of the working range.
_SETTING_EFFECT = 0.1  # On the level, of a move across the setting's own range.
_NOISE = 0.002


class Mimic:
    """Moves the points of a look-alike as a plant would."""

    def __init__(self, lookalike: LookAlike, random: np.random.Generator) -> None:
        points, self._random = lookalike.points, random
        roles = np.array([point.role for point in points], str)
        self._low = np.array([point.low for point in points])
        self._span = np.array([point.high for point in points]) - self._low
        self._seconds = np.array([point.seconds for point in points])
        self._devices = np.array([point.device for point in points], np.int64)
        self._is_actuator, self._is_switch = roles == "actuator", roles == "switch"
        self._is_setting, self._is_counter = roles == "setting", roles == "counter"
        self._is_measured = roles == "measurement"
        self._is_quick = self._is_measured & (self._seconds < QUICK_SECONDS)

        self._tanks, self._tank_devices = _plumb(lookalike)
        count = len(self._tank_devices)
        slow = np.flatnonzero(self._is_measured & ~self._is_quick)
        self._gauges = slow[np.unique(self._tanks[slow], return_index=True)[1]]
        self._filling = random.uniform(200, 900, count)
        self._filling[self._tanks[self._gauges]] = self._seconds[self._gauges]
        self._filling = np.clip(self._filling, *_FILLING_SECONDS) * random.uniform(0.8, 1.2, count)
        self._draining = self._filling * random.uniform(0.7, 1.6, count)
        self._levels, self._is_on = random.random(count), random.random(count) < 0.5
        # Each point's place in its range.
        self._places = np.where(self._is_switch, 1, random.uniform(0.1, 0.9, len(points)))
        self._places[self._is_setting], self._places[roles == "constant"] = 0.5, 0

    def step(self, is_forced: Array, forced: Array) -> Array:
        """A second passes, in which some points are held at the `forced` values."""
        seen = np.where(is_forced, (forced - self._low) / self._span, self._places)
        self._control(seen)
        held = np.flatnonzero(is_forced & self._is_actuator)
        self._is_on[self._tanks[held]] = seen[held] > 0
        self._levels += np.where(self._is_on, 1 / self._filling, -1 / self._draining)
        np.clip(self._levels, _EMPTY, _OVERFLOWING, out=self._levels)

        places, is_on = self._places, self._is_on[self._tanks]
        targets = np.where(self._is_quick, is_on, self._levels[self._tanks])
        places += self._is_measured * (targets - places) / np.maximum(self._seconds / 4, 1)
        places[self._gauges] = targets[self._gauges]
        np.copyto(places, is_on, where=self._is_actuator)
        np.copyto(places, (places + 1 / (self._seconds * self._span)) % 1, where=self._is_counter)
        noise = self._is_measured * self._random.normal(0, _NOISE, len(places))
        values: Array = self._low + self._span * (places + noise)
        return np.where(self._low >= 0, np.maximum(values, 0), values)

    def _control(self, seen: Array) -> None:
        levels, full = self._levels.copy(), np.ones(len(self._levels))
        levels[self._tanks[self._gauges]] = seen[self._gauges]
        np.add.at(
            full, self._tanks[self._is_setting], _SETTING_EFFECT * (seen[self._is_setting] - 0.5)
        )
        stopped = self._devices[self._is_switch & (seen <= 0)]
        wants_water = (levels < full) & (self._is_on | (levels < np.minimum(0, full - 0.5)))
        self._is_on = wants_water & ~np.isin(self._tank_devices, stopped)


def _plumb(lookalike: LookAlike) -> tuple[Array, Array]:
    """The tank of each point, and the device of each tank."""
    alike = defaultdict(list)
    for number, point in enumerate(lookalike.points):
        is_quick = point.role == "measurement" and point.seconds < QUICK_SECONDS
        alike[point.device, "quick" if is_quick else point.role].append(number)
    counts = [
        len(alike[device, "actuator"]) or len(alike[device, "measurement"]) or 1
        for device in range(lookalike.devices)
    ]
    firsts = np.cumsum([0, *counts])
    tanks = np.zeros(len(lookalike.points), np.int64)
    for (device, _), numbers in alike.items():
        tanks[numbers] = firsts[device] + np.arange(len(numbers)) % counts[device]
    return tanks, np.repeat(np.arange(lookalike.devices), counts)
