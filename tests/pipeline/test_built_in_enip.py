"""End to end on the built-in plant over EtherNet/IP. `make accuracy` does it for many seeds."""

import pytest

import loopwarden
from benchmarks.accuracy import delay_to_naming
from loopwarden.detectors.physics import PhysicsScorer
from loopwarden.model.file import load_model
from tests.frames import records_of, save

ATTACKS = "frozen", "replay", "setpoint", "scan"


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    run = loopwarden.simulate(
        folder, protocol="enip", seed=2, normal_hours=6, hours=len(ATTACKS), attacks=ATTACKS
    )
    loopwarden.learn(run.normal, folder / "plant.model", run.site)
    return run, folder / "plant.model"


def test_attacks_are_named(ring):
    run, model = ring
    incidents = loopwarden.detect(model, run.today).incidents
    assert [each.name for each in run.attacks if delay_to_naming(each, incidents) is None] == []


def test_a_copy_is_tied_to_its_original_and_to_nothing_else(ring):
    model = load_model(ring[1])
    neighbours = PhysicsScorer(model.plant, model.states["physics"]).neighbours()
    assert neighbours["HMI_LIT101"] == {"HMI_LIT101", "LIT101"}
    assert "FIT101" in neighbours["LIT101"]


def test_a_reading_that_is_forged_only_for_the_hmi(ring, tmp_path):
    day = loopwarden.simulate(
        tmp_path, protocol="enip", seed=2, normal_hours=0.1, hours=0.1, attacks=()
    )
    records = records_of(day.today)
    for number, (time, frame) in enumerate(records):
        # LIT101 comes first among PLC1's readings. A step of its third byte is 4 mm.
        at = frame.find(b"\xcc\0\0\0\xca\0") + 8
        if frame[29] == 10 and frame.count(b"\xcc\0\0\0") > 5 and time > records[0][0] + 200:
            records[number] = time, frame[:at] + bytes([frame[at] + 5]) + frame[at + 1 :]
    (incident,) = loopwarden.detect(ring[1], save(tmp_path / "forged.pcap", records)).incidents
    assert "physics" in incident.detectors
    assert incident.tags[:2] == ["HMI_LIT101", "LIT101"]
