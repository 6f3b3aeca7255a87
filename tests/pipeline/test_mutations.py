"""Whatever is done to a capture or a model, the answer is a result or a clear message."""

import gzip
import json
import subprocess
from contextlib import suppress
from itertools import cycle

import lz4.frame
import numpy as np
import pytest
from backports import zstd

import loopwarden
from loopwarden import InputError
from tests.cip import CipTalk, opening
from tests.frames import Talk
from tests.protocols.test_enip import EXCHANGES as CIP_EXCHANGES
from tests.protocols.test_modbus import EXCHANGES, rtu
from tests.scripted import cip_routine, inputs, routine
from tests.support import program
from tests.wrappings import WRAPPINGS, fragments


def mutations(original, count):
    random = np.random.default_rng(len(original))
    for _ in range(count):
        data = np.frombuffer(original, np.uint8).copy()
        places = random.integers(len(data), size=random.choice([1, 5, 50]))
        data[places] = random.choice(
            [0, 1, 0x7F, 0x80, 0xFF, *random.integers(256, size=5)], len(places)
        )
        start = random.integers(len(data))
        yield np.delete(data, slice(start, start + random.choice([0, 0, 0, 7]))).tobytes()


@pytest.mark.parametrize("form", ["pcap", "pcapng", "gzip"])
def test_mutated_captures(plant, form):
    everything = Talk(port=40001).at(3).open()
    for request, reply, _ in EXCHANGES.values():
        everything.ask(bytes.fromhex(request), bytes.fromhex(reply))
    talks = routine(12), everything, Talk("fd00::2", "fd00::5").at(5).open().read(0, [1, 2])
    plant.learn(*talks)
    path = plant.folder / "mutated"
    source = plant.folder / "normal.pcap"
    subprocess.run(
        [program("editcap"), "-F", form.replace("gzip", "pcap"), source, path], check=True
    )
    original = gzip.compress(path.read_bytes(), mtime=0) if form == "gzip" else path.read_bytes()
    survive(plant, path, original)


def test_mutated_enip_captures(plant):
    everything = CipTalk(port=40001).at(3).open().ask(*opening(1, 0x100, assembly=100))
    for exchange, _ in CIP_EXCHANGES.values():
        everything.ask(*exchange)
    plant.learn(cip_routine(6), everything, inputs(6))
    survive(plant, plant.folder / "mutated", (plant.folder / "normal.pcap").read_bytes())


def survive(plant, path, original):
    judged = 0
    for number, content in enumerate(mutations(original, 200)):
        path.write_bytes(content)
        try:
            json.dumps(loopwarden.decode(path).record())
            detection = loopwarden.detect(plant.model, path)
            json.dumps([incident.record() for incident in detection.incidents], allow_nan=False)
            judged += 1
            if number % 5 == 0:
                loopwarden.write_report(detection, plant.folder / "report.html")
                loopwarden.learn(path, plant.folder / "other.model")
        except InputError as error:
            assert str(path) in str(error)
    assert judged > 20


def test_mutated_models(plant):
    plant.learn(routine(100))
    capture = plant.capture("today.pcap", routine(20), Talk("10.0.0.66").at(5).open())
    expected = loopwarden.detect(plant.model, capture).incidents
    refused = 0
    for content in mutations(plant.model.read_bytes(), 300):
        plant.model.write_bytes(content)
        try:
            assert loopwarden.detect(plant.model, capture).incidents == expected
        except InputError as error:
            assert str(plant.model) in str(error)
            refused += 1
    assert refused > 250


def wrapped(records):
    """Each frame in the next wrapping, and some in fragments."""
    for number, ((time, frame), wrap) in enumerate(zip(records, cycle(WRAPPINGS.values()))):
        for part in fragments(frame, 16, number) if number % 3 == 0 else [frame]:
            yield time, wrap(part)


@pytest.mark.parametrize("pack", [bytes, zstd.compress, lz4.frame.compress])
def test_mutated_mirrors(plant, pack):
    talk = routine(12).send(rtu(1, b"\3\0\0\0\2")).ask(b"\x5a\7\x38\1" + bytes(40))
    plant.learn(list(wrapped(talk.records)))
    path, judged = plant.folder / "mutated", 0
    for content in mutations(pack((plant.folder / "normal.pcap").read_bytes()), 150):
        path.write_bytes(content)
        with suppress(InputError):
            judged += bool(loopwarden.detect(plant.model, path).verdict)
    assert judged
