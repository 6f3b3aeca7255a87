"""Labelled continuous-time Markov models (Lefebvre et al., definition 2)."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.markov.arrays import Floats, Indices, Mask, row_starts

SILENT = -1

# Far beyond any plant, and narrow enough that a product of a few rates stays a normal float.
SLOWEST_RATE, FASTEST_RATE = 1e-30, 1e30

# Thirds typed as 0.333333 pass; a forgotten state does not.
INITIAL_SUM_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Jump:
    """A move from one state to another, with its rate and the label that it shows, if any."""

    source: str
    target: str
    rate: float | None = None
    """Per unit of time. None in an automaton, which has no rates."""
    label: str | None = None
    """What the monitor sees. None if the jump is silent."""
    event: str | None = None
    """Names what physically happens. One new sensor would see all the jumps of one event."""

    @property
    def event_name(self) -> str:
        return self.event or f"{self.source} -> {self.target}"


class JumpTable(NamedTuple):
    """Jumps as columns. Those out of state `i` are the rows from `starts[i]` to `starts[i + 1]`."""

    starts: Indices
    source: Indices
    target: Indices
    label: Indices
    rate: Floats

    def only(self, kept: Mask) -> "JumpTable":
        source = self.source[kept]
        starts = row_starts(source, len(self.starts) - 1)
        return JumpTable(starts, source, self.target[kept], self.label[kept], self.rate[kept])


class Model:
    """A plant and its attacks. Each attack is the set of states in which it is under way.

    `initial` is one state, several equally likely ones, or a probability for each. `sets` names
    further sets of states to analyse that are not attacks. If `states` is given, jumps may name no
    others. A jump of rate zero never happens, and is left out.

    >>> model = Model(
    ...     [Jump("ok", "ok", 1.0, "beat"), Jump("ok", "jammed", 0.01), Jump("jammed", "ok", 0.5)],
    ...     initial="ok",
    ...     attacks={"jam": ["jammed"]},
    ... )
    >>> model.states, model.labels
    (('ok', 'jammed'), ('beat',))
    """

    def __init__(
        self,
        jumps: Iterable[Jump],
        initial: str | Sequence[str] | Mapping[str, float],
        attacks: Mapping[str, Collection[str]] | None = None,
        sets: Mapping[str, Collection[str]] | None = None,
        states: Iterable[str] | None = None,
    ) -> None:
        jumps = list(jumps)
        if states is None:
            states = [jump.source for jump in jumps] + [jump.target for jump in jumps]
            if all(state.isdecimal() for state in states):
                states.sort(key=lambda number: (len(number), number))
        self.states = tuple(dict.fromkeys(states))
        if not self.states:
            raise InputError("the model has no states; give it some jumps")
        self._numbers = {state: number for number, state in enumerate(self.states)}
        self.has_rates = not jumps or any(jump.rate is not None for jump in jumps)
        for position, jump in enumerate(jumps, start=1):
            self._check(jump, f"jump {position} (from {jump.source!r} to {jump.target!r})")

        possible = (jump for jump in jumps if jump.rate != 0)
        self.jumps = tuple(sorted(possible, key=lambda jump: self._numbers[jump.source]))
        self.labels = tuple(sorted({jump.label for jump in jumps if jump.label}))
        self.table = self._tabulate()
        self.initial = self._check_initial(initial)
        self.attacks = self._check_groups(attacks or {}, "attack")
        self.sets = self._check_groups(sets or {}, "set")
        for name in self.attacks.keys() & self.sets.keys():
            raise InputError(f"{name!r} names both an attack and a set; rename one")

    def mask(self, states: Collection[str], place: str = "set of states") -> Mask:
        """For each state of the model, whether it is among `states`."""
        if isinstance(states, str):
            raise InputError(f"{place}: expected a list of states, such as [{states!r}]")
        mask = np.zeros(len(self.states), dtype=np.bool_)
        mask[[self._number(state, place) for state in states]] = True
        return mask

    @property
    def under_attack(self) -> Mask:
        return self.mask([state for states in self.attacks.values() for state in states])

    @property
    def start(self) -> Floats:
        """The probability of each state at time 0."""
        return np.array([self.initial.get(state, 0.0) for state in self.states])

    def with_sets(
        self, attacks: Mapping[str, Collection[str]], sets: Mapping[str, Collection[str]]
    ) -> "Model":
        """The same jumps, with other attacks and sets."""
        return Model(self.jumps, self.initial, attacks, sets, self.states)

    def split_by(self, event: str) -> "Model":
        """The model with a permanent attack that starts with `event`, as diagnosis treats a fault.

        Each state gets a copy, `EVENT:STATE`, for the time after the event.
        """
        if all(jump.event_name != event for jump in self.jumps):
            raise InputError(f"unknown event {event!r}")
        after = {state: f"{event}:{state}" for state in self.states}
        if not self._numbers.keys().isdisjoint(after.values()):
            raise InputError(f"states are already named like copies, {event}:STATE")
        jumps = []
        for jump in self.jumps:
            copy = replace(jump, target=after[jump.target], event=jump.event_name)
            jumps.append(copy if jump.event_name == event else jump)
            jumps.append(replace(copy, source=after[jump.source]))
        attacks, sets = (
            {name: [*states, *(after[state] for state in states)] for name, states in kind.items()}
            for kind in (self.attacks, self.sets)
        )
        attacks[event] = list(after.values())
        return Model(jumps, self.initial, attacks, sets, [*self.states, *after.values()])

    @property
    def dead_ends(self) -> list[str]:
        """States with no jump out, which is what a misspelt target looks like."""
        return [self.states[state] for state in np.flatnonzero(np.diff(self.table.starts) == 0)]

    def require_rates(self, purpose: str) -> None:
        if not self.has_rates:
            raise InputError(f"{purpose} needs rates, and the model has none")

    def _number(self, state: str, place: str) -> int:
        if state not in self._numbers:
            raise InputError(f"{place}: unknown state {state!r}")
        return self._numbers[state]

    def _check(self, jump: Jump, place: str) -> None:
        self._number(jump.source, place)
        self._number(jump.target, place)
        if self.has_rates:
            check_rate(jump.rate, place)

    def _tabulate(self) -> JumpTable:
        codes = {label: code for code, label in enumerate(self.labels)}
        source = np.array([self._numbers[jump.source] for jump in self.jumps], dtype=np.int32)
        return JumpTable(
            starts=row_starts(source, len(self.states)),
            source=source,
            target=np.array([self._numbers[jump.target] for jump in self.jumps], dtype=np.int32),
            label=np.array([codes.get(jump.label or "", SILENT) for jump in self.jumps], np.int32),
            # Logical verdicts ask only which jumps exist, so any rate serves an automaton.
            rate=np.array([jump.rate or 1.0 for jump in self.jumps], dtype=np.float64),
        )

    def _check_initial(
        self, initial: str | Sequence[str] | Mapping[str, float]
    ) -> dict[str, float]:
        if not isinstance(initial, Mapping):
            names = {initial: None} if isinstance(initial, str) else dict.fromkeys(initial)
            initial = {state: 1 / len(names) for state in names}
        for state, probability in initial.items():
            self._number(state, "initial")
            if not (_is_number(probability) and 0 <= probability <= 1):
                raise InputError(f"initial: {probability!r} for {state!r} is not a probability")
        total = math.fsum(initial.values())
        if abs(total - 1) > INITIAL_SUM_TOLERANCE:
            raise InputError(f"initial: the probabilities add up to {total:g}, not 1")
        return {state: share / total for state, share in initial.items() if share > 0}

    def _check_groups(
        self, groups: Mapping[str, Collection[str]], kind: str
    ) -> dict[str, tuple[str, ...]]:
        for name, states in groups.items():
            if not self.mask(states, f"{kind} {name!r}").any():
                raise InputError(f"{kind} {name!r}: has no states")
        return {name: tuple(dict.fromkeys(states)) for name, states in groups.items()}


def check_rate(rate: float | None, place: str) -> None:
    if rate is None:
        raise InputError(f"{place}: has no rate")
    if not _is_number(rate) or rate != rate:
        raise InputError(f"{place}: the rate {rate!r} is not a number")
    if rate < 0:
        raise InputError(f"{place}: the rate {rate} is negative")
    if rate != 0 and not SLOWEST_RATE <= rate <= FASTEST_RATE:
        raise InputError(
            f"{place}: the rate {rate} is outside the limits of {SLOWEST_RATE} to {FASTEST_RATE}"
        )


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
