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
from tests.frames import Talk, pcap
from tests.historian.reading import during, saved, waterworks
from tests.monitor.running import stored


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


def test_a_file_that_is_replaced_before_its_turn_is_not_mistaken(tmp_path):
    (tmp_path / "first").write_bytes(polls(0))
    (tmp_path / "current").write_bytes(polls(100))
    source = CaptureFollower(tmp_path, {})
    chunks = source.poll()
    given = next(chunks).frames["time"].tolist()
    (tmp_path / "current").rename(tmp_path / "second")
    (tmp_path / "current").write_bytes(polls(200, 5))
    given += [time for chunk in chunks for time in chunk.frames["time"].tolist()] + times(source)
    assert given == times(CaptureFollower(tmp_path, {}))


def test_half_a_packet_is_no_trouble_while_its_writer_may_go_on(tmp_path):
    (tmp_path / "current").write_bytes(polls(0)[:-9])
    for seconds, troubles in (60, []), (1000, ["current"]):
        aged(tmp_path / "current", seconds)
        assert times(source := CaptureFollower(tmp_path, {}))
        assert list(source.troubles) == troubles


def test_a_file_that_could_not_be_read_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_SETTLING_SECONDS", 0)
    content, path = polls(0), tmp_path / "a"
    path.write_bytes(bytes(len(content)))
    os.utime(path, (1, 1))
    assert times(source := CaptureFollower(tmp_path, {})) == []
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
    plant, today, position, given = load_model(model).plant, waterworks(900), {}, []
    for start, end in (400, 500), (0, 100), (450, 700), (800, 900), (50, 420), (0, 900):
        aged(saved(today[start:end], tmp_path / f"{start}-{end}"))
        source = ExportFollower(tmp_path, position, plant)
        given += [rows.times[rows.samples["record"]] for rows in source.poll()]
        position = source.position()
    minutes, counts = np.unique(np.concatenate(given) // (60 * SECOND), return_counts=True)
    assert (len(minutes), set(counts.tolist())) == (900, {4})
