"""Runs every detector over captures or historian exports."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from loopwarden.base.files import PathName
from loopwarden.base.progress import Progress, unseen
from loopwarden.base.text import counted, duration
from loopwarden.base.times import SECOND
from loopwarden.capture.captures import Captures
from loopwarden.core.incidents import Incident, Interval
from loopwarden.model.contents import Model
from loopwarden.model.file import load_model
from loopwarden.pipeline.checkpoints import Checkpoint
from loopwarden.pipeline.excuses import amended
from loopwarden.pipeline.inputs import Data, Dataset, Options, open_dataset
from loopwarden.pipeline.intake import Feed
from loopwarden.pipeline.judging import Judge
from loopwarden.pipeline.reading import Reading
from loopwarden.site.file import read_site
from loopwarden.windows.timeline import Block

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Detection:
    """The result of `detect`: the incidents, and how much of the input was judged."""

    incidents: list[Incident]  # In order of their start.
    excused: list[Incident]  # By a maintenance window.
    detectors: list[str]  # Those that ran.
    reading: Reading
    judged: int  # The messages of the model's devices, or the values of its tags.
    judged_seconds: float
    unseen_tags: list[str]  # Of the model, with no value in the input.
    laps: list[Interval]  # The time that each run of the clock covered.
    model: Model
    source: Dataset

    @property
    def verdict(self) -> str:
        if self.incidents:
            return counted(len(self.incidents), "incident")
        reading = self.reading
        is_whole = not (reading.unreadable or reading.is_cut_short or self.unseen_tags)
        if not is_whole or self.judged < reading.size:
            return "Only part of the plant or input could be judged; that part is quiet"
        if reading.gaps:
            gaps = f"{counted(reading.gaps, 'gap')} in the data ({duration(reading.gap_seconds)})"
            return f"{gaps} could not be judged; the rest is quiet"
        return "No incidents but excused ones" if self.excused else "No incidents"

    @property
    def coverage(self) -> str:
        """How much of the input was judged."""
        total, tags = self.reading.size, len(self.model.plant.tags)
        share = 1000 * self.judged // total / 10
        return (
            f"Judged {share:g}% of {counted(total, self.reading.unit)} over "
            f"{duration(self.judged_seconds)}, with values for "
            f"{tags - len(self.unseen_tags):,} of the model's {counted(tags, 'tag')}."
        )

    def incidents_frame(self) -> "pl.DataFrame":
        from loopwarden.pipeline.frames import INCIDENTS, frame_of

        return frame_of((incident.record() for incident in self.incidents), INCIDENTS)

    def findings_frame(self) -> "pl.DataFrame":
        from loopwarden.pipeline.frames import findings_frame

        return findings_frame(self.incidents)


def detect(
    model: PathName,
    inputs: Data,
    *,
    site: PathName | None = None,
    checkpoint: PathName | None = None,
    progress: Progress = unseen,
    **options: Unpack[Options],
) -> Detection:
    """The incidents in some files or frames, by the model file `model`.

    Of `site`, only maintenance windows and the conventions of exports are used. A run over
    captures keeps its place in the file `checkpoint`, and goes on from there if it was stopped.
    """
    loaded, source = prepare(model, inputs, site, options, progress)
    if not (checkpoint and isinstance(source, Captures)):
        return judge(loaded, source, progress)
    kept = Checkpoint(Path(checkpoint), loaded, [*source.files, *source.unreadable])
    detection = judge(loaded, source, progress, checkpoint=kept)
    kept.remove()
    return detection


def prepare(
    model: PathName, inputs: Data, site: PathName | None, options: Options, progress: Progress
) -> tuple[Model, Dataset]:
    loaded = load_model(Path(model))
    settings = read_site(Path(site)) if site else None
    plant = replace(loaded.plant, description=amended(loaded.plant.description, settings, options))
    source = open_dataset(inputs, plant.description.conventions, plant, progress)
    return replace(loaded, plant=plant), source


def judge(
    model: Model,
    source: Dataset,
    progress: Progress = unseen,
    observe: Callable[[Block], None] = lambda block: None,
    checkpoint: Checkpoint | None = None,
) -> Detection:
    plant = model.plant
    state: tuple[Feed, Judge, list[Incident]] = (checkpoint and checkpoint.load()) or (
        Feed(plant, source),
        Judge(model, has_traffic=isinstance(source, Captures)),
        [],
    )
    feed, engine, incidents = state
    pause = partial(checkpoint.keep, state) if checkpoint else lambda: None
    for block in feed.blocks(progress, "Judging", pause):
        incidents += engine.advance(block)
        observe(block)
    incidents += engine.finish()
    incidents.sort(key=lambda incident: (incident.lap, incident.start, incident.id))
    reading = feed.reading()
    reading.notes.extend(model.notes())
    return Detection(
        [incident for incident in incidents if incident.maintenance is None],
        [incident for incident in incidents if incident.maintenance is not None],
        list(engine.scorers),
        reading,
        feed.judged,
        feed.windows * plant.window / SECOND,
        [tag.name for tag, seen in zip(plant.tags, feed.is_seen, strict=True) if not seen],
        feed.laps,
        model,
        source,
    )
