"""Falsifies a tag's windows as its samples would have, for many trials laid end to end."""

from typing import NamedTuple

import numpy as np

from loopwarden.assess.coverage.attacks import Attack
from loopwarden.assess.coverage.trials import LEAD_IN
from loopwarden.base.arrays import Array
from loopwarden.base.jit import stream_kernel
from loopwarden.windows.cells import TREND_WINDOWS


class Forgery(NamedTuple):
    """An attack of a certain size."""

    attack: Attack
    # The offset, the ramp's rise in a window, or the actuator's lowest and highest position.
    size: float | tuple[float, float]


class Reel(NamedTuple):
    """For each window of some trials, one after the other."""

    trial: Array
    elapsed: Array  # Since the attack's start. Negative in the lead-in.
    row: Array  # In the recording.

    @staticmethod
    def of(trials: Array, horizon: int) -> "Reel":
        """Each attack is cut off after `horizon` windows."""
        sizes = LEAD_IN + trials["length"].clip(max=horizon)
        trial = np.arange(len(trials)).repeat(sizes)
        elapsed = np.arange(len(trial)) - (sizes.cumsum() - sizes + LEAD_IN)[trial]
        return Reel(trial, elapsed, trials["start"][trial] + elapsed)


def forge(shown: Array, true: Array, trials: Array, reel: Reel, forgery: Forgery) -> None:
    """`shown` has the tag's true cells for the windows of `reel`, and `true` for the recording."""
    places = np.flatnonzero(reel.elapsed >= 0)
    trial, elapsed = reel.trial[places], reel.elapsed[places]
    last = true["value"][trials["start"] - 1]
    match forgery:
        case Attack.REPLAY, _:
            for name in ("value", "mean", "variation"):
                shown[name][places] = true[name][trials["source"][trial] + elapsed]
        case Attack.OFFSET | Attack.RAMP, float(size):
            growth = elapsed + 1 if forgery.attack == Attack.RAMP else 1
            for name in ("value", "mean"):
                shown[name][places] += size * trials["sign"][trial] * growth
        case _:
            if isinstance(forgery.size, tuple):
                low, high = forgery.size
                last = np.where(last > (low + high) / 2, low, high)
            shown["value"][places] = shown["mean"][places] = last[trial]
            shown["variation"][places] = 0
    _follow(shown, reel.elapsed)


@stream_kernel
def _follow(cells: Array, elapsed: Array) -> None:
    """Work out again what a window owes to those before it, as `windows.cells` does."""
    recent = 0.0
    for row in range(len(cells)):
        cell = cells[row]
        if elapsed[row] == -LEAD_IN:
            recent = cell["mean"]
        elif elapsed[row] >= 0:
            before = cells[row - 1]
            if cell["samples"]:
                has_changed = cell["value"] != before["value"] or cell["variation"] > 0
                cell["changes"] = max(cell["changes"], 1) if has_changed else 0
                cell["quiet"] = 0 if has_changed else before["quiet"] + 1
                cell["trend"] = cell["mean"] - recent
            else:
                cell["value"] = cell["mean"] = before["value"]
                cell["quiet"], cell["variation"] = before["quiet"], 0
        if cell["samples"]:
            recent = cell["mean"] - cell["trend"] + cell["trend"] / TREND_WINDOWS
