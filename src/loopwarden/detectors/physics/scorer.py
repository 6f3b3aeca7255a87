"""Checks the relations in each window, and names the tag that best explains the broken ones."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.text import listed
from loopwarden.core.incidents import Explanation, Finding, Severity
from loopwarden.core.plant import Kind, Plant, Tag
from loopwarden.detectors.contract import State
from loopwarden.detectors.episodes import episodes
from loopwarden.detectors.physics import relations
from loopwarden.detectors.physics.relations import LAGS, MAX_TERMS, branch_of, miss_of
from loopwarden.detectors.physics.signals import History, Reader
from loopwarden.windows.timeline import Block

NAME, BROKEN = "physics", "broken_relation"

_SETTLING_SECONDS = 10  # Pumps spin up, valves travel, and polls fall before or after they do.
# Of each relation's present alarm. The target's share comes first.
_GUILT = np.dtype([("shares", "f8", 1 + MAX_TERMS), ("window", "i8"), ("verdict", "i8")])
_GUILT_WINDOWS = 3  # After a longer pause in a relation's alarm, its suspects start afresh.


class PhysicsScorer:
    """Reports a relation that stays broken, and names the tag most likely to blame."""

    def __init__(self, plant: Plant, state: State) -> None:
        self._plant, self._signals, self._relations = plant, state["signals"], state["relations"]
        self._reader = Reader(self._signals["tag"], plant.window)
        self._history = History(self._signals)
        self._thresholds = self._relations["threshold"].copy()
        self._evidence = np.zeros(len(self._relations), relations.EVIDENCE)
        self._targets = self._signals["tag"][self._relations["target"] // LAGS]
        self._least = round(_SETTLING_SECONDS / plant.description.window_seconds)
        self._moves = plant.has_rhythm & (plant.profiles["kind"] == Kind.MEASUREMENT)
        self._guilt = np.zeros(len(self._relations), _GUILT)

    def in_alarm(self, block: Block) -> Array:
        return np.asarray(self._check(block)[-1].any(axis=1))

    def _check(self, block: Block) -> tuple[Array, Array, Array]:
        """By window: the terms, and each relation's error and whether it is broken."""
        values, breaks = self._reader.read(block)
        terms = self._history.advance(values, breaks)
        errors, sums = np.empty((2, len(terms), len(self._relations)))
        relations.measure(self._relations, terms, errors)
        relations.accumulate(errors, breaks, self._thresholds, self._least, self._evidence, sums)
        return terms, errors, sums > self._thresholds

    def score(self, block: Block) -> Iterator[Finding]:
        if not len(block.windows) or not len(self._relations):
            return
        terms, errors, is_broken = self._check(block)
        rows, numbers = np.nonzero(is_broken)
        if not len(rows):
            return
        alarms = np.column_stack([rows, numbers, block.windows["window"][rows]])
        scratch = np.zeros((3, terms.shape[1]))
        scratch[2] = np.repeat(self._signals["switches_at"], LAGS)
        read = self._signals["tag"]
        stills = (block.cells["quiet"][:, read] > 0) & self._moves[read]
        verdicts = np.empty(len(rows), np.int64)
        _blame(self._relations, terms, errors, alarms, stills, self._guilt, scratch, verdicts)

        targets = self._targets[numbers]
        times, laps = block.cells["time"][rows, targets], block.windows["lap"][rows]
        suspects, sizes = read[verdicts >> 2], np.abs(errors[rows, numbers])
        is_high, is_still = verdicts & 2 > 0, verdicts & 1 > 0
        subjects = numbers * 4 * len(read) + verdicts
        for episode in episodes(subjects, laps, times, sizes, self._plant):
            peak = episode.peak
            row, number, suspect = rows[peak], int(numbers[peak]), self._plant.tags[suspects[peak]]
            relation, target = self._relations[number], self._plant.tags[targets[peak]]
            tags = [suspect, *map(self._tag, relations.columns_of(relation))]
            names = tuple(dict.fromkeys(tag.name for tag in tags))
            seen = float(block.cells["mean"][row, targets[peak]])
            is_limit = bool(relation["side"].any())
            explain = self._explain_limit if is_limit else self._explain_equation
            reach = f"by up to {episode.limit:.3g} times the usual error"
            yield episode.finding(
                NAME,
                "missed_switching" if is_limit else BROKEN,
                relation_subject(target.name, names, is_high[peak], is_still[peak]),
                min(Severity.HIGH, self._plant.gravest_for(int(targets[peak]))),
                tuple(filter(None, [suspect.device])),
                Explanation(explain(relation, terms[row], seen, suspect), names, reach),
                related=names,
                is_still=bool(is_still[peak]),
                detail=number,
            )

    def expected(self, block: Block) -> Array:
        """What each relation expects of its target, by window. Use this or `score`, not both."""
        if not len(block.windows) or not len(self._relations):
            return np.empty((len(block.windows), len(self._relations)), np.float32)
        values, breaks = self._reader.read(block)
        terms, plain = self._history.advance(values, breaks), self._relations.copy()
        plain["allowance"], plain["side"] = 1, 0
        misses = np.empty((len(terms), len(plain)))
        relations.measure(plain, terms, misses)
        expected: Array = block.cells["mean"][:, self._targets] - misses.astype(np.float32)
        return expected

    def neighbours(self) -> dict[str, set[str]]:
        """For each tag, those with which it shares a relation."""
        found = defaultdict[str, set[str]](set)
        for relation in self._relations:
            names = {self._tag(column).name for column in relations.columns_of(relation)}
            for name in names:
                found[name] |= names
        return dict(found)

    def equation_of(self, finding: Finding) -> tuple[int, int]:
        """The position of the tag that a finding's relation predicts, and the relation's number."""
        return int(self._targets[finding.detail]), finding.detail

    def _tag(self, column: int) -> Tag:
        return self._plant.tags[int(self._signals["tag"][column // LAGS])]

    def _explain_equation(self, relation: Row, terms: Array, seen: float, suspect: Tag) -> str:
        target, *inputs = map(self._tag, relations.columns_of(relation))
        branch = branch_of(relation, terms)
        digits = 2 - math.floor(math.log10(relation["allowance"][branch]))
        expected = round(seen - miss_of(relation, branch, terms), digits) + 0.0
        sources = dict.fromkeys("its own past" if tag is target else tag.name for tag in inputs)
        reason = f"follows from {listed(list(sources), MAX_TERMS + 1)}" if sources else "is usual"
        broken = f"{target.name} reads {target.show(seen)} where {target.show(expected)} {reason}"
        if abs(seen - expected) <= relation["allowance"][branch]:
            broken = f"{target.name} has only just come back to what {reason}"
        return broken if suspect is target else f"{suspect.name} is likely false: {broken}"

    def _explain_limit(self, relation: Row, terms: Array, seen: float, suspect: Tag) -> str:
        target, branch = self._tag(relation["target"]), branch_of(relation, terms)
        return (
            f"{suspect.name} is still {suspect.show(terms[relation['switch']])} although "
            f"{target.name} reads {target.show(seen)}; in training it switched when that "
            f"{'rose' if relation['side'][branch] > 0 else 'fell'} to about "
            f"{target.show(relation['constant'][branch])}"
        )


def relation_subject(target: str, names: tuple[str, ...], is_high: bool, is_still: bool) -> str:
    """The first of `names` is the suspect.

    >>> relation_subject("LIT1", ("FIT1", "LIT1"), True, False)
    'LIT1 above what follows from FIT1, with FIT1 at fault'
    """
    inputs = " and ".join(sorted(set(names) - {target})) or "its own past"
    fault = f"{names[0]} {'standing still' if is_still else 'at fault'}"
    return f"{target} {'above' if is_high else 'below'} what follows from {inputs}, with {fault}"


@stream_kernel
def _blame(
    found: Array,
    terms: Array,
    errors: Array,
    alarms: Array,
    stills: Array,
    all_guilt: Array,
    scratch: Array,
    verdicts: Array,
) -> None:
    """For each alarm, the signal whose correction would best have mended all relations at once.

    This is the reconstruction-based contribution of Alcala and Qin (2009), summed over the alarm.
    A verdict is that signal, then a bit if the target is too high, then one if the signal is still.
    """
    pull, stiffness, middles = scratch[0], scratch[1], scratch[2]
    for alarm in range(len(alarms)):
        row, number, window = alarms[alarm, 0], alarms[alarm, 1], alarms[alarm, 2]
        relation, guilt = found[number], all_guilt[number]
        if alarm == 0 or row != alarms[alarm - 1, 0]:
            _weigh(found, terms[row], errors[row], pull, stiffness)
        is_running = window - guilt["window"] <= _GUILT_WINDOWS
        guilt["window"], shares, most, blamed = window, guilt["shares"], -1.0, 0
        for place in range(len(shares)):
            column = relation["terms"][place - 1] if place else relation["target"]
            if column != NONE:
                flip = 2 * (middles[column] - terms[row, column])
                mended = _mends(pull[column], stiffness[column], flip)
                shares[place] = shares[place] * is_running + mended
                if shares[place] > most:
                    most, blamed = shares[place], column
        # An alarm outlasts its last misfit, and then keeps its verdict.
        if abs(errors[row, number]) > 1 or not is_running:
            signal = (relation["switch"] if relation["side"][0] else blamed) // LAGS
            guilt["verdict"] = 4 * signal + 2 * (errors[row, number] > 0) + stills[row, signal]
        verdicts[alarm] = guilt["verdict"]


@stream_kernel
def _mends(pull: float, stiffness: float, flip: float) -> float:
    """A reading, for which `flip` is NaN, can be off by any amount. A switch only reverses."""
    best = pull / (stiffness + 1e-300) if math.isnan(flip) else flip
    # Rounded, so that the target wins when only one relation has a say.
    return float(np.float32(max(best * (2 * pull - best * stiffness), 0)))


@stream_kernel
def _weigh(found: Array, terms: Array, errors: Array, pull: Array, stiffness: Array) -> None:
    for column in range(len(pull)):
        pull[column] = stiffness[column] = 0
    for number in range(len(found)):
        relation = found[number]
        if math.isnan(errors[number]) or relation["side"][0]:
            continue
        if relation["is_tie"] and abs(errors[number]) <= 1:
            continue  # A faithful copy of a false reading is no witness for it.
        branch = branch_of(relation, terms)
        for term in range(-1, MAX_TERMS):
            column = relation["target"] if term < 0 else relation["terms"][term]
            if column != NONE:
                weight = -1.0 if term < 0 else relation["weights"][branch, term]
                slope = weight / relation["allowance"][branch]
                pull[column] += slope * errors[number]
                stiffness[column] += slope**2
