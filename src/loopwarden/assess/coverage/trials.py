"""Draws when each trial's attack starts, how long it lasts, and what it replays."""

import numpy as np

from loopwarden.assess.coverage.attacks import Attack
from loopwarden.base.arrays import Array
from loopwarden.markov import Undefined

# Detectors see this many true windows before each attack, which fills their short memories.
LEAD_IN = 96
# The longest stretch must hold this many mean durations, within which 86% of attacks end.
LEAST_DURATIONS = 2
_LEAST_STARTS = 5
_REPLAY_CANDIDATES = 512

TRIAL = np.dtype(
    [
        ("start", "i8"),
        ("length", "i8"),
        ("sign", "i8"),  # Of an offset or ramp.
        ("source", "i8"),  # The start of what is replayed.
    ]
)


def room_in(is_usable: Array) -> Array:
    """For each window, the longest attack that can start there and stay among the usable ones."""
    windows = np.arange(len(is_usable))
    ends = np.concatenate([[-1], np.flatnonzero(~is_usable), [len(is_usable)]])
    following = np.searchsorted(ends, windows)
    room: Array = (ends[following] - windows) * (windows - ends[following - 1] > LEAD_IN)
    return room


def draw(
    cells: Array,
    room: Array,
    attack: Attack,
    duration: float,
    count: int,
    random: np.random.Generator,
) -> Array | Undefined:
    """Trials on one tag's `cells`. One that no stretch can hold is cut to the longest."""
    waits_for_change = attack in (Attack.FROZEN, Attack.REPLAY)
    starts = np.flatnonzero(cells["changes" if waits_for_change else "samples"] * room)
    if np.count_nonzero(room[starts] >= duration) < _LEAST_STARTS:
        lack = "changes" if waits_for_change else "has a value"
        return Undefined(f"it {lack} too seldom in this input")
    trials = np.zeros(count, TRIAL)
    trials["length"] = np.ceil(random.exponential(duration, count)).clip(1, room[starts].max())
    trials["start"] = _pick(starts, room, trials["length"], random)
    trials["sign"] = random.choice([-1, 1], count)
    if attack == Attack.REPLAY:
        lengths = trials["length"][:, None].repeat(_REPLAY_CANDIDATES, axis=1)
        sources = _pick(np.flatnonzero(room), room, lengths, random)
        steps = np.abs(cells["value"][sources - 1] - cells["value"][trials["start"] - 1, None])
        # The recent past is much like the present, so to replay it would be no attack.
        steps[np.abs(sources - trials["start"][:, None]) < min(duration / 3, LEAD_IN)] = np.inf
        trials["source"] = sources[np.arange(count), steps.argmin(axis=1)]
    return trials


def _pick(windows: Array, room: Array, lengths: Array, random: np.random.Generator) -> Array:
    """For each length, one of the `windows` that have room for it."""
    windows = windows[np.argsort(room[windows], kind="stable")]
    picked: Array = windows[random.integers(np.searchsorted(room[windows], lengths), len(windows))]
    return picked
