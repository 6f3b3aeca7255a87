"""A one-class SVM (Schölkopf et al. 2001) whose cost does not grow with the rows.

Rows are snapped to a grid much finer than the kernel, and the exact SVM is fitted on the occupied
grid points. There are a few hundred of those however long the training, and a rare state counts as
much as a common one, so a shutdown that was seen once lies inside the boundary.

Features are in units of the kernel's width. A score is a distance outside the boundary.
"""

import math
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.jit import stream_kernel

GRID = 0.5
PERIODS = 12  # Training is cut into this many, which are held out in turn.
_GAMMA = 0.5
_LEAST_THRESHOLD = 1.25  # About one unit beyond the outermost grid point.
_MARGIN = 1.3
_ONE_OFF_PERIODS = 2  # An event that happened once must not blind the detector.
_FAR = 40.0  # Every kernel value has underflowed.


class Boundary(NamedTuple):
    """A fitted one-class SVM, and the distance outside it from which it alarms."""

    vectors: Array  # The support vectors, heaviest first.
    weights: Array  # Scaled so that the decision function is 1 on the boundary.
    threshold: float


def fit(points: Array, periods: Array) -> Boundary:
    """`periods` has a bit for each period of training in which a grid point was visited."""
    worst = np.zeros(PERIODS)
    for parity in range(2):
        held_out = range(parity, PERIODS, 2)
        is_kept = periods & ~sum(1 << period for period in held_out) != 0
        if is_kept.any() and not is_kept.all():
            outside = np.zeros(np.count_nonzero(~is_kept))
            _distances(points[~is_kept], *_solve(points[is_kept]), outside)
            for period in held_out:
                worst[period] = outside[periods[~is_kept] >> period & 1 == 1].max(initial=0)
    usual = np.sort(worst)[-1 - _ONE_OFF_PERIODS]
    return Boundary(*_solve(points), max(_LEAST_THRESHOLD, _MARGIN * usual))


def _solve(points: Array) -> tuple[Array, Array]:
    if len(points) == 1:
        return points, np.ones(1)
    from sklearn.svm import OneClassSVM

    # With nu below one over the number of points, none of them may be left outside.
    svm = OneClassSVM(gamma=_GAMMA, nu=0.99 / len(points), tol=1e-4).fit(points)
    weights = svm.dual_coef_[0] / svm.offset_[0]
    order = np.argsort(-weights, kind="stable")
    return svm.support_vectors_[order], weights[order]


@stream_kernel
def _distances(points: Array, vectors: Array, weights: Array, found: Array) -> None:
    for row in range(len(points)):
        found[row] = distance(points[row], vectors, weights, 0.0)


@stream_kernel
def distance(point: Array, vectors: Array, weights: Array, of_interest: float) -> float:
    """How far `point` is outside the boundary, or 0 once it is sure to be within `of_interest`."""
    enough = math.exp(-_GAMMA * of_interest**2)
    decision = 0.0
    for vector in range(len(vectors)):
        squared = 0.0
        for axis in range(len(point)):
            squared += (point[axis] - vectors[vector, axis]) ** 2
        decision += weights[vector] * math.exp(-_GAMMA * squared)
        if decision >= enough:
            return 0.0
    return min(math.sqrt(-math.log(decision) / _GAMMA), _FAR) if decision > 0 else _FAR
