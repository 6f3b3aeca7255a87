"""A loop as it runs while nobody moves its setpoint.

Training mixes all the setpoints that operators chose, so the learned chain draws a new threshold in
each cycle. That would give a false reading a new chance to be noticed each time. But a setpoint
outlasts most attacks, so it is drawn once, at the start.
"""

from collections import Counter

import numpy as np

from loopwarden.assess.coverage.composition import switchings_of
from loopwarden.base.arrays import Array
from loopwarden.detectors.observer.dynamics import Dynamics

_SETPOINTS = 5
# If the value crosses a phase in fewer windows, thresholds scatter because it is read so seldom.
_LEAST_WINDOWS = 2


def at_each_setpoint(loop: Dynamics) -> list[tuple[Dynamics, float]]:
    """With the share of time at each. They are quantiles of where the first actuator switched."""
    setting, phase, _, _, flow = switchings_of(loop, 0)
    flows = [flow * _is_driven(loop)[setting] * (setting & 1 == position) for position in (0, 1)]
    if loop.crossing_time < _LEAST_WINDOWS * loop.phases or not all(map(np.any, flows)):
        return [(loop, 1.0)]
    quantiles = (np.arange(_SETPOINTS) + 0.5) / _SETPOINTS
    thresholds = np.transpose(
        [np.quantile(phase, quantiles, weights=each, method="inverted_cdf") for each in flows]
    )
    if np.ptp(thresholds, axis=0).max() <= 1:
        return [(loop, 1.0)]
    settings = np.unique(setting[sum(flows) > 0]).tolist()
    return [
        (loop.with_rates(_switching_at(loop, settings, pair)), count / _SETPOINTS)
        for pair, count in Counter(map(tuple, thresholds.tolist())).items()
    ]


def _is_driven(loop: Dynamics) -> Array:
    """By setting: it carries the value from band to band, and so up to a threshold."""
    mask: Array = loop.statistics["travel"][: loop.settings].max(axis=1) >= 1
    return mask


def _switching_at(loop: Dynamics, settings: list[int], thresholds: tuple[int, ...]) -> Array:
    """The rates if, in these settings, the first actuator leaves each position at one phase."""
    rates, phases = loop.rates.copy(), np.arange(loop.size)
    for setting in settings:
        position, own = setting & 1, rates[setting]
        threshold = thresholds[position]
        beyond = (phases - threshold) * loop.loop["sense"][0] * (-1 if position else 1)
        # Phases that were only ever left by switching have no motion of their own to go by.
        is_still = ~own[:, setting].any(axis=1)
        own[is_still] = loop.uncontrolled[setting, is_still]
        own[:, setting ^ 1] = 0
        # On average the threshold lies halfway through its phase.
        own[threshold, setting ^ 1, threshold] = 2 * own[threshold, setting].sum()
        own[threshold, setting] = 0
        own[beyond > 0] = 0
        own[beyond > 0, setting ^ 1, beyond > 0] = 1
    return rates
