"""How the rule "alarm while an attack's probability is at least P" performs, by simulation."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv, logit, ndtri, stdtrit

from loopwarden.base.errors import InputError
from loopwarden.markov.arrays import Floats, Indices, Mask, row_starts
from loopwarden.markov.chains import Chain
from loopwarden.markov.detection import UNREACHABLE, Detection
from loopwarden.markov.figures import Undefined
from loopwarden.markov.model import SILENT, JumpTable, Model
from loopwarden.markov.timed.belief import empty_belief
from loopwarden.markov.timed.silence import SilenceTables
from loopwarden.markov.timed.trials import (
    OUTCOME,
    RUN_START,
    Ending,
    History,
    Monitor,
    follow_history,
    run_trials,
)
from loopwarden.markov.verifier import Regions

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2

# An attack that is neither over nor detected after this many jumps counts as undecided.
MOST_JUMPS = 20_000

# Trials stop early once they have used, on average, this many jumps for each that was asked for.
JUMP_BUDGET_PER_TRIAL = 2_000
TRIALS_PER_BATCH = 100

# Attack-free time is sampled in stretches of this many jumps, on average.
STRETCH_JUMPS = 200

# No stay is longer than this many times the mean of the slowest jump, short of a chance of 1e-400.
LONGEST_STAY = 1_000

# The history grows until four times as much of it hardly changes the log-odds in a few pilot runs.
# The change must be shrinking too: faint evidence adds up unnoticed for a long time.
SHORTEST_HISTORY, HISTORY_GROWTH = 50, 4
PILOT_RUNS = 100
NEGLIGIBLE_LOG_ODDS = 0.02
ROUNDING_IN_LOG_ODDS = 1e-6

MAX_TRIALS = 10_000_000
MAX_HISTORY = 10_000_000


@dataclass(frozen=True)
class Rule:
    """The probability from which to alarm, and how to simulate that."""

    threshold: float
    trials: int = 2_000
    max_history: int = 12_800
    """The most jumps that are simulated before a trial, for a monitor that forgets slowly."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 1:
            raise InputError(f"the threshold must be above 0 and at most 1, not {self.threshold}")
        for name, least, most in (("trials", 2, MAX_TRIALS), ("max_history", 1, MAX_HISTORY)):
            if not least <= getattr(self, name) <= most:
                raise InputError(f"{name} must be from {least} to {most:,}")


@dataclass(frozen=True)
class Interval:
    """An estimate, and its 95% confidence interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class RuleResult:
    """How often and how soon a rule detects an attack, and how often it alarms falsely."""

    threshold: float
    trials: int
    undecided_trials: int
    """Cut short. They count as missed in the estimate, and as detected at the interval's top."""
    history_suffices: bool
    """If not, the figures are those of a monitor that has watched for only `max_history` jumps."""
    detection_probability: Interval | Undefined
    delay_if_detected: Interval | Undefined
    false_alarm_rate: Interval | Undefined
    """Alarms raised while no attack is under way, per unit of such time."""
    false_alarm_share: Interval | Undefined
    """The share of attack-free time that is spent in alarm."""


class Trials(NamedTuple):
    """The outcomes of some simulated attacks."""

    outcomes: np.ndarray
    history_suffices: bool = True


