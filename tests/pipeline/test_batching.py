"""Where the input is cut changes nothing, for any detector."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwarden.capture.captures import Captures
from loopwarden.model.file import load_model, save_model
from loopwarden.pipeline.detection import judge
from loopwarden.pipeline.learning import fit
from loopwarden.site.file import Site
from tests.frames import STRANGER, Talk, pcap
from tests.scripted import ScriptedPlant, routine, tank


def eventful_day():
    rows = tank(1300, seed=1)
    rows[100:160, 0] = rows[100, 0]
    rows[300:320, 2] = 7
    rows[700:760, 0] += 2000
    polls = Talk().poll(rows[:850]).poll(rows[880:1000], start=880).poll(rows[1100:], start=1100)
    scan, burst = Talk(STRANGER).at(130.2).open(), Talk(port=40001)
    for number in range(300):
        scan.at(130.3 + number / 7).ask(struct.pack(">BHH", 3, number * 9, 1), b"\x83\x02")
        burst.at(720.95 + number / 40).write(3, 800 + number * 2)
    records = sorted(polls.records + scan.records + burst.records, key=lambda record: record[0])
    records[500] = (9e6, records[500][1])
    records[900] = (records[900][0] - 3, records[900][1])
    clock_set_back = (
        routine(60, port=40005).records + Talk(STRANGER, port=7).at(61).write(1, 1).records
    )
    return records + clock_set_back


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    plant = ScriptedPlant(tmp_path_factory.mktemp("batching"))
    plant.learn(routine(2200))
    burst = Talk(port=40001).at(20)
    for _ in range(30):
        burst.write(3, 800)
    plant.teach(routine(60), burst)
    path = plant.folder / "day.pcap"
    path.write_bytes(pcap(eventful_day()))
    model = load_model(plant.model)
    return plant, model, path, judge(model, Captures(path))


def outcome(detection):
    return detection.incidents, detection.reading.notes, detection.reading.skipped, detection.laps


def test_the_day_exercises_everything(scene):
    *_, whole = scene
    found = {finding.detector for incident in whole.incidents for finding in incident.findings}
    assert found == set(whole.model.states)
    assert len(whole.laps) == 2
    assert len(whole.reading.notes) == 4


@settings(max_examples=12)
@given(st.integers(300, 60_000))
def test_other_batches_give_the_same_incidents(scene, chunk_bytes):
    _, model, path, whole = scene
    assert outcome(judge(model, Captures(path, chunk_bytes=chunk_bytes))) == outcome(whole)


@settings(max_examples=8)
@given(st.sets(st.integers(1, 3000), min_size=1, max_size=12))
def test_other_files_give_the_same_incidents(scene, cuts):
    plant, model, _, _ = scene
    records = sorted(eventful_day()[:3200], key=lambda record: record[0])
    paths = []
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        paths.append(plant.capture(f"part{start}.pcap", records[start:end]))
    whole = judge(model, Captures(plant.capture("whole.pcap", records)))
    assert outcome(judge(model, Captures(paths[::-1]))) == outcome(whole)


def test_no_alarm_depends_on_later_data(scene):
    plant, model, _, whole = scene
    records = eventful_day()
    started = {(incident.id, incident.start) for incident in whole.incidents}
    for end in np.linspace(400, len(records) - 200, 6).astype(int):
        (plant.folder / "early.pcap").write_bytes(pcap(records[:end]))
        early = judge(model, Captures(plant.folder / "early.pcap")).incidents
        assert early
        assert {(incident.id, incident.start) for incident in early} <= started


@pytest.mark.parametrize("chunk_bytes", [1000, 33_333])
def test_other_batches_give_the_same_model(scene, tmp_path, chunk_bytes):
    normal = scene[0].folder / "normal.pcap"
    save_model(fit(Captures(normal), Site()).model, tmp_path / "whole")
    save_model(fit(Captures(normal, chunk_bytes=chunk_bytes), Site()).model, tmp_path / "cut")
    assert (tmp_path / "cut").read_bytes() == (tmp_path / "whole").read_bytes()
