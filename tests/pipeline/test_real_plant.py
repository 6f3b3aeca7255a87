"""Learned on the first two thirds of a real plant's capture, and run on the rest."""

import struct

import pytest

from loopwarden.core.incidents import Severity
from tests.frames import Talk, records_of
from tests.scripted import ScriptedPlant, kinds
from tests.support import shared

MASTER, STATION, STALLING = "141.81.0.10", "141.81.0.24", "141.81.0.46"


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    records = records_of(shared("data/captures/modbus/iti_ModbusTCP.pcap"))
    cut = records[0][0] + (records[-1][0] - records[0][0]) * 2 / 3
    plant = ScriptedPlant(tmp_path_factory.mktemp("real"))
    plant.learn([record for record in records if record[0] < cut])
    rest = [record for record in records if record[0] >= cut]
    master_mac = next(frame[6:12] for _, frame in rest if frame[26:30] == bytes([141, 81, 0, 10]))
    return plant, rest, lambda client, server: Talk(client, server, mac=master_mac).at(cut + 15)


def test_the_rest_is_normal(real):
    plant, rest, _ = real
    incidents = plant.detect(rest)
    assert len(incidents) <= 4
    assert all(incident.severity <= Severity.MEDIUM for incident in incidents)
    assert not [kind for kind in kinds(incidents) if kind.startswith(("new_", "unusual_value"))]


def spliced(real, talk):
    plant, rest, _ = real
    (grave,) = [each for each in plant.detect(rest, talk) if each.severity >= Severity.HIGH]
    return grave


@pytest.mark.parametrize("station", [STATION, STALLING])
def test_a_forged_write_to_a_new_address(real, station):
    incident = spliced(real, real[2](MASTER, station).ask(b"\x0f\0\4\0\1\1\1", unit=255))
    assert incident.tags[0] == f"{station}/255/coil/4"
    assert f"{MASTER} wrote 1 to coil 4" in incident.summary


def test_a_forged_value_at_a_usual_address(real):
    incident = spliced(real, real[2](MASTER, STATION).ask(b"\x0f\0\5\0\1\1\1", unit=255))
    assert f"wrote 1 to {STATION}/255/coil/5; in training it was always 0" in incident.summary


def test_a_scan(real):
    talk = real[2](MASTER, STATION)
    for address in range(3000, 8000, 100):
        talk.ask(struct.pack(">BHH", 4, address, 10), unit=255)
    assert f"{MASTER} appears to scan {STATION}" in spliced(real, talk).summary


def test_a_new_client(real):
    incident = spliced(real, real[2]("141.81.0.99", STATION).ask(b"\x04\0\x30\0\x28", unit=255))
    assert incident.devices == [STATION, "141.81.0.99"]
    assert kinds([incident]) == ["new_client", "new_function", "new_range"]
