"""Finds the relations that hold in some rows of normal operation.

Each measurement gets up to three equations, whose terms are chosen greedily: from the window
before, from that and the other tags now, and, if it moves too slowly to show in one window, from
recent means. A controller's copy of an I/O field is tied to that field, and takes part in nothing
else.
"""

from collections.abc import Iterator

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.detectors.physics.fitting import (
    USUAL,
    Sample,
    covariance_of,
    fit,
)
from loopwarden.detectors.physics.relations import LAGS, MAX_TERMS, RELATION
from loopwarden.detectors.physics.signals import Lag
from loopwarden.detectors.physics.switching import interlocks, limits

_LEAST_GAIN = 0.05  # The share of the remaining variance that a further term must explain.
_COPY_SHARE = 0.999  # Of its variance, that an I/O field explains.
_WIDEST = 0.8  # An allowance, in standard deviations of its target.


def find_relations(sample: Sample) -> Array:
    originals = _originals(sample)
    is_own = originals == NONE
    found = [*_equations(sample, is_own), *limits(sample, is_own), *_ties(sample, originals)]
    return np.array([*found, *interlocks(sample)], RELATION)


def _originals(sample: Sample) -> Array:
    """For each signal, the measurement in an I/O stream of which it is a copy, or NONE."""
    is_measured, is_io = np.isnan(sample.signals["switches_at"]), sample.signals["is_io"] > 0
    if not (is_measured & is_io).any():
        return np.full(len(is_io), NONE)
    is_now = np.arange(len(sample.terms)) % LAGS == Lag.NOW
    covariance = covariance_of(sample, is_now)[np.ix_(is_now, is_now)]
    variances = np.maximum(covariance.diagonal(), 1e-100)
    shares = covariance**2 / np.outer(variances, variances)
    shares *= np.outer(is_measured & ~is_io, is_measured & is_io)
    return np.where(shares.max(axis=1) > _COPY_SHARE, shares.argmax(axis=1), NONE)


def _ties(sample: Sample, originals: Array) -> Iterator[Row]:
    for copy in np.flatnonzero(originals != NONE).tolist():
        if (relation := fit(sample, LAGS * copy, (LAGS * int(originals[copy]),))) is not None:
            relation["is_tie"] = True
            yield relation


def _equations(sample: Sample, is_own: Array) -> Iterator[Row]:
    signals = sample.signals
    lags, owners = np.tile(np.arange(LAGS), len(signals)), np.arange(len(signals)).repeat(LAGS)
    is_steady = signals["wanders"][owners] == 0
    covariance = covariance_of(sample, lags != Lag.RECENT)
    slow_covariance = covariance_of(sample, lags != Lag.BEFORE)
    lags[~is_own[owners]] = NONE
    for signal in np.flatnonzero(np.isnan(signals["switches_at"]) & is_own).tolist():
        target = LAGS * signal
        choices = [
            _choose(covariance, target, lags == Lag.BEFORE),
            _choose(covariance, target, (lags == Lag.BEFORE) | (lags == Lag.NOW)),
        ]
        if is_steady[target] and _creeps(sample, target):
            choices.append(_choose(slow_covariance, target, (lags == Lag.RECENT) & is_steady))
        for terms in dict.fromkeys(choices):
            relation = fit(sample, target, terms)
            if relation is not None and (terms in choices[2:] or _tells(relation, covariance)):
                yield relation


def _tells(equation: Row, covariance: Array) -> bool:
    """One that is hardly narrower than its target's range only repeats `one_class`, and worse."""
    spread = np.sqrt(covariance[equation["target"], equation["target"]])
    return bool(equation["allowance"][0] < _WIDEST * spread or equation["switch"] != NONE)


def _creeps(sample: Sample, target: int) -> bool:
    """Whether it moves in steps too small to show. A standby pump's flow rests, and then jumps."""
    steps = np.abs(sample.terms[target] - sample.terms[target + Lag.BEFORE])
    shown = steps[steps > 2 * sample.accuracy[target]]
    return bool(len(shown) < (1 - USUAL) * len(steps) and 2 * shown.sum() < np.nansum(steps))


def _choose(covariance: Array, target: int, is_candidate: Array) -> tuple[int, ...]:
    """Forward selection, as a partial Cholesky factorisation."""
    with_target, variances = covariance[target].copy(), covariance.diagonal().copy()
    is_free = is_candidate.copy()
    is_free[target] = False
    factors, chosen = np.zeros((MAX_TERMS, len(covariance))), list[int]()
    for factor in factors:
        gains = np.where(is_free, with_target**2 / np.maximum(variances, 1e-300), 0)
        best = int(gains.argmax())
        if gains[best] <= _LEAST_GAIN * with_target[target]:
            break
        factor[:] = (covariance[best] - factors[:, best] @ factors) / np.sqrt(variances[best])
        with_target -= factor * factor[target]
        variances -= factor**2
        is_free[best] = False
        chosen.append(best)
    return tuple(sorted(chosen))