class RuleSimulation:
    """Tries a rule on simulated runs of a model."""

    def __init__(self, model: Model, rule: Rule) -> None:
        model.require_rates("a threshold")
        self._model, self._rule, jumps = model, rule, model.table
        self._chain = Chain.of_jumps(jumps.starts, jumps.target, jumps.rate, model.start)
        tables = SilenceTables(model)
        self._longest_stay = LONGEST_STAY / jumps.rate.min()
        if self._longest_stay > tables.longest:
            span = tables.longest * tables.clock / LONGEST_STAY
            raise InputError(
                f"a threshold is simulated only for rates within a factor of {span:.0e}"
            )
        self._silence = tables.covering(self._longest_stay)

    def result(self, watched: Mask) -> RuleResult:
        (episodes, suffices), stretches = self._episodes(watched), self._stretches(watched)
        delays = episodes["first_alarm"][np.isfinite(episodes["first_alarm"])]
        undecided = int((episodes["jumps"] == MOST_JUMPS).sum())
        return RuleResult(
            self._rule.threshold,
            len(episodes),
            undecided,
            suffices and (isinstance(stretches, Undefined) or stretches.history_suffices),
            proportion(len(delays), undecided, len(episodes)) if len(episodes) else UNREACHABLE,
            _mean(delays) if len(delays) > 1 else Undefined("fewer than two trials were detected"),
            stretches if isinstance(stretches, Undefined) else _alarm_rate(stretches.outcomes),
            stretches if isinstance(stretches, Undefined) else _alarm_share(stretches.outcomes),
        )

    def _episodes(self, watched: Mask) -> Trials:
        """Trials from entries into `watched`, weighted as the computed figures are."""
        entry = Detection(self._chain, Regions(watched, watched))
        if entry.weighting == "long-run flow":
            history = self._history(self._chain.long_run, from_start=False)
        else:
            history = self._history(entry.time_before_entry, from_start=True)
        back = history.backward
        enters = watched[back.source] & ((back.target == RUN_START) | ~watched[back.target])
        ending = Ending(watched, True, 0.0, MOST_JUMPS, self._longest_stay)
        return self._trials(watched, history, back.rate * enters, ending)

    def _stretches(self, watched: Mask) -> Trials | Undefined:
        """Cut attack-free time into stretches at random jumps, and sample the stretches."""
        chain, normal = self._chain, ~self._model.under_attack
        lasting = normal & chain.recurrent & chain.reached(chain.start > 0, np.ones_like(normal))
        if (lasting & self._model.mask(self._model.dead_ends)).any():
            return Undefined("the attack-free plant can come to rest for ever")
        if lasting.any():
            history = self._history(chain.long_run, from_start=False)
        else:
            passing = chain.stay_in(~chain.recurrent).occupation(chain.start)
            history = self._history(passing, from_start=True)
        back, cut_chance = history.backward, 1 / STRETCH_JUMPS
        continues = (back.target != RUN_START) & normal[back.target]
        beginnings = back.rate * normal[back.source] * np.where(continues, cut_chance, 1)
        if not beginnings.any():
            return Undefined("the plant is never free of attacks")
        ending = Ending(normal, False, cut_chance, MOST_JUMPS, self._longest_stay)
        return self._trials(watched, history, beginnings, ending)

    def _history(self, occupation: Floats, from_start: bool) -> History:
        """The chain run backwards in time, for one that spends `occupation` in each state."""
        jumps, start, states = self._model.table, self._model.start, len(self._model.states)
        source = np.append(jumps.target, np.arange(states)).astype(np.int32)
        target = np.append(jumps.source, np.full(states, RUN_START)).astype(np.int32)
        label = np.append(jumps.label, np.full(states, SILENT)).astype(np.int32)
        flow = np.append(occupation[jumps.source] * jumps.rate, start * from_start)
        rows = np.flatnonzero(flow)
        rows = rows[np.argsort(source[rows], kind="stable")]
        backward = JumpTable(
            row_starts(source[rows], states), source[rows], target[rows], label[rows], flow[rows]
        )
        return History(
            backward, start, occupation / (occupation.sum() or 1), self._rule.max_history
        )

    def _trials(self, watched: Mask, history: History, weights: Floats, ending: Ending) -> Trials:
        """Trials that begin with the rows of `history.backward`, in proportion to `weights`."""
        if not weights.any():
            return Trials(np.zeros(0, OUTCOME))
        rule, jumps, random = self._rule, self._model.table, np.random.default_rng(self._rule.seed)
        belief, saved = empty_belief(len(watched)), np.zeros(len(watched), np.complex128)
        monitor = Monitor(belief, self._silence, jumps, watched, float(rule.threshold), saved)
        entries = random.choice(len(weights), rule.trials + PILOT_RUNS, p=weights / weights.sum())
        shorter = _shortened(monitor, history, entries[rule.trials :])

        outcomes, history = np.zeros(rule.trials, OUTCOME), shorter or history
        done, budget = 0, rule.trials * JUMP_BUDGET_PER_TRIAL
        while done < rule.trials and budget > 0:
            batch = slice(done, min(done + TRIALS_PER_BATCH, rule.trials))
            run_trials(monitor, history, ending, entries[batch], random, outcomes[batch])
            done, budget = batch.stop, budget - outcomes[batch]["jumps"].sum()
        return Trials(outcomes[:done], history_suffices=shorter is not None)


