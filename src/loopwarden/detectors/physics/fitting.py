"""Fits one relation to some rows of normal operation.

Allowances and thresholds come from errors on stretches that the fit did not see.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.detectors.physics import relations
from loopwarden.detectors.physics.relations import LAGS, RELATION, Mode
from loopwarden.detectors.physics.signals import Lag

LEAST_ROWS = 100  # For a relation, and for each of its branches.
_RIDGE = 0.01  # Of the squared accuracy: no term may rest on digits that no sensor has.
_MODE_GAIN = 0.1  # In log-variance, on average.
_MODE_ROWS, _MODE_SWITCHES = 1 << 13, 64  # The most that are tried.
_FOLDS = 5
USUAL = 0.9  # The share of errors that an allowance covers.
_MARGIN, _LARGER, _LEAST_THRESHOLD = 1.5, 1.3, 3.0


@dataclass(frozen=True)
class Sample:
    """The rows of training that relations are fitted to and tried on."""

    signals: Array
    terms: Array  # By column and row.
    breaks: Array
    periods: Array  # For each row, the number of the `learn` that it came from.

    @cached_property
    def accuracy(self) -> Array:
        return np.repeat(self.signals["accuracy"], LAGS)

    @cached_property
    def folds(self) -> Array:
        sizes = np.bincount(self.periods)
        places = np.arange(len(self.periods)) - (np.cumsum(sizes) - sizes)[self.periods]
        folds: Array = places * _FOLDS // sizes[self.periods]
        return folds

    @cached_property
    def switches(self) -> Array:
        return np.flatnonzero(~np.isnan(self.signals["switches_at"]))

    @cached_property
    def cases(self) -> Array:
        """For each switch and row `2 * was_on + is_on`, or 4 where that is not known."""
        now, before = (self.terms[LAGS * self.switches + lag] for lag in (Lag.NOW, Lag.BEFORE))
        levels = self.signals["switches_at"][self.switches, None]
        cases = 2 * (before > levels) + (now > levels)
        return np.where(np.isnan(now + before), 4, cases).astype(np.uint8)

    @cached_property
    def modes(self) -> tuple[Array, Array]:
        """The busiest switches, and for each of them and each mode where it holds."""
        changes = (Mode.SWITCHED.value >> self.cases & 1).sum(axis=1)
        tried = np.argsort(-changes.astype(np.int64), kind="stable")[:_MODE_SWITCHES]
        bits = np.array(list(Mode), np.uint8)[None, :, None] >> self.cases[tried, None] & 1
        return tried, bits.reshape(-1, len(self.breaks))


def covariance_of(sample: Sample, wanted: Array) -> Array:
    """Over the rows that have most of the wanted columns. What they lack counts as average."""
    is_known = ~np.isnan(sample.terms[wanted])
    counts = is_known.sum(axis=0)
    rows = (counts > 0) & (counts >= np.median(counts))
    is_known, values = is_known[:, rows], sample.terms[wanted][:, rows]
    means = np.nansum(values, axis=1) / np.maximum(is_known.sum(axis=1), 1)
    centred = np.where(is_known, values - means[:, None], 0)
    covariance = np.diag(_RIDGE * sample.accuracy**2)
    covariance[np.ix_(wanted, wanted)] += centred @ centred.T / max(rows.sum(), 1)
    return covariance


def blank(target: int) -> Row:
    relation = np.zeros((), RELATION)[()]
    relation["target"], relation["terms"], relation["switch"] = target, NONE, NONE
    return relation


def fit(sample: Sample, target: int, terms: tuple[int, ...], may_branch: bool = True) -> Row | None:
    columns = [*terms, target]
    rows = np.flatnonzero(~np.isnan(sample.terms[columns].sum(axis=0)))
    if len(rows) < LEAST_ROWS:
        return None
    values = sample.terms[columns][:, rows]
    means = values.mean(axis=1)
    design = np.vstack([np.ones(len(rows)), values - means[:, None]])  # The target comes last.
    accuracy = np.append(0, sample.accuracy[columns])
    relation = blank(target)
    relation["terms"][: len(terms)] = terms
    branches = np.zeros(len(rows), np.uint8)
    if may_branch and (mode := _best_mode(sample, design, accuracy, rows)) is not None:
        switch, kind = divmod(mode, len(Mode))
        signal = sample.switches[sample.modes[0][switch]]
        relation["switch"], relation["mode"] = LAGS * signal, list(Mode)[kind]
        relation["switches_at"] = sample.signals["switches_at"][signal]
        branches = sample.modes[1][mode, rows]

    errors = np.full(len(sample.breaks), np.nan)
    for branch in range(branches.max() + 1):
        own = rows[branches == branch]
        weights, misses = _cross_fit(design[:, branches == branch], accuracy, sample.folds[own])
        relation["weights"][branch, : len(terms)] = weights[1:]
        relation["constant"][branch] = means[-1] + weights[0] - weights[1:] @ means[:-1]
        floor = np.sqrt(np.append(weights, 1) ** 2 @ accuracy**2)
        relation["allowance"][branch] = np.hypot(_usual(misses, sample.periods[own]), floor)
        errors[own] = misses / relation["allowance"][branch]
    relation["threshold"] = threshold_for(errors[:, None], sample.breaks)
    return relation


def _solve(moments: Array, accuracy: Array) -> Array:
    """Least squares from sums of products, for any number of them at once."""
    ridge = np.maximum(moments[..., :1, :1], 1) * np.diag(_RIDGE * accuracy[:-1] ** 2)
    ridge[..., 0, 0] = 1e-9
    weights: Array = np.linalg.solve(moments[..., :-1, :-1] + ridge, moments[..., :-1, -1:])[..., 0]
    return weights


def _best_mode(sample: Sample, design: Array, accuracy: Array, rows: Array) -> int | None:
    stride = len(rows) // _MODE_ROWS + 1
    design, holds = design[:, ::stride], sample.modes[1][:, rows[::stride]]
    products = (design[:, None] * design[None]).reshape(-1, design.shape[1])
    inside = (holds.astype(np.float64) @ products.T).reshape(-1, len(design), len(design))
    whole = design @ design.T
    sizes = inside[:, 0, 0]
    possible = np.flatnonzero(np.minimum(sizes, whole[0, 0] - sizes) >= LEAST_ROWS)
    if not len(possible):
        return None
    gains = _gain(whole, inside[possible], accuracy)
    best = int(possible[gains.argmax()])
    # Whichever switch happens to set one rare event apart seems to explain much, in one fold.
    folds = np.eye(_FOLDS)[sample.folds[rows[::stride]]].T
    wholes, insides = (
        (weights @ products.T).reshape(-1, *whole.shape) for weights in (folds, folds * holds[best])
    )
    is_borne_out = _gain(wholes, insides, accuracy) > _MODE_GAIN
    return best if gains.max() > _MODE_GAIN and is_borne_out.mean() > 0.5 else None


def _gain(whole: Array, inside: Array, accuracy: Array) -> Array:
    """How much two equations, for the rows inside a mode and the rest, do better than one."""

    def surprise(moments: Array) -> Array:
        explained = np.vecdot(_solve(moments, accuracy), moments[..., -1, :-1])
        count = np.maximum(moments[..., 0, 0], 1)
        variance = np.maximum(moments[..., -1, -1] - explained, 0) / count
        total: Array = moments[..., 0, 0] * np.log(variance + accuracy[-1] ** 2)
        return total

    gain = surprise(whole) - surprise(inside) - surprise(whole - inside)
    return np.asarray(gain / np.maximum(whole[..., 0, 0], 1))


def _cross_fit(design: Array, accuracy: Array, folds: Array) -> tuple[Array, Array]:
    """The weights from all rows, and each row's error under those from the other folds."""
    parts = [design[:, folds == fold] for fold in range(_FOLDS)]
    moments = np.array([part @ part.T for part in parts])
    whole = moments.sum(axis=0)
    # A mode that shows in one fold alone, as a single stop does, can only be judged by itself.
    others = whole - moments * (moments[:, :1, :1] < whole[0, 0] - LEAST_ROWS / 2)
    expected = np.vecdot(_solve(others, accuracy)[folds], design[:-1].T)
    return _solve(whole, accuracy), design[-1] - expected


def _usual(misses: Array, periods: Array) -> float:
    """In the period that fits worst, since a short one that was added must count in full."""
    sizes = np.bincount(periods)
    counted = np.flatnonzero(sizes >= min(LEAST_ROWS / 4, sizes.max()))
    return max(float(np.quantile(np.abs(misses[periods == each]), USUAL)) for each in counted)


def threshold_for(errors: Array, breaks: Array) -> float:
    """Above errors that last longer than any in training, and above ones that are larger."""
    longer = _MARGIN * relations.peaks(errors, breaks)[0]
    return float(max(longer, relations.peaks(_LARGER * errors, breaks)[0], _LEAST_THRESHOLD))
