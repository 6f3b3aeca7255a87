import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwarden.capture.captures import Captures
from loopwarden.core.incidents import Severity
from loopwarden.model.file import load_model
from loopwarden.pipeline.detection import judge
from tests.cip import RACK, stream
from tests.frames import PLC, STRANGER
from tests.scripted import ScriptedPlant, cip_routine, kinds, seconds

NAME = f"I/O stream io/{PLC}/4 of {RACK}"
FORGER = b"\x02\xba\xdb\xad\0\1"
USUAL, FORGED = struct.pack("<f", 2.5), struct.pack("<f", 9)


def steady(start, end, period=0.1, first=None, payload=USUAL, **options):
    first = round(10 * start) if first is None else first
    return stream([payload] * round((end - start) / period), start, period, first=first, **options)


def later(records, delay):
    return [(time + delay, frame) for time, frame in records]


@pytest.fixture(scope="module")
def rack(tmp_path_factory):
    plant = ScriptedPlant(tmp_path_factory.mktemp("rack"))
    plant.learn(cip_routine(100), steady(0, 100))
    return plant


DEEDS = {
    "another MAC": (
        steady(0, 60) + steady(30.05, 35, first=301, payload=FORGED, mac=FORGER),
        {"two_senders", "new_mac"},
        f"{NAME} has two senders, 02:00:0a:00:00:07 and 02:ba:db:ad:00:01",
    ),
    "another address": (
        steady(0, 60) + steady(30.05, 35, ends=(STRANGER, PLC)),
        {"two_senders"},
        f"{NAME} has a second sender: {STRANGER} uses its connection ID",
    ),
    "a count that runs ahead": (
        steady(0, 60) + steady(30.02, 35, first=9000),
        {"sequence"},
        "went back from sequence number 9,000 to 301",
    ),
    "a race with other content": (
        steady(0, 60) + steady(30.001, 30.1, payload=FORGED),
        {"sequence"},
        "repeated sequence number 300",
    ),
    "one datagram for ever": (
        steady(0, 30) + [(30 + step / 10, steady(29.9, 30)[0][1]) for step in range(300)],
        {"sequence"},
        "repeated sequence number 299",
    ),
    "a replay": (
        steady(0, 30) + steady(30, 60, first=0),
        {"sequence"},
        "went back from sequence number 299 to 0",
    ),
    "faster": (
        steady(0, 30) + steady(30, 60, 0.05),
        {"packet_rate"},
        "to 20 a second; in training it was about 10",
    ),
    "slower after reconnecting": (
        steady(0, 30) + steady(30, 60, 0.15, connection=7),
        {"packet_rate"},
        "to 6.667 a second",
    ),
    "loss": (steady(0, 30) + steady(30, 60)[::2], {"lost_datagrams"}, "lacks 50%"),
    "silence": (
        steady(0, 30) + steady(50, 60, first=0),
        {"stream_silence"},
        f"{NAME} has been silent for 20",
    ),
    "a second connection": (
        steady(0, 60) + steady(30.01, 35, connection=7),
        {"new_stream"},
        f"{RACK} sent I/O to {PLC} in a stream that training never showed",
    ),
    "outputs from a stranger": (
        steady(0, 60) + steady(30, 35, ends=(STRANGER, RACK)),
        {"new_stream"},
        f"{STRANGER} sent I/O to {RACK}",
    ),
}


@pytest.mark.parametrize("name", DEEDS)
def test_each_deed_is_one_incident(rack, name):
    records, expected, words = DEEDS[name]
    (incident,) = rack.detect(cip_routine(60), records)
    baseline = {each.kind for each in incident.findings if each.detector == "baseline"}
    assert baseline == expected
    assert words in incident.summary
    assert 30 <= seconds(incident.start) < 38


def overtaken(records):
    (time, first), (_, second) = records[300:302]
    return [*records[:300], (time + 0.09, second), (time + 0.091, first), *records[302:]]


HARMLESS = {
    "a mirror port's copies": steady(0, 60) + later(steady(0, 60), 0.0001),
    "single losses": [record for number, record in enumerate(steady(0, 60)) if number % 17],
    "reordering": overtaken(steady(0, 60)),
    "a new connection": steady(0, 30) + steady(30.5, 60, first=0, connection=7),
    "a count that wraps": steady(0, 60, first=2**32 - 300),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_networks_do_raises_nothing(rack, name):
    assert rack.detect(cip_routine(60), HARMLESS[name]) == []


def test_a_gap_in_the_recording_is_no_silence(rack):
    before = cip_routine(30).records + steady(0, 30)
    after = later(cip_routine(30, port=40001).records + steady(0, 30), 500)
    assert "baseline" not in [
        name for each in rack.detect(before, after) for name in each.detectors
    ]


def test_a_stream_that_never_starts_is_silent(rack):
    (incident,) = rack.detect(cip_routine(60))
    assert (kinds([incident]), incident.severity) == (["stream_silence"], Severity.MEDIUM)


@settings(max_examples=10)
@given(st.sampled_from(sorted(DEEDS)), st.integers(200, 9000))
def test_other_batches_give_the_same_incidents(rack, name, chunk_bytes):
    path, model = rack.capture("cut.pcap", cip_routine(60), DEEDS[name][0]), load_model(rack.model)
    cut = judge(model, Captures(path, chunk_bytes=chunk_bytes))
    assert cut.incidents == judge(model, Captures(path)).incidents
