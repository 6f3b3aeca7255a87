"""Assesses a whole plant, as many tags at a time as there is memory for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from loopwarden.assess.coverage.assessor import Assessor, Settings
from loopwarden.assess.coverage.fit import MOST_DISAGREEMENT, misfits
from loopwarden.assess.coverage.recording import record
from loopwarden.assess.coverage.results import Coverage, Pair
from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName
from loopwarden.base.progress import Progress, unseen
from loopwarden.base.text import duration as spelled
from loopwarden.base.text import listed
from loopwarden.core.plant import Plant
from loopwarden.detectors import observer
from loopwarden.detectors.observer.dynamics import dynamics_of
from loopwarden.detectors.observer.loops import MEASUREMENT
from loopwarden.pipeline.detection import prepare
from loopwarden.pipeline.inputs import Data, Options

MAX_TRIALS = 10_000  # They give a share to within 1%.
MAX_DURATION_WINDOWS = 100_000  # More than a day by the second.
# Trials are drawn from this many windows, or from ten times the longest duration if that is more.
_WINDOWS, _DURATIONS = 1 << 17, 10
_MOST_CELLS = 1 << 23  # 335 MB. A plant that needs more is read several times.


def coverage(
    model: PathName,
    inputs: Data,
    *,
    duration: float | None = None,
    trials: int = 200,
    seed: int = 0,
    tags: Sequence[str] = (),
    site: PathName | None = None,
    progress: Progress = unseen,
    **options: Unpack[Options],
) -> Coverage:
    """Which attacks the model file `model` would catch. `inputs` is normal data it has not seen.

    Attacks last `duration` seconds on average, by default three cycles of the tag's loop.
    """
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"the number of trials must be between 1 and {MAX_TRIALS:,}, not {trials}")
    if seed < 0:
        raise InputError("the seed must not be negative")
    loaded, source = prepare(model, inputs, site, options, progress)
    plant, observed = loaded.plant, loaded.states.get(observer.NAME)
    loops = dynamics_of(observed) if observed else []
    settings = Settings(_in_windows(duration, plant), trials, seed)
    waiting = [Assessor(loaded, loops, tag, settings) for tag in _chosen(tags, plant)]
    windows = max(_WINDOWS, math.ceil(_DURATIONS * max(each.duration for each in waiting)))

    pairs: list[Pair] = []
    flaws: dict[str, list[str]] = {}
    total = len(waiting)
    while waiting:
        group, needed = _next_group(waiting, _MOST_CELLS // windows)
        recording = record(plant, source, np.array(sorted(needed)), windows, progress)
        advance = progress("Trying attacks", total)
        advance(total - len(waiting))
        for assessor in group:
            # The matrices are small, and threads that wait for each other make them far slower.
            with threadpool_limits(1):
                pairs += assessor.assess(recording)
            for loop in assessor.loops:
                if (name := plant.tags[loop.loop["tags"][MEASUREMENT]].name) not in flaws:
                    flaws[name] = misfits(loop, recording)
            advance(1)
        waiting, windows = waiting[len(group) :], len(recording.windows)

    seconds, is_cut = windows * plant.description.window_seconds, recording.windows_read > windows
    recording.reading.notes.extend(loaded.notes())
    result = Coverage(_marked(pairs, flaws), recording.reading, seconds, is_cut)
    if not any(pair.trials for pair in pairs):
        reason = next(iter(result.unmeasured), "the model ignores these tags")
        raise InputError(f"{source}: no attack can be tried: {reason}")
    return result


def _in_windows(seconds: float | None, plant: Plant) -> float | None:
    window = plant.description.window_seconds
    if seconds is not None and not 1 <= seconds / window <= MAX_DURATION_WINDOWS:
        raise InputError(
            f"the duration is in seconds, and for this model must be between {spelled(window)} "
            f"(one window) and {spelled(MAX_DURATION_WINDOWS * window)}, not {seconds:g}"
        )
    return seconds and seconds / window


def _chosen(names: Sequence[str], plant: Plant) -> list[int]:
    known = {tag.name: number for number, tag in enumerate(plant.tags)}
    if not known:
        raise InputError("the model has no tags, so there is no reading to attack")
    for name in names:
        if name not in known:
            raise InputError(f"unknown tag {name!r}; the model has {listed(list(known))}")
    return sorted({known[name] for name in names or known})


def _next_group(waiting: list[Assessor], most_tags: int) -> tuple[list[Assessor], set[int]]:
    """The first few, and the tags that they need."""
    needed = set(waiting[0].tags)
    for count, assessor in enumerate(waiting):
        if count and len(needed | assessor.tags) > most_tags:
            return waiting[:count], needed
        needed |= assessor.tags
    return waiting, needed


def _marked(pairs: list[Pair], flaws: dict[str, list[str]]) -> list[Pair]:
    """A model also fits badly if it mispredicts what `observer` did in the trials."""
    mispredicted = defaultdict(list)
    for pair in pairs:
        if pair.loop and pair.trials and pair.observer is not None:
            assert isinstance(pair.verified, float)
            chance = math.sqrt(pair.observer * (1 - pair.observer) / pair.trials)
            if abs(pair.verified - pair.observer) > max(MOST_DISAGREEMENT, 3 * chance):
                mispredicted[pair.loop].append(
                    f"{pair.tag} {pair.attack} ({pair.verified:.0%} against {pair.observer:.0%})"
                )
    for loop, cases in mispredicted.items():
        flaws[loop].append(f"the model's figure differs from the trials' for {listed(cases)}")
    return [replace(pair, misfits=flaws[pair.loop]) if pair.loop else pair for pair in pairs]
