"""The baseline on networks as they are: gateways, idle clients, and the hosts around a plant."""

import struct

import pytest

import loopwarden
from loopwarden.core.incidents import Severity
from tests.frames import HMI, PLC, STRANGER, SYN, Talk, adu
from tests.scripted import cip_routine, kinds, routine, tank
from tests.support import shared
from tests.wrappings import fragments, udp

READ, OUTSIDE = struct.pack(">BHH", 3, 0, 1), "198.51.100.9"
WRAPPED = "erspan2", "erspan3", "gretap", "hsr", "mpls", "tzsp", "vntag", "vxlan"
CASES = {
    "hosts.hmi-attacked": [("high", "222 appears to scan"), ("high", ".50 sent TCP 4444")],
    "hosts.hmi-pauses": [("medium", ".50 has not polled")],
    "source-port.44818": [],
    "browse.again": [],
    "two-mirrors.write": [("critical", "wrote")],
    "fixed-id.loss": [],
    "gateway.unit-dead": [("medium", "Unit 7 ")],
    "gateway.unit-refuses": [("medium", "Unit 7 ")],
    "umas.stop": [("critical", "controller stop")],
    "mask.all-bits": [("high", "0xFFFF")],
    "udp.write": [("critical", "wrote")],
    "pccc-read.write": [("high", "a write by")],
    "pccc.download": [("critical", "changed the program")],
}


@pytest.mark.parametrize("name", CASES)
def test_shared_cases(tmp_path, name):
    folder = shared("data/cases/captures")
    loopwarden.learn(folder / f"{name.split('.')[0]}.train.pcap.gz", tmp_path / "model")
    detection = loopwarden.detect(tmp_path / "model", folder / f"{name}.pcap.gz")
    for incident, (severity, words) in zip(detection.incidents, CASES[name], strict=True):
        assert (str(incident.severity), words in incident.summary) == (severity, True)
    assert (detection.verdict == "No incidents") == (not CASES[name])


def gateway(seconds, answer=lambda second, unit: b"\3\2\0\1"):
    talk = Talk().open()
    for second in range(seconds):
        for unit in 1, 1, 2, 2, 3, 3:
            talk.at(max(talk.time, second)).ask(READ, answer(second, unit), unit)
    return talk


@pytest.mark.parametrize(("reply", "words"), [(None, "no answer"), (b"\x83\x0b", "exception 0x0b")])
def test_a_unit_behind_a_gateway(plant, reply, words):
    plant.learn(gateway(100))
    today = gateway(100, lambda second, unit: reply if unit == 2 and second > 50 else b"\3\2\0\1")
    (incident,) = plant.detect(today)
    assert incident.summary.startswith(f"Unit 2 of {PLC}")
    assert words in incident.summary


def test_a_silent_gateway_is_no_fault_of_its_units(plant):
    plant.learn(gateway(100))
    today = gateway(100, lambda second, unit: None if 30 < second < 70 else b"\3\2\0\1")
    assert kinds(plant.detect(today)) == ["silence"]


def test_one_outage_in_training_does_not_blind_the_check_of_silence(plant):
    plant.learn(gateway(900, lambda second, unit: None if 100 < second < 700 else b"\3\2\0\1"))
    (incident,) = plant.detect(
        gateway(90, lambda second, unit: None if second > 50 else b"\3\2\0\1")
    )
    assert f"{PLC} has not answered" in incident.summary


def call(client, server, port, at=30):
    return Talk(client, server, 50_000, port).at(at).open().send(b"hello")


@pytest.mark.parametrize(
    ("talk", "severity"),
    [
        (call(PLC, "10.0.0.9", 8080), Severity.HIGH),
        (call(HMI, PLC, 22), Severity.HIGH),
        (call(HMI, OUTSIDE, 443), Severity.HIGH),
        ([(30, udp(PLC, OUTSIDE, 50_000, 53, b"name"))], Severity.HIGH),
        (call(HMI, PLC, 8080), Severity.MEDIUM),
        (call(HMI, "10.0.0.9", 445), None),
        (call("10.0.0.9", OUTSIDE, 443), None),
        ([(30, udp(HMI, "239.255.255.250", 50_000, 1900, b"hello"))], None),
    ],
)
def test_how_grave_a_new_flow_is(plant, talk, severity):
    plant.learn(routine(100))
    assert [each.severity for each in plant.detect(routine(60), talk)] == [severity] * bool(
        severity
    )


def test_a_client_that_is_on_the_internet_anyway(plant):
    plant.learn(routine(100), call(HMI, OUTSIDE, 443))
    assert plant.detect(routine(60), call(HMI, "198.51.100.77", 443)) == []
    assert kinds(plant.detect(routine(60), call(HMI, OUTSIDE, 4444))) == ["new_flow"]


