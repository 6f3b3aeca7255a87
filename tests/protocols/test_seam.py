"""A protocol is one module and one registration, and all else follows."""

import struct
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopwarden
from loopwarden.base.arrays import NONE
from loopwarden.capture.captures import Captures
from loopwarden.core.tables import Fault
from loopwarden.protocols import registry
from tests.frames import HMI, PLC, STRANGER, Talk, save
from tests.protocols import toy
from tests.protocols.decoding import decode
from tests.scripted import cip_routine, kinds, routine, tank
from tests.support import batches_of, run

STATION = 40_000
SITE = f"""
[toy]
ports = [{toy.PORT}]
[[device]]
address = "{PLC}"
unit = {STATION}
tag = [{{ name = "Level", table = "analog", address = 0, units = "mm" }}]
"""


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for table in ("_BY_ID", "_SPACES"):
        monkeypatch.setattr(registry, table, dict(getattr(registry, table)))
    registry.register(toy.Toy())
    yield
    registry.of_spaces.cache_clear()


def point(index, value, is_bad=False):
    return struct.pack(">H?", index, is_bad) + struct.pack("<f", value)


def message(code, body=b""):
    return struct.pack(">HHHI", toy.MAGIC, code, STATION, len(body)) + body


def link(client=HMI, port=40_000):
    return Talk(client, port=port, server_port=toy.PORT).open()


def command(talk, index, value):
    for code in (toy.SELECT, toy.OPERATE):
        talk.send(message(code, point(index, value)))
    return talk


