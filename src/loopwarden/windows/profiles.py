"""Sums up each tag's windows, and tells from that what kind of thing it is."""

from collections.abc import Sequence

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.core.plant import PROFILE, Kind, Tag

_LARGEST_STATE = 8  # Modes and positions are numbered from 0.
_COUNTER_STEPS = 8  # Fewer steps in one direction may be chance.
_SETTING_SHARE = 0.05  # A tag that is written and changes more often is a controller's output.

_LATEST = np.dtype([("value", "f8"), ("window", "i8"), ("is_known", "?")], align=True)


class Profiler:
    """Sums up each tag's cells over all of training."""

    def __init__(self, tags: Sequence[Tag], earlier: Array | None = None) -> None:
        """`earlier` has the profiles of the first tags, from other periods."""
        self.windows = 0
        self._tags = tags
        self._profiles = np.zeros(len(tags), PROFILE)
        self._profiles["least_rise"] = self._profiles["least_fall"] = np.inf
        if earlier is not None:
            self._profiles[: len(earlier)] = earlier
        self._latest = np.zeros(len(tags), _LATEST)

    def observe(self, cells: Array) -> None:
        _observe(cells, self.windows, self._profiles, self._latest)
        self.windows += len(cells)

    def finish(self) -> Array:
        profiles = self._profiles
        least = np.minimum(profiles["least_rise"], profiles["least_fall"])
        profiles["resolution"] = np.where(np.isfinite(least), least, 0)
        profiles["interval"] = np.maximum(
            profiles["covered"] / np.maximum(profiles["sampled"] - 1, 1), 1
        )
        profiles["kind"] = _kinds(profiles, np.array([tag.polled for tag in self._tags], bool))
        for profile, tag in zip(profiles, self._tags, strict=True):
            if tag.declared_kind:
                profile["kind"] = Kind[tag.declared_kind.upper()]
        return profiles


def _kinds(profiles: Array, polled: Array) -> Array:
    low, high = profiles["low"], profiles["high"]
    span = high - low

    def counts(onward: str, back: str, least_back: str) -> Array:
        """It steps one way only, but for wrapping round."""
        wraps = (profiles[back] * 4 <= profiles[onward]) & (profiles[least_back] >= span / 2)
        mask: Array = (profiles[onward] >= _COUNTER_STEPS) & wraps
        return mask

    is_whole = profiles["fractional"] == 0
    is_counter = counts("rises", "falls", "least_fall") | counts("falls", "rises", "least_rise")
    is_numbered = is_whole & (low >= 0) & (high <= _LARGEST_STATE)
    is_two_valued = (profiles["resolution"] == span) & (span >= np.maximum(-low, high) / 2)
    is_setting = profiles["changed"] <= np.maximum(_SETTING_SHARE * profiles["sampled"], 1)
    is_setting &= profiles["written"] > 0
    return np.select(
        [
            profiles["sampled"] == 0,
            is_setting & ~is_numbered & ((profiles["changed"] > 0) | ~polled),
            profiles["changed"] == 0,
            is_counter,
            is_numbered | is_two_valued,
        ],
        [Kind.IGNORED, Kind.SETTING, Kind.CONSTANT, Kind.COUNTER, Kind.STATE],
        Kind.MEASUREMENT,
    )


@stream_kernel
def _observe(cells: Array, first_window: int, profiles: Array, all_latest: Array) -> None:
    for row in range(len(cells)):
        for tag in range(len(profiles)):
            cell, profile, latest = cells[row, tag], profiles[tag], all_latest[tag]
            profile["written"] += cell["writes"] > 0
            profile["invalid"] += cell["invalid"] > 0
            if not cell["samples"]:
                continue
            value = cell["value"]
            if not profile["sampled"]:
                profile["low"] = profile["high"] = value
            if latest["is_known"]:
                _note_step(profile, value - latest["value"])
                profile["covered"] += first_window + row - latest["window"]
            elif profile["low"] == profile["high"] != value:
                _note_step(profile, value - profile["low"])
                profile["changed"] += 1
            latest["value"], latest["window"], latest["is_known"] = value, first_window + row, True
            profile["fractional"] += value != np.floor(value)
            profile["sampled"] += 1
            profile["changed"] += cell["changes"] > 0
            profile["low"] = min(profile["low"], value)
            profile["high"] = max(profile["high"], value)
            profile["swing"] = max(profile["swing"], abs(cell["trend"]))
            profile["longest_quiet"] = max(profile["longest_quiet"], cell["quiet"])


@stream_kernel
def _note_step(profile: Row, step: float) -> None:
    profile["travel"] += abs(step)
    if step > 0:
        profile["rises"] += 1
        profile["least_rise"] = min(profile["least_rise"], step)
    elif step < 0:
        profile["falls"] += 1
        profile["least_fall"] = min(profile["least_fall"], -step)