def _shortened(monitor: Monitor, history: History, entries: Indices) -> History | None:
    """As much of `history` as the monitor remembers, or None if it remembers more."""

    def log_odds(length: int) -> Floats:
        cut = history._replace(length=length)
        probabilities = [
            follow_history(monitor, cut, entry, np.random.default_rng(seed))
            for seed, entry in enumerate(entries)
        ]
        return np.asarray(logit(np.clip(probabilities, 1e-30, 1 - 1e-12)))

    length = min(SHORTEST_HISTORY, history.length)
    present = log_odds(length)
    change = np.abs(present - log_odds(max(length // HISTORY_GROWTH, 1))).mean()
    while length <= history.length:
        longer = log_odds(length * HISTORY_GROWTH)
        earlier_change, change = change, np.abs(longer - present).mean()
        if change <= min(NEGLIGIBLE_LOG_ODDS, max(earlier_change, ROUNDING_IN_LOG_ODDS)):
            return history._replace(length=length)
        length, present = length * HISTORY_GROWTH, longer
    return None


def proportion(successes: int, undecided: int, trials: int) -> Interval:
    """Clopper and Pearson's exact interval."""
    most = successes + undecided
    low = betaincinv(successes, trials - successes + 1, _TAIL) if successes else 0.0
    high = betaincinv(most + 1, trials - most, 1 - _TAIL) if most < trials else 1.0
    return Interval(successes / trials, float(low), float(high))


def _mean(values: Floats) -> Interval:
    mean, error = float(values.mean()), values.std(ddof=1) / math.sqrt(len(values))
    spread = float(stdtrit(len(values) - 1, 1 - _TAIL) * error)
    return Interval(mean, max(mean - spread, 0.0), mean + spread)


def _ratio(amounts: Floats, durations: Floats) -> Interval:
    """A ratio of sums over independent stretches, with its interval by the delta method."""
    ratio = float(amounts.sum() / durations.sum())
    error = (amounts - ratio * durations).std(ddof=1) * math.sqrt(len(amounts)) / durations.sum()
    spread = float(ndtri(1 - _TAIL) * error)
    return Interval(ratio, max(ratio - spread, 0.0), ratio + spread)


def _alarm_share(stretches: np.ndarray) -> Interval:
    share = _ratio(stretches["time_in_alarm"], stretches["duration"])
    # With no stretch in alarm the spread is nil, which says little of stretches not drawn.
    unseen = proportion(0, 0, len(stretches)).high
    low, high = min(share.low, 1 - unseen), max(share.high, unseen)
    return Interval(min(share.estimate, 1.0), low, min(high, 1.0))


def _alarm_rate(stretches: np.ndarray) -> Interval:
    """The wider of the delta method's interval and Poisson's, which holds for few events."""
    counts, durations = stretches["alarms_raised"], stretches["duration"]
    ratio, count, time = _ratio(counts, durations), int(counts.sum()), float(durations.sum())
    low = float(gammaincinv(count, _TAIL)) / time if count else 0.0
    high = float(gammaincinv(count + 1, 1 - _TAIL)) / time
    return Interval(ratio.estimate, min(ratio.low, low), max(ratio.high, high))
