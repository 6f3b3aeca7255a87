"""A loop as a continuous-time Markov chain on setting and phase. Rates are per window."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from loopwarden.base.arrays import Array, Row
from loopwarden.detectors.contract import State
from loopwarden.detectors.observer.loops import (
    BANDS,
    CELLS,
    CELLS_PER_BAND,
    SETTINGS,
    SYMBOLS,
    actuators,
    settings_of,
    stop_tags,
)
from loopwarden.detectors.observer.orders import possible_orders
from loopwarden.detectors.observer.statistics import steps_from
from loopwarden.markov.chains import Chain

_LEAST_EXITS = 3  # A state that was left less often takes the mean rates of its setting.
# A silence is an alarm when the model gives it less than this chance, and training had none
# near it.
_RARE_SILENCE, _SILENCE_MARGIN = 1e-5, 2
_LONGEST_SILENCE_BITS = 24


def _mean_and_variance(moments: Array) -> tuple[float, float]:
    """Of some groups of times. The variance within a group is a share of its mean's square."""
    count, total, squares = moments[moments[:, 0] > 1].T
    if not len(count):
        return 1.0, 1.0
    return total.sum() / count.sum(), np.average(squares * count / total**2 - 1, weights=count)


def dynamics_of(state: State) -> list["Dynamics"]:
    return list(map(Dynamics, state["loops"], state["statistics"], state["steps"]))


