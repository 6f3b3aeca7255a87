"""The two experiments of Reis et al. 2020, on the built-in plant's frozen levels.

python -m benchmarks.reproduce FIRST_SEED LAST_SEED

Each seed has its own training, its own day of attacks to score, and another from which the hostile
batches are cut. Windows are pooled over the seeds.
"""

import struct
import sys
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

import loopwarden
from loopwarden.assess.scores import Grid, Scores, score
from loopwarden.base.times import SECOND
from loopwarden.historian.timetable import Attack
from loopwarden.simulator.simulation import Simulation

LEVELS = "LIT101", "LIT301", "LIT401"
HOURS, HOSTILE_HOURS = 12, 3  # With an attack in each.
WINDOWS = 1, 2, 3
BATCH_SECONDS, BATCHES = 10, 4
_FILE_HEADER, _RECORD_HEADER = 24, struct.Struct("<I4xI4x")


def counts(scores: Scores) -> np.ndarray:
    return np.array(
        [
            scores.true_positives,
            scores.false_positives,
            scores.false_negatives,
            scores.true_negatives,
        ]
    )


def shares(pooled: np.ndarray) -> list[str]:
    """Precision, recall, specificity and accuracy."""
    true, false, missed, quiet = pooled.tolist()
    parts = (
        (true, true + false),
        (true, true + missed),
        (quiet, quiet + false),
        (true + quiet, pooled.sum()),
    )
    return [f"{part / whole:.3f}" if whole else "silent" for part, whole in parts]


def recovering(run: Simulation) -> np.ndarray:
    """For each second: an attack is over, but has left some level outside its range in training."""
    normal, today = (
        pl.read_csv(path.with_suffix(".csv"), columns=LEVELS).to_numpy()
        for path in (run.normal, run.today)
    )
    is_outside = ((today < normal.min(axis=0)) | (today > normal.max(axis=0))).any(axis=1)
    first = int(
        datetime.fromisoformat(pl.read_csv(run.today.with_suffix(".csv"))[0, 0]).timestamp()
    )
    is_recovering = np.zeros(len(today), bool)
    for attack in run.attacks:
        end = attack.end - first + 1
        is_recovering[end:] |= np.logical_and.accumulate(is_outside[end:])
    return is_recovering


def one_class(model: Path, run: Simulation) -> dict[str, np.ndarray]:
    """The counts of each row of the table: of all windows, and without those of recovery."""
    detection = loopwarden.detect(model, run.today)
    times = np.arange(*detection.laps[0], SECOND)
    grids = [Grid(each, SECOND - 1, SECOND) for each in (times, times[~recovering(run)])]

    def of(sensors: tuple[str, ...]) -> np.ndarray:
        alarms = [
            finding.alarms
            for incident in detection.incidents
            for finding in incident.findings
            if finding.detector == "one_class" and finding.subject in sensors
        ]
        attacks = [
            Attack(each.start * SECOND, each.end * SECOND, each.name)
            for each in run.attacks
            if each.target in sensors
        ]
        return np.array([counts(score(grid, attacks, alarms)) for grid in grids])

    return {sensor: of((sensor,)) for sensor in LEVELS} | {"Together": of(LEVELS)}


def cut(capture: Path, spans: list[tuple[int, int]], folder: Path) -> list[Path]:
    """A capture for each span of seconds."""
    data, at = capture.read_bytes(), _FILE_HEADER
    by_second = defaultdict(list)
    while at < len(data):
        second, size = _RECORD_HEADER.unpack_from(data, at)
        by_second[second].append(data[at : (at := at + _RECORD_HEADER.size + size)])
    paths = [folder / f"{start}-{end}.pcap" for start, end in spans]
    for path, span in zip(paths, spans, strict=True):
        records = (record for second in range(*span) for record in by_second[second])
        path.write_bytes(data[:_FILE_HEADER] + b"".join(records))
    return paths


def arrivals(folder: Path, seed: int) -> dict[str, list[Path]]:
    """The hostile traffic that has arrived by each time. It all lies within attacks."""
    names = ["frozen_level"] * HOSTILE_HOURS
    run = loopwarden.simulate(
        folder, seed=seed, normal_hours=1 / 60, hours=HOSTILE_HOURS, attacks=names
    )
    starts = run.attacks[0].start + BATCH_SECONDS * np.arange(BATCHES)
    spans = [(start, start + BATCH_SECONDS) for start in starts.tolist()]
    paths = cut(run.today, spans + [(each.start, each.end) for each in run.attacks], folder)
    found = {f"{count * BATCH_SECONDS} s": paths[:count] for count in range(BATCHES + 1)}
    return found | {f"{HOSTILE_HOURS} whole attacks": paths[BATCHES:]}


def incremental(model: Path, run: Simulation, hostile: dict[str, list[Path]]):
    found = None
    for moment, batches in hostile.items():
        if (batches and loopwarden.teach(model, batches).lessons) or found is None:
            found = loopwarden.evaluate(model, run.today, run.timetable).detectors["incremental"]
        yield moment, counts(found)


def main(first: int, last: int) -> None:
    by_sensor, over_time = defaultdict(int), defaultdict(lambda: defaultdict(int))
    for seed in range(first, last + 1):
        with tempfile.TemporaryDirectory() as name:
            folder, model = Path(name), Path(name) / "plant.model"
            run = loopwarden.simulate(folder, seed=seed, attacks=["frozen_level"] * HOURS)
            hostile, site = arrivals(folder / "hostile", seed + 1_000_000), run.site.read_text()
            for window in WINDOWS:
                run.site.write_text(f"window = {window}\n{site}")
                loopwarden.learn(run.normal, model, run.site)
                for sensor, found in one_class(model, run).items() if window == 1 else ():
                    by_sensor[sensor] += found
                for moment, found in incremental(model, run, hostile):
                    over_time[moment][window] += found

    print("| Sensor | Precision | Recall | Specificity | Accuracy | Precision without recovery |")
    print("|---" * 6 + "|")
    for sensor, (whole, settled) in by_sensor.items():
        print(f"| {sensor} | {' | '.join(shares(whole))} | {shares(settled)[0]} |")
    print("\nThe incremental SVM's precision / recall / accuracy:\n")
    titles = " | ".join(f"{window} s windows" for window in WINDOWS)
    print(f"| Hostile traffic so far | {titles} |\n{'|---' * (1 + len(WINDOWS))}|")
    for moment, by_window in over_time.items():
        cells = (shares(by_window[window]) for window in WINDOWS)
        print(f"| {moment} | {' | '.join(f'{p} / {r} / {a}' for p, r, _, a in cells)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
