"""Finds what each pump or valve obeys: the limits of a measurement, or another switch."""

from collections.abc import Iterator

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.detectors.physics import relations
from loopwarden.detectors.physics.fitting import (
    USUAL,
    Sample,
    blank,
    covariance_of,
    fit,
    threshold_for,
)
from loopwarden.detectors.physics.relations import LAGS, RELATION, Mode
from loopwarden.detectors.physics.signals import Lag

_INTERLOCKED = 0.9  # The share of a switch's variance that its partner explains.
_LEAST_SWITCHINGS = 8
_OVERSHOOT = 0.25  # The share of its time that a pump may spend beyond the level that stops it.
_CROSSINGS = 3  # Of that level, for each time that it switches.


def limits(sample: Sample, is_own: Array) -> Iterator[Row]:
    """A pump that stops at one level and starts at another keeps that level between the two."""
    signals = sample.signals
    is_level = np.isnan(signals["switches_at"]) & (signals["wanders"] == 0) & is_own
    measured = LAGS * np.flatnonzero(is_level)
    for signal, cases in zip(sample.switches, sample.cases, strict=True) if len(measured) else ():
        # Indexed by the branch that each ends: first off, then on.
        endings = [np.flatnonzero(cases == case) for case in (0b01, 0b10)]
        if min(map(len, endings)) < _LEAST_SWITCHINGS or _is_timed(np.sort(np.hstack(endings))):
            continue
        levels = [
            (sample.terms[measured][:, rows] + sample.terms[measured + Lag.BEFORE][:, rows]) / 2
            for rows in endings
        ]
        low, middle, high = np.array(
            [np.quantile(np.nan_to_num(each), [0.25, 0.5, 0.75], axis=1) for each in levels]
        ).swapaxes(0, 1)
        spreads = np.hypot(high - low, sample.accuracy[measured])
        clarity = np.abs(middle[1] - middle[0]) / spreads.sum(axis=0)
        for best in np.argsort(-clarity, kind="stable")[: np.count_nonzero(clarity > 1)]:
            relation = blank(measured[best])
            relation["switch"], relation["mode"] = LAGS * signal, Mode.ON
            relation["switches_at"] = signals["switches_at"][signal]
            relation["side"] = np.sign(middle[:, best] - middle[::-1, best])
            relation["constant"], relation["allowance"] = middle[:, best], spreads[:, best]
            # A setpoint moves its limit, so no level at which it has switched is late.
            overshoots = [
                np.nanmax(side * (own[best] - usual), initial=0)
                for own, side, usual in zip(levels, relation["side"], middle[:, best], strict=True)
            ]
            relation["allowance"] = np.maximum(relation["allowance"], overshoots)
            errors = np.empty((len(cases), 1))
            relations.measure(np.array([relation], RELATION), sample.terms.T, errors)
            if _is_a_cause(errors[:, 0] != 0, cases, sum(map(len, endings))):
                relation["threshold"] = threshold_for(errors, sample.breaks)
                yield relation
                break


def _is_a_cause(is_past: Array, cases: Array, switchings: int) -> bool:
    """A flow is past its middle whenever its pump runs, and noise keeps crossing any level."""
    crossings = np.count_nonzero(is_past[1:] & ~is_past[:-1])
    is_brief = all(np.mean(is_past[cases == case]) < _OVERSHOOT for case in (0b00, 0b11))
    return is_brief and bool(crossings <= _CROSSINGS * switchings)


def _is_timed(switchings: Array) -> bool:
    """Whether a timer ends one of its states, as it does a backwash."""
    stays = np.diff(switchings)
    ranges = (np.quantile(each, [1 - USUAL, USUAL]) for each in (stays[::2], stays[1::2]))
    return any(long - short <= 1 < short / _LEAST_SWITCHINGS for short, long in ranges)


def interlocks(sample: Sample) -> Iterator[Row]:
    """A switch that only ever moves with others, as a lamp does with its pump, is tied to them."""
    columns = LAGS * sample.switches
    is_switch = np.isin(np.arange(len(sample.terms)), columns)
    covariance = (
        covariance_of(sample, is_switch)[np.ix_(columns, columns)] if len(columns) else np.eye(0)
    )
    shares = covariance**2 / np.outer(covariance.diagonal(), covariance.diagonal())
    np.fill_diagonal(shares, 0)
    for column, own in zip(columns.tolist(), shares, strict=True):
        # With two partners, the one that strays is outvoted.
        for partner in np.argsort(-own, kind="stable")[:2]:
            if own[partner] > _INTERLOCKED:
                relation = fit(sample, column, (int(columns[partner]),), may_branch=False)
                if relation is not None:
                    yield relation
