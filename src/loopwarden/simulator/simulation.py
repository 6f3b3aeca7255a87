"""Runs the built-in plant and writes what a site would have: captures, exports and a site file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName, replacing
from loopwarden.base.progress import Progress, unseen
from loopwarden.base.times import SECOND, iso_seconds
from loopwarden.simulator import process, ring
from loopwarden.simulator.dialogues import exchanges
from loopwarden.simulator.enip import EnipDialect
from loopwarden.simulator.modbus import ModbusDialect
from loopwarden.simulator.points import COLUMN, POINTS, STAGES, Purpose, site_file
from loopwarden.simulator.recorder import Recorder
from loopwarden.simulator.scenario import ATTACKS, HOUR, PROCESS_ATTACKS, Attack, Scenario, plan

MAX_HOURS = 24 * 31  # The values of a month take 1.2 GB.
_FIRST_MIDNIGHT = 1_767_571_200  # 5 January 2026.
_DAY = 24 * HOUR


@dataclass(frozen=True)
class Simulation:
    """The result of `simulate`: its files, and the attacks in them."""

    normal: Path  # Beside each capture lies a historian export of the same name.
    today: Path
    site: Path
    timetable: Path
    attacks: list[Attack]  # With times in seconds since the epoch.


def simulate(
    output: PathName,
    *,
    protocol: Literal["modbus", "enip"] = "modbus",
    seed: int = 0,
    normal_hours: float = 12,
    hours: float = 12,
    attacks: Sequence[str] = ATTACKS,
    redundant_sensor: bool = False,
    progress: Progress = unseen,
) -> Simulation:
    """Write `normal_hours` of normal operation and, on a later day, `hours` with `attacks`.

    The process and the attacks of a seed are the same in either protocol.
    """
    if protocol not in ("modbus", "enip"):
        raise InputError(f"unknown protocol {protocol!r}; there are modbus and enip")
    if not all(1 / 60 <= length <= MAX_HOURS for length in (normal_hours, hours)):
        raise InputError(f"a simulation lasts between a minute and {MAX_HOURS} hours")
    if seed < 0:
        raise InputError("the seed must not be negative")
    normal_random, today_random, layout_random = np.random.default_rng(seed).spawn(3)
    racks = [ring.Rack.drawn(stage, layout_random) for stage in STAGES if protocol == "enip"]
    normal = plan(round(normal_hours * HOUR), (), normal_random)
    today = plan(round(hours * HOUR), attacks, today_random)
    normal.redundant_sensor = today.redundant_sensor = redundant_sensor
    epoch = _FIRST_MIDNIGHT + (normal.seconds // _DAY + 1) * _DAY
    timed = [
        each._replace(start=epoch + each.start, end=epoch + each.end) for each in today.attacks
    ]

    folder = Path(output)
    folder.mkdir(parents=True, exist_ok=True)
    files = Simulation(
        normal=folder / "normal.pcap",
        today=folder / "today.pcap",
        site=folder / "site.toml",
        timetable=folder / "attacks.csv",
        attacks=timed,
    )
    _record(normal, racks, _FIRST_MIDNIGHT, files.normal, normal_random, progress)
    _record(today, racks, epoch, files.today, today_random, progress)
    timetable = "start,end,name,target\n" + "".join(
        f"{iso_seconds(each.start * SECOND)},{iso_seconds(each.end * SECOND)},"
        f"{each.name},{each.target}\n"
        for each in timed
    )
    site = ring.site_file(racks) if racks else site_file()
    for path, text in ((files.site, site), (files.timetable, timetable)):
        with replacing(path) as file:
            file.write(text.encode())
    return files


def _record(
    scenario: Scenario,
    racks: Sequence[ring.Rack],
    epoch: int,
    capture: Path,
    random: np.random.Generator,
    progress: Progress,
) -> None:
    advance = progress(f"Simulating {capture.name}", scenario.seconds)
    commands = [(int(write.time), COLUMN[write.point], write.value) for write in scenario.writes]
    # A false reading ends before the attack's last second does, so that the timetable covers it.
    tamperings = [
        (
            PROCESS_ATTACKS.index(each.name),
            COLUMN[each.target],
            each.start,
            each.end - 1,
            each.amount,
        )
        for each in scenario.attacks
        if each.name in PROCESS_ATTACKS
    ]
    history = process.run(
        scenario.seconds,
        np.array(commands, process.COMMAND),
        np.array(tamperings, process.TAMPERING),
        random,
        scenario.redundant_sensor,
    )
    with replacing(capture) as file:
        recorder, dialect = (
            Recorder(file, epoch, random),
            EnipDialect() if racks else ModbusDialect(),
        )
        io = ring.Ring(racks, scenario.attacks, random)
        for start in range(0, scenario.seconds, HOUR):
            span = start, min(start + HOUR, scenario.seconds)
            asked = exchanges(dialect, scenario, history, span, random)
            recorder.record(
                [*asked, *(() if start else io.openings())], io.datagrams(history, span)
            )
            advance(span[1] - start)
    _export(history, epoch, capture.with_suffix(".csv"))


def _export(history: Array, epoch: int, path: Path) -> None:
    import polars as pl

    times = pl.Series("time", (epoch + np.arange(len(history))) * 1000).cast(pl.Datetime("ms"))
    columns = [
        pl.Series(point.name, values).cast(pl.Float32 if point.type == "float32" else pl.Int64)
        for point, values in zip(POINTS, history.T, strict=True)
        if point.role not in (Purpose.HEARTBEAT, Purpose.VERSION)
    ]
    with replacing(path) as file:
        pl.DataFrame([times, *columns]).write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%SZ")