def station(seconds, seed=0, bad=range(0)):
    """The level is reported each second, and the pump only when it switches."""
    talk, before = link(), None
    for second, (level, pump, *_) in enumerate(tank(seconds, seed)):
        points = point(0, -9999 if second in bad else level, second in bad)
        points += point(1, pump) if pump != before else b""
        talk.at(second + 0.1).send(message(toy.REPORT, points), from_server=True)
        before = pump
        if second % 150 == 10:
            command(talk, 7, 800 + second // 150 % 3 * 10)
    return talk


def test_it_yields_named_tags_a_baseline_and_incidents(plant):
    learned = plant.learn(station(1500), site=SITE)
    tags = {tag.name: tag for tag in learned.model.plant.tags}
    assert list(tags) == ["Level", f"{PLC}/{STATION}/analog/1", f"{PLC}/{STATION}/analog/7"]
    assert (tags["Level"].location.type, tags["Level"].held) == ("float32", True)
    assert [(each.protocol, each.writes, each.unsolicited) for each in learned.conversations] == [
        ("Toy", 10, 1500)
    ]
    assert plant.detect(station(600, seed=1)) == []

    rogue = command(link(STRANGER).at(50), 1, 0).send(message(toy.RESTART))
    [incident] = plant.detect(station(600, seed=1), rogue)
    assert {"new_client", "rogue_write", "restart"} <= set(kinds([incident]))
    assert f"to analog point 1 on unit {STATION} of {PLC}" in incident.summary
    [incident] = plant.detect(station(600, seed=1), command(link(port=40_001).at(50), 7, 5000))
    assert "wrote 5000" in incident.summary


def test_a_value_of_bad_quality_is_no_reading(plant):
    plant.learn(station(1500), site=SITE)
    assert plant.detect(station(600, seed=1, bad=range(300, 303))) == []


def test_three_protocols_in_one_capture_are_merged_in_order(plant):
    talks = {
        "toy": station(50),
        "modbus": routine(50, server="10.0.0.6"),
        "enip": cip_routine(50, server="10.0.0.7"),
    }
    options = {"messages": True, "samples": True}
    mixed = loopwarden.decode(plant.capture("all.pcap", *talks.values()), **options)
    assert mixed.messages_frame()["frame"].is_sorted()
    for name, talk in talks.items():
        alone = loopwarden.decode(plant.capture("one.pcap", talk), **options)
        own = mixed.messages_frame().filter(protocol=name)
        assert own.drop("frame").equals(alone.messages_frame().drop("frame"))
        samples = mixed.samples_frame().filter(pl.col("tag").str.starts_with(own["server"][0]))
        assert samples.equals(alone.samples_frame())
    assert mixed.messages_frame().filter(code=toy.SELECT).select("unit", "action").row(0) == (
        STATION,
        "select",
    )


def test_a_chunk_too_dense_for_one_batch_loses_nothing(tmp_path):
    dense, sparse = Talk(), Talk(server_port=toy.PORT)
    for _ in range(300):
        dense.ask(b"\x01\x00\x00\x07\xd0", b"\x01\xfa" + bytes(250))
        sparse.at(dense.time).send(message(toy.REPORT, point(0, 1)), from_server=True)
    batches = list(batches_of(Captures(save(tmp_path / "a.pcap", dense.records, sparse.records))))
    spans = np.concatenate([batch.spans for batch in batches])
    assert len(batches) > 1
    assert spans["count"][spans["values"] != NONE].sum() == 300 * 2001
    assert [each.first_frame for each in batches[1:]] == [
        each.first_frame + len(each.packets) for each in batches[:-1]
    ]


def long_report(points):
    return message(toy.REPORT, b"".join(point(index, index) for index in range(points)))


def segments(content, size=1460):
    talk = link()
    for start in range(0, len(content), size):
        talk.send(content[start : start + size], from_server=True)
    return talk.records


@given(st.integers(200, 9000), st.integers(0, 1 << 30))
@settings(max_examples=25)
def test_long_messages_survive_cuts_repeats_and_disorder(size, seed):
    random = np.random.default_rng(seed)
    counts = [3, 20_000, 2, 1200, 10_000, 1]
    records = segments(b"".join(map(long_report, counts)), size)
    for at in range(3, len(records) - 1, 5) if size < 3000 else ():
        if random.random() < 0.5 and at * size > 8000:
            records[at : at + 2] = records[at + 1], records[at]
    if size < 3000:
        records.insert(20, records[19])
    assert sorted(decode(records).messages["count"]) == sorted(counts)


@pytest.mark.parametrize("lost", [10, 60, 96])
def test_a_lost_segment_costs_one_long_message_and_is_counted(lost):
    records = segments(b"".join(map(long_report, [20_000, 2, 10_000])))
    del records[lost]
    decoded = decode(records)
    assert decoded.messages["count"].tolist() == [2, 10_000]
    assert Fault.ABANDONED in decoded.faults


def test_parts_are_joined_for_each_connection_and_the_oldest_gives_way():
    talks = [link(port=41_000 + number) for number in range(5)]
    for time, code in enumerate((toy.FIRST_PART, toy.NEXT_PART, toy.LAST_PART), 1):
        for number, talk in enumerate(talks):
            talk.at(time + number / 10).send(message(code, point(number, time)), from_server=True)
    decoded = decode(sorted(record for talk in talks for record in talk.records))
    assert decoded.messages[["address", "count"]].tolist() == [(1, 3), (2, 3), (3, 3), (4, 3)]
    assert decoded.faults == [Fault.ABANDONED] * 2


def test_ids_and_names_are_taken_once():
    with pytest.raises(ValueError, match="an id and a name of its own"):
        registry.register(toy.Toy())
    with pytest.raises(ValueError, match="address space"):
        registry.register(type("Twin", (toy.Toy,), {"id": 201, "name": "twin"})())


def test_a_model_of_a_protocol_that_this_program_lacks_is_refused_by_name(plant):
    plant.learn(station(50))
    error = run("detect", plant.model, plant.folder / "normal.pcap", status=2).stderr
    assert "lacks its protocol toy" in error


def test_a_modbus_capture_compiles_nothing_of_ethernet_ip(plant):
    script = """
import gc, sys, loopwarden, numba
loopwarden.learn(sys.argv[1], sys.argv[2])
loopwarden.decode(sys.argv[1], messages=True, samples=True)
loopwarden.detect(sys.argv[2], sys.argv[1])
for each in gc.get_objects():
    if isinstance(each, numba.core.dispatcher.Dispatcher) and each.signatures:
        print(each.__module__, each.signatures)
"""
    words = sys.executable, "-c", script, plant.capture("a.pcap", routine(50)), plant.model
    compiled = subprocess.check_output(words, text=True)
    assert "ModbusState" in compiled
    assert "enip" not in compiled.lower()