class Dynamics:
    """Rates are indexed by the setting and phase before, and the setting and phase after.

    Phases are numbered through all bands. They are the cells, or cells merged.
    """

    def __init__(
        self, loop: Row, statistics: Row, steps: Array, most_phases: float = np.inf
    ) -> None:
        self.loop, self.statistics, self._steps = loop, statistics, steps
        # An Erlang time of k phases has a variance of 1/k, and no phase is shorter than a window.
        self.crossing_time, variance = _mean_and_variance(statistics["crossings"])
        most = max(min(1 / max(variance, 1e-9), self.crossing_time, most_phases), 1)
        self.phases = max(count for count in (1, 2, CELLS_PER_BAND) if count <= most)  # In a band.
        self.settings, self.size = settings_of(loop), BANDS * self.phases
        self.controlled = sum(1 << int(bit) for bit in np.flatnonzero(loop["sense"]))
        merged = (self.settings, self.size, CELLS_PER_BAND // self.phases)
        steps = steps_from(steps).reshape(SETTINGS, CELLS, SETTINGS, CELLS)
        steps = steps[: self.settings, :, : self.settings].reshape(merged + merged).sum(axis=(2, 5))
        self.time: Array = steps.sum(axis=(2, 3))
        self._jumps = steps * ~np.eye(self.time.size, dtype=bool).reshape(steps.shape)
        self.is_known: Array = self._jumps.sum(axis=(2, 3)) >= _LEAST_EXITS
        # The share of the model's randomness that the plant does not have. Noise inflates the
        # variance of a crossing, and other actuators that of a whole turn, so the lesser counts.
        jumps_in_turn = self._jumps.sum() / statistics["switchings"][0]
        turn_variance = _mean_and_variance(statistics["turns"])[1]
        self.regularity = float(
            np.clip(1 - min(variance * self.phases, turn_variance * jumps_in_turn), 0, 1)
        )

    def within(self, states: int) -> "Dynamics":
        """The same loop with so few phases that it has at most this many states."""
        return Dynamics(self.loop, self.statistics, self._steps, states / (self.settings * BANDS))

    def with_rates(self, rates: Array) -> "Dynamics":
        """The loop if it ran by other rates, under the same observer."""
        other = copy(self)
        other.silence_limits, other.rests = self.silence_limits, self.rests
        other.rates = self._allowed(rates)
        other.shares = other.chain.long_run.reshape(self.time.shape)
        return other

    @property
    def chain(self) -> Chain:
        """States are numbered `setting * size + phase`. It starts in the commonest."""
        start = np.arange(self.time.size) == (self.time * self.is_known).argmax()
        return Chain(csr_array(self.rates.reshape(len(start), -1)), start.astype(float))

    @cached_property
    def orders(self) -> Array:
        return possible_orders(self.loop, self.statistics)

    @cached_property
    def symbols(self) -> Array:
        """By setting and phase."""
        return np.add.outer(np.arange(self.settings) * BANDS, np.arange(self.size) // self.phases)

    @property
    def cycle(self) -> float:
        """The mean time from one start of the first actuator to the next."""
        return float(2 * self.time.sum() / self.statistics["switchings"][0])

    def share_on(self, bit: int) -> float:
        """The share of time for which an actuator is on."""
        return float((np.arange(self.settings) >> bit & 1) @ self.shares.sum(axis=1))

    @property
    def spread(self) -> float:
        """The standard deviation of the plant's times, as a share of the model's."""
        # Times are counted in windows, so none is known more closely than to one.
        rounding = self.phases / self.crossing_time**2
        return float(np.sqrt(np.clip(1 - self.regularity, min(rounding, 1), 1)))

    @property
    def absence(self) -> tuple[float, float]:
        """The share of time for which the loop is stopped or unread, and the mean wait then."""
        _, total, squares = self.statistics["absences"]
        return float(total / (total + self.time.sum())), float(squares / (2 * total or 1))

    @property
    def stop_rate(self) -> float:
        """How often the plant stops for longer than the loop's value normally rests."""
        share, rest = self.absence
        return share / (2 * rest) if stop_tags(self.loop) and rest > self.crossing_time else 0.0

    @cached_property
    def rates(self) -> Array:
        """Counted where training went, and extended to where only an attack leads."""
        rates = self.uncontrolled.copy()
        for bit in range(len(actuators(self.loop))):
            setting, phase = np.nonzero(self._is_overdue(bit))
            rates[setting, phase] = 0
            rates[setting, phase, setting ^ 1 << bit, phase] = 1
        rates[self.is_known] = self._jumps[self.is_known] / self.time[self.is_known, None, None]
        return self._allowed(rates)

    def _allowed(self, rates: Array) -> Array:
        allowed: Array = rates * self.orders[self.symbols[:, :, None, None], self.symbols]
        return allowed

    @property
    def flows(self) -> Array:
        """How often in a window training made each jump, even from states that it seldom saw."""
        return self._allowed(self._jumps / self.time.sum())

    @cached_property
    def rests(self) -> Array:
        """By setting and phase: the value stays here for longer than it takes to cross a band."""
        mask: Array = self.is_known & (self.rates.sum(axis=(2, 3)) * self.crossing_time < 1)
        return mask

    @cached_property
    def shares(self) -> Array:
        """The share of time in each state, which is where attacks find the loop."""
        time: Array = self.time * self.is_known
        return time / int(time.sum())

    @cached_property
    def uncontrolled(self) -> Array:
        """The mean rates of each setting, had the measurement switched nothing."""
        setting, phase, after, next_phase = np.nonzero(self._jumps)
        counts = self._jumps[setting, phase, after, next_phase]
        after = after & ~self.controlled | setting & self.controlled
        by_step = np.zeros((self.settings, self.settings, 2 * self.size))
        np.add.at(by_step, (setting, after, next_phase - phase), counts)
        by_step /= np.maximum(self.time.sum(axis=1), 1)[:, None, None]
        setting, after, step = np.nonzero(by_step)
        phases = np.arange(self.size)[:, None]
        target = (phases + (step + self.size) % (2 * self.size) - self.size).clip(0, self.size - 1)
        rates = np.zeros(self._jumps.shape)
        np.add.at(rates, (setting, phases, after, target), by_step[setting, after, step])
        return rates * ~np.eye(self.time.size, dtype=bool).reshape(rates.shape)

    def _is_overdue(self, bit: int) -> Array:
        """By setting and phase: the value is past all at which this actuator kept its position."""
        overdue = np.zeros(self.time.shape, bool)
        phases, sense = np.arange(self.size), self.loop["sense"][bit]
        for position in (0, 1) if sense else ():
            here = np.arange(self.settings) >> bit & 1 == position
            seen = phases[self.is_known[here].any(axis=0)]
            if len(seen):
                leaves_high = (sense > 0) != position
                overdue[here] = phases > seen.max() if leaves_high else phases < seen.min()
        return overdue

    @cached_property
    def silence_limits(self) -> Array:
        """For each symbol, the windows after which the timed estimate gives up on normal operation.

        A label tells the symbol and hides only the phase. So the chance of a silence depends on
        nothing but its length, and the threshold on that chance is a time that can be found once.
        """
        shape = (self.settings * BANDS, self.phases)
        within = np.einsum("ipiq->ipq", self.rates.reshape(shape + shape))
        staying = 1 - self.rates.reshape(*shape, -1).sum(axis=2).clip(max=1)
        powers = [within + staying[:, :, None] * np.eye(self.phases)]
        for _ in range(_LONGEST_SILENCE_BITS - 1):
            powers.append(powers[-1] @ powers[-1])
        survival, windows = np.ones((*shape, 1)), np.ones(shape[0], np.int64)
        for bit in reversed(range(_LONGEST_SILENCE_BITS)):
            longer = powers[bit] @ survival
            is_likely = longer.max(axis=(1, 2)) > _RARE_SILENCE
            survival[is_likely] = longer[is_likely]
            windows += is_likely << bit

        # Of a symbol that training hardly saw, nothing is expected but what any other does.
        limits = (windows * self.is_known.reshape(shape).any(axis=1)).reshape(-1, BANDS)
        most = np.where(limits.any(axis=1), limits.max(axis=1), limits.max())
        limits = np.where(limits > 0, limits, most[:, None])
        limits = np.pad(limits, ((0, SETTINGS - self.settings), (0, 0)))
        longest = np.pad(self.statistics["longest"].reshape(SETTINGS, BANDS), ((0, 0), (1, 1)))
        nearby = np.maximum.reduce([longest[:, :-2], longest[:, 1:-1], longest[:, 2:]])
        longer_of_both: Array = np.maximum(limits, _SILENCE_MARGIN * nearby)
        return longer_of_both.reshape(SYMBOLS)
