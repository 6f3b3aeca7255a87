"""Runs the detectors over labelled data, and scores each of them and the whole."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from loopwarden.assess.frames import ATTACKS, SCORES
from loopwarden.assess.scores import Grid, Scores, score
from loopwarden.base.arrays import Array
from loopwarden.base.files import PathName
from loopwarden.base.progress import Progress, unseen
from loopwarden.capture.captures import Captures
from loopwarden.core.incidents import Interval
from loopwarden.historian.frames import named_frame
from loopwarden.historian.timetable import read_timetable
from loopwarden.pipeline.detection import Detection, judge, prepare
from loopwarden.pipeline.frames import frame_of
from loopwarden.pipeline.inputs import Data, Frame, Options
from loopwarden.windows.timeline import Block


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`: the scores of the whole, and of each detector alone."""

    whole: Scores
    detectors: dict[str, Scores]
    rows: int
    outside: list[str]  # Attacks of the timetable during which the input has no row.
    detection: Detection

    def record(self) -> dict[str, object]:
        return {
            "rows": self.rows,
            **asdict(self.whole),
            "attacks_outside_input": self.outside,
            "detectors": {name: asdict(scores) for name, scores in self.detectors.items()},
        }

    def scores_frame(self) -> pl.DataFrame:
        """A row for the whole, whose `detector` is "all", and one for each detector."""
        return frame_of(({"detector": name} | vars(each) for name, each in self._scores), SCORES)

    def attacks_frame(self) -> pl.DataFrame:
        """A row for each of those and each attack."""
        records = (
            {"detector": name} | asdict(attack)
            for name, each in self._scores
            for attack in each.attacks
        )
        return frame_of(records, ATTACKS)

    @property
    def _scores(self) -> list[tuple[str, Scores]]:
        return [("all", self.whole), *self.detectors.items()]


def evaluate(
    model: PathName,
    inputs: Data,
    attacks: PathName | Frame,
    *,
    site: PathName | None = None,
    progress: Progress = unseen,
    **options: Unpack[Options],
) -> Evaluation:
    """Score `detect` against the timetable `attacks`. A capture's rows are its windows."""
    loaded, source = prepare(model, inputs, site, options, progress)
    table = (
        Path(attacks) if isinstance(attacks, str | PathLike) else named_frame(attacks, "attacks")
    )
    timetable = read_timetable(table, loaded.plant.description.conventions)
    by_window, window = isinstance(source, Captures), loaded.plant.window
    times: list[Array] = []

    def note_rows(block: Block) -> None:
        times.append((block.windows if by_window else block.stamps)["time"].copy())

    detection = judge(loaded, source, progress, note_rows)
    grid = Grid(np.sort(np.concatenate(times)), window - 1 if by_window else 0, window)
    inside = [each for each in timetable if len(grid.times[grid.rows(each.start, each.end)])]

    def alarms_of(detector: str) -> list[list[Interval]]:
        spans = (
            sorted(span for each in findings if each.detector == detector for span in each.alarms)
            for findings in (incident.findings for incident in detection.incidents)
        )
        return list(filter(None, spans))

    return Evaluation(
        score(grid, inside, [incident.alarms for incident in detection.incidents]),
        {name: score(grid, inside, alarms_of(name)) for name in detection.detectors},
        len(grid.times),
        [each.name for each in timetable if each not in inside],
        detection,
    )
