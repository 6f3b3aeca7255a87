"""Files as rotation, copying and historians leave them."""

import os
import time
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import loopwarden
from loopwarden.base.times import SECOND
from loopwarden.model.file import load_model
from loopwarden.monitor.sources import folder
from loopwarden.monitor.sources.captures import CaptureFollower
from loopwarden.monitor.sources.exports import ExportFollower
from loopwarden.monitor.sources.growth import addition
from loopwarden.monitor.store.database import Store
from tests.frames import Talk, pcap
from tests.historian.reading import during, saved, waterworks
from tests.monitor.running import stored
from tests.scripted import ScriptedPlant, routine


def aged(path, seconds=120):
    os.utime(path, (time.time() - seconds,) * 2)


def polls(start, count=20):
    return pcap(Talk().at(start).open().poll([[1]] * count, start).records)


def times(source):
    return [time for chunk in source.poll() for time in chunk.frames["time"].tolist()]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("exports")
    loopwarden.learn(saved(waterworks(3000), path / "normal"), path / "model")
    return path / "model"


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    return ScriptedPlant(tmp_path_factory.mktemp("tank")).learn(routine(100)).model.plant


def test_a_file_that_is_replaced_before_its_turn_is_not_mistaken(tank, tmp_path):
    (tmp_path / "first").write_bytes(polls(0))
    (tmp_path / "current").write_bytes(polls(100))
    source = CaptureFollower(tmp_path, {}, tank)
    chunks = source.poll()
    given = next(chunks).frames["time"].tolist()
    (tmp_path / "current").rename(tmp_path / "second")
    (tmp_path / "current").write_bytes(polls(200, 5))
    given += [time for chunk in chunks for time in chunk.frames["time"].tolist()] + times(source)
    assert given == times(CaptureFollower(tmp_path, {}, tank))


def test_half_a_packet_is_no_trouble_while_its_writer_may_go_on(tank, tmp_path):
    (tmp_path / "current").write_bytes(polls(0)[:-9])
    for seconds, troubles in (60, []), (1000, ["current"]):
        aged(tmp_path / "current", seconds)
        assert times(source := CaptureFollower(tmp_path, {}, tank))
        assert list(source.troubles) == troubles


def test_a_file_that_could_not_be_read_is_tried_again(tank, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_SETTLING_SECONDS", 0)
    content, path = polls(0), tmp_path / "a"
    path.write_bytes(bytes(len(content)))
    os.utime(path, (1, 1))
    assert times(source := CaptureFollower(tmp_path, {}, tank)) == []
    assert list(source.troubles) == ["a"]
    path.write_bytes(content)
    os.utime(path, (1, 1))
    assert times(source)
    assert not source.troubles


def test_a_row_dated_years_ahead_hides_nothing(model, tmp_path):
    (exports := tmp_path / "exports").mkdir()
    today = waterworks(900, seed=1).with_columns(pl.col("level") + 3 * during(500, 560))
    stray = today[399].with_columns(time=datetime(2099, 1, 1))
    for name, rows in ("a", pl.concat([today[:400], stray])), ("b", today[300:]):
        aged(saved(rows, exports / name))
        loopwarden.watch(model, tmp_path / "state", follow=exports, once=True)
    assert len(stored(tmp_path / "state")) == 1


def test_each_value_is_given_once_in_whatever_order_exports_come(model, tmp_path):
    plant, today, given = load_model(model).plant, waterworks(900), []
    (exports := tmp_path / "exports").mkdir()
    for start, end in (400, 500), (0, 100), (450, 700), (800, 900), (50, 420), (0, 900):
        aged(saved(today[start:end], exports / f"{start}-{end}"))
        with Store(tmp_path / "state", create=True) as store:
            source = ExportFollower(exports, store.note("position", {}), plant, store)
            given += [rows.times[rows.samples["record"]] for rows in source.poll()]
            source.save(store)
    minutes, counts = np.unique(np.concatenate(given) // (60 * SECOND), return_counts=True)
    assert (len(minutes), set(counts.tolist())) == (900, {4})


def follow(model, folder, **options):
    """The messages of the health checks that failed."""
    events = []
    options |= {"once": True, "listener": events.append}
    loopwarden.watch(model, folder / "state", follow=folder / "exports", **options)
    return [each["message"] for each in events if each["event"]["action"] == "health-failed"]


def append(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        rows.write_csv(
            file, include_header=not file.tell(), datetime_format="%F %T", float_precision=4
        )
    aged(path)


@pytest.mark.parametrize(("in_one_file", "rows"), [(True, 30), (False, 30), (True, 14)])
@pytest.mark.parametrize("zone", ["Europe/Berlin", None])
def test_the_repeated_hour_of_autumn_is_judged(model, tmp_path, zone, in_one_file, rows):
    """Without a zone, it is a clock that was set back."""
    night = waterworks(300, seed=1, start=datetime(2026, 10, 24, 22)).with_columns(
        pl.col("level") + 3 * during(190, 220),
        pl.col("time")
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone("Europe/Berlin")
        .dt.replace_time_zone(None),
    )
    for start in range(0, 300, rows):
        append(
            tmp_path / "exports" / f"{0 if in_one_file else start:03}", night[start : start + rows]
        )
        told = follow(model, tmp_path, **{"time_zone": zone} if zone else {})
        assert not (zone and told)
    (incident,) = stored(tmp_path / "state")
    assert incident["start"][11:16] == ("01:10" if zone else "02:10")


def test_a_gap_just_after_a_start_is_told(model, tmp_path):
    today = waterworks(900, seed=1)
    append(tmp_path / "exports/a", today[:300])
    assert follow(model, tmp_path) == []
    append(tmp_path / "exports/b", today[600:])
    (told,) = follow(model, tmp_path, time_zone="UTC")
    assert "2026-01-13T10:00:00Z" in told


def test_only_what_was_appended_is_read(model, tmp_path):
    today, path = waterworks(20_000, seed=1), tmp_path / "a"
    append(path, today[:-1])
    bookmark = addition(path, None, False, tmp_path / "copy").bookmark
    append(path, today[-1])
    own = addition(path, bookmark, False, tmp_path / "copy")
    assert own.path.read_text().endswith(path.read_text()[-100:])
    assert own.path.stat().st_size < path.stat().st_size / 10


def test_a_late_file_that_fills_a_short_gap_is_judged(model, tmp_path):
    today = waterworks(400, seed=1).with_columns(pl.col("level") + 5 * during(300, 308))
    for name, rows in ("a", today[:300]), ("c", today[308:]), ("b", today[300:308]):
        append(tmp_path / "exports" / name, rows)
        follow(model, tmp_path)
        assert bool(stored(tmp_path / "state")) == (name == "b")
