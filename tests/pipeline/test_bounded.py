"""A monitor runs for months, so no state may grow with the flows that pass."""

import pickle

import numpy as np
import pytest

from loopwarden.capture.containers import FrameFinder
from loopwarden.capture.merging import Chunk
from loopwarden.core.incidents import quiet_time
from loopwarden.detectors.baseline import BaselineScorer
from loopwarden.model.file import load_model
from loopwarden.pipeline.census import Census
from loopwarden.protocols.decoder import Decoder
from loopwarden.windows.timeline import Timeline
from tests import cip
from tests.frames import PLC, START, STRANGER, Talk, pcap
from tests.scripted import cip_routine, inputs, routine

FLOWS, ROUNDS = 1_000_000, 10
SOURCE_AT, IO_ID_AT = 16 + 26, 16 + 48  # In a record of a capture.
KINDS = {
    "Modbus": (Talk(STRANGER).ask(b"\x03\0\0\0\1").records, SOURCE_AT),
    "CIP": (cip.CipTalk(STRANGER).ask(cip.writing("Level", cip.REAL, 1)[0]).records, SOURCE_AT),
    "other": (Talk(STRANGER, server_port=80).send(b"hello").records, SOURCE_AT),
    "I/O producers": (cip.stream([b"data"], ends=(STRANGER, PLC)), SOURCE_AT),
    "I/O connections": (cip.stream([b"data"]), IO_ID_AT),
}


def flows(records, varied_at, numbers):
    """A capture with a copy of one record for each number, at a thousand a second."""
    header, record = np.split(np.frombuffer(pcap(records), np.uint8), [24])
    copies = np.tile(record, (len(numbers), 1))
    times = np.column_stack([START + numbers // 1000, numbers % 1000 * 1000])
    copies[:, :8] = times.astype("<u4").view(np.uint8)
    copies[:, varied_at : varied_at + 4] = (numbers[:, None] + (20 << 24)).astype(">u4").view("u1")
    return np.append(header, copies)


def size(*states):
    """That of all they hold, without copying their arrays."""
    arrays = []
    rest = pickle.dumps(states, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(array.raw().nbytes for array in arrays)


@pytest.mark.parametrize("kind", KINDS)
def test_a_million_flows(plant, kind):
    plant.learn(routine(30), cip_routine(30), inputs(30))
    model = load_model(plant.model)
    decoder = Decoder(
        model.plant.hosts, model.plant.description.ports, model.plant.description.streams
    )
    census, timeline = Census(model.plant.hosts), Timeline(model.plant)
    scorer, sizes, findings = BaselineScorer(model.plant, model.states["baseline"]), [], 0
    for numbers in np.split(np.arange(FLOWS), ROUNDS):
        data = flows(*KINDS[kind], numbers)
        for batch in decoder.decode(Chunk(data, FrameFinder().find(data)[0])):
            for block in timeline.push(census.observe(batch)):
                findings += len(list(scorer.score(block)))
        sizes.append(size(decoder, census, scorer))
    assert census.packets == FLOWS
    assert sizes[-1] < sizes[0] + 100_000 < 400_000_000
    assert 0 < findings < 1000 * (1 + FLOWS * 10**6 // quiet_time(model.plant.window))