def test_the_handshake_says_who_the_client_is(plant):
    plant.learn(routine(100))
    talk = Talk(STRANGER, PLC, 1625, 4444).at(30).open().send(b"ask").send(b"answer", True)
    (incident,) = plant.detect(routine(60), talk)
    assert [(each.actor, each.count) for each in incident.findings] == [(STRANGER, 4)]


def test_a_forged_handshake_hides_no_message(plant):
    plant.learn(routine(100))
    talk = Talk(port=41_000).at(30).send(b"", True, SYN)
    stop = adu(b"\x08\0\4\0\0")
    assert "listen_only" in kinds(plant.detect(routine(60), talk.send(stop[:3]).send(stop[3:])))


@pytest.mark.parametrize(
    ("keep", "words"),
    [
        (lambda number, frame: frame * (number % 2 == 0), "requests but no replies"),
        (lambda number, frame: frame * (number % 2 == 1), "replies but no requests"),
        (lambda number, frame: frame[:60], "cut short"),
        (lambda number, frame: frame * (number % 10 != 0), "loses packets"),
    ],
)
def test_a_poor_mirror_is_named(plant, keep, words):
    plant.learn(routine(100))
    records = [(time, keep(at, frame)) for at, (time, frame) in enumerate(routine(1200).records)]
    (plant.folder / "captures").mkdir()
    path, events = plant.capture("captures/1", [each for each in records if each[1]]), []
    assert words in loopwarden.decode(path).reading.notes[0]
    loopwarden.watch(
        plant.model, plant.folder / "state", follow=path.parent, once=True, listener=events.append
    )
    assert any(words in each["message"] for each in events)


def test_modbus_on_another_port_is_found_and_then_judged(plant):
    echo = Talk(server_port=7).open().write(3, 1)
    ports = plant.learn(routine(100, server_port=5020), echo).model.plant.description.ports
    assert ports["modbus"] == (502, 5020)
    assert plant.detect(routine(60, server_port=5020)) == []
    rogue = Talk(STRANGER, server_port=5020).at(30).open().write(3, 810)
    assert "rogue_write" in kinds(plant.detect(routine(60, server_port=5020), rogue))


def test_ethernet_ip_on_another_port_is_found(plant):
    moved = (44818).to_bytes(2), (4000).to_bytes(2)
    records = [(at, each[:38].replace(*moved) + each[38:]) for at, each in cip_routine(30).records]
    learned = plant.learn(records)
    assert learned.model.plant.description.ports["enip"] == (44818, 4000)


def test_enron_registers_are_tags(plant):
    def meter(seconds, offset=0):
        talk = Talk().open()
        for second, (level, *_) in enumerate(tank(seconds)):
            reply = struct.pack(">BBff", 3, 8, level / 8 + offset * (second > 30), 2.5)
            talk.at(second).ask(struct.pack(">BHH", 3, 7001, 2), reply)
        return talk

    tags = plant.learn(meter(1200)).model.plant.tags
    assert [each.name for each in tags] == [f"{PLC}/1/enron/{at}" for at in (7001, 7002)]
    assert plant.detect(meter(60)) == []
    assert plant.detect(meter(60, 5000))[0].tags == [tags[0].name]
    loopwarden.disguise(plant.model, plant.folder / "lookalike")


@pytest.mark.parametrize(
    ("name", "messages", "samples"),
    [
        ("both-ports-502", 19, 27),
        ("port-5020", 40, None),
        ("rtu-over-tcp", 2400, None),
        ("enron", 600, 600),
        *((f"wrapped-{each}", 62, None) for each in WRAPPED),
    ],
)
def test_shared_cases_that_are_only_decoded(name, messages, samples):
    decoded = loopwarden.decode(shared(f"data/cases/captures/{name}.pcap.gz"))
    assert decoded.reading.messages == messages
    assert samples in (None, decoded.samples)


def test_a_fragment_whose_first_part_is_lost_is_no_flow(plant):
    parts = fragments(udp(PLC, HMI, 161, 50_000, bytes(100)), 56)
    plant.learn(routine(100), [(20, each) for each in parts])
    assert plant.detect(routine(60), [(30, parts[1])]) == []


@pytest.mark.parametrize("server", [PLC, OUTSIDE])
def test_a_connection_that_training_joined_midway_may_be_opened_again(plant, server):
    plant.learn(routine(100), Talk(HMI, server, 1625, 8883).send(b"ask").send(b"answer", True))
    assert plant.detect(routine(60), Talk(HMI, server, 1700, 8883).at(30).open()) == []
