"""Teaches the incremental SVM from a decoy's spool, or from hostile traffic at the plant."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.base.files import Inputs, PathName
from loopwarden.base.progress import Advance, Progress, unseen
from loopwarden.base.text import listed
from loopwarden.capture.captures import Captures
from loopwarden.capture.mark import Mark
from loopwarden.detectors.incremental.classifier import Classifier
from loopwarden.detectors.incremental.evidence import Evidence
from loopwarden.detectors.incremental.lessons import Lesson, Outcome
from loopwarden.model.contents import Model
from loopwarden.model.file import load_model, locked, save_model
from loopwarden.pipeline.census import Totals
from loopwarden.pipeline.reading import Reading, no_messages, reading_of
from loopwarden.protocols.decoder import Decoder
from loopwarden.teaching.lessons import classifier_of, with_classifier
from loopwarden.teaching.translation import Translation
from loopwarden.windows.timeline import Block, Timeline


@dataclass(frozen=True)
class Taught:
    """The result of `teach`: the model, and what became of each lesson."""

    model: Model  # The one that was given, if nothing was taught.
    outcomes: list[Outcome]
    windows: int  # All that were read.
    reading: Reading

    @property
    def lessons(self) -> list[Lesson]:
        """Those that were taken."""
        return [each.lesson for each in self.outcomes if each.verdict == "taught"]

    def record(self) -> dict[str, object]:
        return {
            "windows": self.windows,
            "lessons": [each.record() for each in self.outcomes],
            "skipped": self.reading.skipped,
        }


def teach(model: PathName, inputs: Inputs, *, progress: Progress = unseen) -> Taught:
    """Update the model file from hostile traffic. Its lessons count as approved."""
    path = Path(model)
    with locked(path):
        taught = teach_model(load_model(path), inputs, approved=True, progress=progress)
        if taught.lessons:
            save_model(taught.model, path)
    return taught


def teach_model(
    model: Model, inputs: Inputs, *, approved: bool, progress: Progress = unseen
) -> Taught:
    """The model after the lessons in some spool files or captures. Nothing is written."""
    classifier, totals = classifier_of(model), Totals()
    captures = Captures(inputs, model.plant.hosts)
    advance = progress("Teaching", captures.size)
    offered, windows = [], 0
    for translation, files in _by_origin(model, captures):
        part, evidence = Captures(files, captures.hosts), Evidence(classifier)
        for block in _blocks(model, translation, part, totals, advance):
            evidence.observe(block)
        offered += evidence.lessons(partial(_file_at, part), approved)
        windows += evidence.windows
        captures.cut_short |= part.cut_short
    classifier, outcomes = classifier.taught(offered)
    taught = Taught(model, _gist(classifier, outcomes), windows, reading_of(captures, totals))
    return replace(taught, model=with_classifier(model, classifier)) if taught.lessons else taught


def _by_origin(model: Model, captures: Captures) -> list[tuple[Translation | None, list[Path]]]:
    """The files of each decoy, and the plain captures. Those of unknown decoys are unreadable."""
    origins: dict[Mark | None, list[Path]] = defaultdict(list)
    for path in captures.files:
        mark = captures.marks.get(path)
        origins[mark and Mark(disguise=mark.disguise, addresses=mark.addresses)].append(path)
    found = []
    for mark, files in origins.items():
        try:
            found.append((Translation.of(model, mark) if mark else None, files))
        except InputError as error:
            captures.unreadable |= {path: f"{path}: {error}" for path in files}
    if not found:
        raise InputError(captures.unreadable[captures.files[0]])
    return found


def _blocks(
    model: Model,
    translation: Translation | None,
    captures: Captures,
    totals: Totals,
    advance: Advance,
) -> Iterator[Block]:
    plant, messages, is_ours = model.plant, totals.messages, False
    decoder = Decoder(captures.hosts, plant.description.ports, plant.description.streams)
    batches = map(totals.observe, decoder.batches(captures, advance))
    if translation:
        yield from Timeline(plant, translation).blocks(map(translation.readdressed, batches))
        return
    for block in Timeline(plant).blocks(batches):
        is_ours |= bool(block.traffic["time"].any())
        yield block
    if totals.messages == messages:
        raise no_messages(captures, totals, plant.description.ports)
    if not is_ours:
        raise InputError(
            f"{captures}: neither a decoy's spool nor traffic of a device of the model "
            f"({listed(plant.devices)}). Is it from another plant?"
        )


def _file_at(captures: Captures, time: int) -> str:
    later = bisect_right(captures.files, time, key=captures.starts.__getitem__)
    return captures.files[max(later - 1, 0)].name


def _gist(classifier: Classifier, outcomes: list[Outcome]) -> list[Outcome]:
    """Of the like things that a visitor did, only the first is listed unless it was taught."""
    kept, told = [], set()
    for outcome in outcomes:
        topic = outcome.lesson.visitor, classifier.family_of(outcome.lesson)
        if outcome.verdict == "taught" or (*topic, outcome.verdict) not in told:
            kept.append(outcome)
        told |= {(*topic, outcome.verdict), (*topic, "known")}
    return kept
