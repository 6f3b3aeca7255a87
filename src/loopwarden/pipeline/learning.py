"""Learns a plant in three passes over its input, so that memory does not grow with them.

The first finds devices and tags. The second profiles each tag. The third trains
the detectors.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName, refuse_to_overwrite
from loopwarden.base.progress import Progress, unseen
from loopwarden.capture.captures import Captures
from loopwarden.core.declarations import Conventions
from loopwarden.core.plant import PROFILE, Kind, Plant
from loopwarden.detectors import detectors_for, observer, physics
from loopwarden.detectors.contract import Earlier
from loopwarden.detectors.observer.loops import MEASUREMENT
from loopwarden.model.contents import Model
from loopwarden.model.file import load_model, locked, refuse_to_replace_other_file, save_model
from loopwarden.pipeline.census import Conversation, Flow
from loopwarden.pipeline.discovery import discover_captures, discover_exports
from loopwarden.pipeline.excuses import amended
from loopwarden.pipeline.inputs import Data, Dataset, Options, open_dataset, sort_out
from loopwarden.pipeline.reading import Reading
from loopwarden.site.file import Site
from loopwarden.site.kepware import load_site
from loopwarden.windows.profiles import Profiler
from loopwarden.windows.timeline import Timeline


@dataclass(frozen=True)
class Learned:
    """The result of `learn`: the model, and the traffic that it now takes for normal."""

    model: Model
    reading: Reading
    conversations: list[Conversation]
    flows: list[Flow]  # The other traffic to or from a device.
    unseen_tags: list[str]  # Declared in the site file, and never in the input.

    @property
    def seconds(self) -> float:
        """The time that was learned from, without gaps."""
        return self.model.plant.trained_windows * self.model.plant.description.window_seconds

    @property
    def kinds(self) -> dict[str, int]:
        """How many tags there are of each kind."""
        counts = Counter(self.model.plant.profiles["kind"].tolist())
        return {kind.name.lower(): counts[kind] for kind in Kind if counts[kind]}

    @property
    def loops(self) -> list[str]:
        """The measurement of each control loop."""
        tags = self.model.states[observer.NAME]["loops"]["tags"][:, MEASUREMENT]
        return [self.model.plant.tags[tag].name for tag in tags]

    def record(self) -> dict[str, object]:
        plant = self.model.plant
        return {
            "packets": self.reading.packets,
            "messages": self.reading.messages,
            "rows": self.reading.rows,
            "seconds": self.seconds,
            "window": plant.description.window_seconds,
            "devices": plant.devices,
            "conversations": [asdict(each) for each in self.conversations],
            "flows": [asdict(each) for each in self.flows],
            "tags": [
                {
                    "name": tag.name,
                    "device": tag.device,
                    **(
                        tag.location.model_dump()
                        if plant.has_traffic
                        else {"on_change": tag.held, "states": dict(tag.states)}
                    ),
                    "units": tag.units,
                    "kind": Kind(profile["kind"]).name.lower(),
                    "low": float(profile["low"]),
                    "high": float(profile["high"]),
                }
                for tag, profile in zip(plant.tags, plant.profiles, strict=True)
            ],
            "relations": len(self.model.states[physics.NAME]["relations"]),
            "loops": self.loops,
            "notes": self.reading.notes,
            "unseen_tags": self.unseen_tags,
            "skipped": self.reading.skipped,
        }


def learn(
    inputs: Data,
    output: PathName,
    site: PathName | None = None,
    *,
    update: PathName | None = None,
    progress: Progress = unseen,
    **options: Unpack[Options],
) -> Learned:
    """Learn normal operation, and write the model to `output`.

    With `update`, all that this model counts as normal stays so. It may be `output` itself.
    """
    path, (files, frames) = Path(output), sort_out(inputs)
    refuse_to_overwrite(path, [*files, *([Path(site)] if site else [])])
    refuse_to_replace_other_file(path)
    settings = load_site(Path(site) if site else None)
    with locked(path):
        earlier = load_model(Path(update)) if update else None
        conventions = earlier.plant.description.conventions if earlier else Conventions()
        conventions = conventions.with_those_of(dict(settings)).with_those_of(options)
        known = earlier.plant if earlier else None
        source = open_dataset([*files, *frames], conventions, known, progress)
        # Without a site file, the earlier model's maintenance windows stay.
        kept = {"maintenance": known.description.maintenance} if known and not site else {}
        settings = settings.model_copy(update=dict(conventions) | kept)
        learned = fit(source, settings, earlier, progress)
        save_model(learned.model, path)
    return learned


def fit(
    source: Dataset, site: Site, earlier: Model | None = None, progress: Progress = unseen
) -> Learned:
    known = earlier.plant.description if earlier else None
    advance = progress("Finding tags", source.size)
    if isinstance(source, Captures):
        found = discover_captures(source, site, known, advance)
    else:
        found = discover_exports(source, site, known, advance)
    description = amended(found.description, site, {})

    profiler = Profiler(description.tags, earlier.plant.profiles if earlier else None)
    timeline = Timeline(
        Plant(description, np.zeros(len(description.tags), PROFILE), 0, found.hosts)
    )
    for block in timeline.blocks(found.batches(progress("Profiling", source.size))):
        profiler.observe(block.cells)
    if not profiler.windows:
        raise InputError(f"{source}: every row is labelled as attack or has no usable value")
    windows = profiler.windows + (earlier.plant.trained_windows if earlier else 0)
    plant = Plant(description, profiler.finish(), windows, found.hosts)

    # A detector that the earlier model lacks has only this period to learn from.
    afresh = replace(plant, trained_windows=profiler.windows)
    learners = {
        name: detector.learner(plant, Earlier(earlier.plant, earlier.states[name]))
        if earlier and name in earlier.states
        else detector.learner(afresh, None)
        for name, detector in detectors_for(plant.has_traffic).items()
    }
    for block in Timeline(plant).blocks(found.batches(progress("Training", source.size))):
        for learner in learners.values():
            learner.observe(block)
    progress("Fitting", 0)
    states = {name: learner.finish() for name, learner in learners.items()}
    model = Model(plant, states, earlier.disguises if earlier else ())
    reading = found.reading(timeline.clock.report())
    if earlier:
        reading.notes.extend(_notes_on_update(earlier, model))
    return Learned(model, reading, found.conversations, found.flows, found.unseen_tags)


def _notes_on_update(before: Model, after: Model) -> Iterator[str]:
    """What `learn --update` did to the lessons, and they to it."""
    for old, new in zip(before.lessons, after.lessons, strict=True):
        if new.undone and not old.undone:
            yield f"Lesson {new.id} is undone, since {new.seen} is now normal"
        elif new.held:
            yield (
                f"The input holds what lesson {new.id} taught as hostile ({new.seen}), and "
                "`incremental` still reports it. To accept it, undo the lesson and update again"
            )
        elif new.reach != old.reach:
            yield f"Lesson {new.id} has changed with what is normal. {new.effect}"
