"""The tags of some exports, and how each was sampled."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.base.errors import InputError
from loopwarden.base.jit import stream_kernel
from loopwarden.base.progress import Advance
from loopwarden.base.times import SECOND
from loopwarden.core.location import COLUMN
from loopwarden.core.plant import Tag
from loopwarden.historian.exports import HUGE, Exports

_REGULAR_SHARE = 0.8  # Of a tag's pauses, each like the one before; or of all rows, that have it.
_JITTER = 0.1
_PAUSES_KEPT = 1 << 20
# What historians and drivers write where they have no value, if it is far beyond all readings.
_CODES = np.array(
    [-HUGE, -999999, -99999, -32768, -32767, -9999, -999, 9999, 32767, 65535, 99999, 999999, HUGE]
)
_FAR_BEYOND = 5

_SAMPLING = np.dtype(
    [
        ("samples", "i8"),
        ("repeats", "i8"),  # Of the value before.
        ("steady", "i8"),  # Pauses that were like the one before.
        ("time", "i8"),
        ("pause", "i8"),
        ("value", "f8"),
        ("codes", "i8"),  # A bit for each of _CODES that it has read.
        ("largest", "f8"),  # Among its other values, without sign.
        ("lasting", "f8"),  # The same, of those that two samples in a row reached.
        ("size", "f8"),  # Of the latest such value.
    ]
)


class Catalogue(NamedTuple):
    """The tags of some exports, and how often they have values."""

    tags: list[Tag]
    period: float  # Seconds between the samples of a typical tag.
    longest_pause: float  # Seconds without any sample, where tags are stored on change. Or 0.
    times: Array  # Of the first rows.


def name_tags(
    exports: Exports, described: Mapping[str, Tag], earlier: Sequence[Tag] = ()
) -> list[Tag]:
    """The earlier tags, then a tag for each further column, as `described` if it is there."""
    tags = list(earlier)
    positions = {tag.name.casefold(): position for position, tag in enumerate(tags)}
    for column in exports.meanings:
        if column.name.casefold() in positions:
            position = positions[column.name.casefold()]
            states = tuple(column.states(tags[position].states).items())
            tags[position] = tags[position].model_copy(update={"states": states})
        elif column.is_tag:
            tag = described.get(column.name) or Tag(name=column.name, location=COLUMN)
            tags.append(tag.model_copy(update={"states": tuple(column.states().items())}))
    if not tags:
        raise InputError(f"{exports}: no column holds readings or states")
    return tags


def survey(
    exports: Exports, described: Mapping[str, Tag], earlier: Sequence[Tag], advance: Advance
) -> Catalogue:
    tags = name_tags(exports, described, earlier)
    sampling = np.zeros(len(tags), _SAMPLING)
    pauses = np.zeros(_PAUSES_KEPT, np.int64)
    rows = kept = longest = latest = 0
    times = np.empty(0, np.int64)
    # A value of bad quality shows when the historian looked, as well as any other.
    for batch in exports.rows([tag.model_copy(update={"held": True}) for tag in tags], advance):
        kept = _observe(batch.times, batch.samples, sampling, pauses, kept)
        longest = max(longest, np.diff(batch.times, prepend=latest or batch.times[0]).max())
        times = np.append(times, batch.times[: _PAUSES_KEPT - len(times)])
        rows, latest = rows + len(batch.times), batch.times[-1]

    counts = sampling["samples"]
    is_periodic = sampling["steady"] >= _REGULAR_SHARE * np.maximum(counts - 2, 1)
    is_held = ~is_periodic & (counts < _REGULAR_SHARE * rows)
    # Beside those, one that never repeats a value only changes too often to show how it is stored.
    if (is_held & (sampling["repeats"] == 0)).any():
        is_held |= sampling["repeats"] == 0
    for position in range(len(earlier), len(tags)):
        tags[position] = tags[position].model_copy(update={"held": bool(is_held[position])})
    for position in np.flatnonzero(sampling["codes"]).tolist():
        missing = sorted({*tags[position].missing, *_missing(sampling[position])})
        tags[position] = tags[position].model_copy(update={"missing": tuple(missing)})
    ceilings = _FAR_BEYOND * sampling["lasting"]
    has_glitches = ~is_held & (ceilings > 0) & (ceilings < sampling["largest"])
    for position, ceiling in enumerate(np.where(has_glitches, ceilings, 0).tolist()):
        if ceiling or tags[position].ceiling:
            tags[position] = tags[position].model_copy(update={"ceiling": ceiling or None})
    period = float(np.median(pauses[:kept])) / SECOND if kept else 0.0
    return Catalogue(tags, period, longest / SECOND if is_held.any() else 0.0, times)


def _missing(tag: Row) -> list[float]:
    seen = _CODES[tag["codes"] >> np.arange(len(_CODES)) & 1 == 1]
    # A word that is either 0 or 65535 is a switch.
    is_code = (np.abs(seen) > _FAR_BEYOND * tag["lasting"]) & ((seen < 0) | (tag["lasting"] > 0))
    return list(seen[is_code].tolist())


def straddle_edges(times: Array, window: int) -> bool:
    """Whether rows are meant for round times, and come a little early as well as late."""
    phases = times % window / window
    early, late = np.count_nonzero(phases > 1 - _JITTER), np.count_nonzero(phases < _JITTER)
    return bool(early + late > _REGULAR_SHARE * len(times) and min(early, late) > 0)


@stream_kernel
def _observe(times: Array, samples: Array, sampling: Array, pauses: Array, kept: int) -> int:
    for row in range(len(samples)):
        tag, time = sampling[samples[row]["tag"]], times[samples[row]["record"]]
        _note_size(tag, samples[row]["value"])
        pause = time - tag["time"]
        if tag["samples"] and not pause:
            continue
        if tag["samples"]:
            tag["repeats"] += samples[row]["value"] == tag["value"]
            tag["steady"] += abs(pause - tag["pause"]) <= _JITTER * pause
            tag["pause"] = pause
            if kept < len(pauses):
                pauses[kept] = pause
                kept += 1
        tag["time"], tag["value"] = time, samples[row]["value"]
        tag["samples"] += 1
    return kept


@stream_kernel
def _note_size(tag: Row, value: float) -> None:
    if abs(value) > tag["lasting"]:
        for bit in range(len(_CODES)):
            if min(max(value, -HUGE), HUGE) == _CODES[bit]:
                tag["codes"] |= 1 << bit
                return
        tag["largest"] = max(tag["largest"], abs(value))
        tag["lasting"] = max(tag["lasting"], min(abs(value), tag["size"]))
    tag["size"] = abs(value) if math.isfinite(value) else tag["size"]
