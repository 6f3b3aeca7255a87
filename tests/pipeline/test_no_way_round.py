"""However a forbidden request is carried it is reported, and plain loss reports nothing."""

import random
from itertools import pairwise

import pytest

from loopwarden.core.incidents import Severity
from tests.frames import ACK, HMI, PLC, PUSH, SYN, Talk, adu, ethernet, ip, tcp
from tests.protocols.decoding import decode
from tests.scripted import ScriptedPlant, kinds, routine
from tests.wrappings import WRAPPINGS, fragments

LISTEN_ONLY, READ = adu(b"\x08\0\4\0\0"), adu(b"\3\0\0\0\4")


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    (plant := ScriptedPlant(tmp_path_factory.mktemp("tank"))).learn(routine(600))
    return plant


def segment(sequence, payload, port=41_000, flags=PUSH):
    return ethernet(ip(HMI, PLC, 6, tcp(port, 502, 100_000 + sequence, flags, payload)))


def gravest(tank, frames):
    records = [(30.5 + number / 1e6, frame) for number, frame in enumerate(frames)]
    return max((each.severity for each in tank.detect(routine(40, seed=1), records)), default=None)


def carried(draw):
    """The frames, and whether anything but cuts, order and wrapping was done to the request."""
    port = draw.choice([41_000, 443, 80, 502, 44818, 20000])
    edges = [0, *sorted(draw.sample(range(1, 12), draw.randrange(4))), 12]
    parts = [(max(start - draw.randrange(3), 0), end) for start, end in pairwise(edges)]
    frames = [segment(start, LISTEN_ONLY[start:end], port) for start, end in parts]
    draw.shuffle(frames)
    far = draw.choice([-1, 1]) * draw.randrange(3000, 90_000)
    strays = [
        [],
        [segment(far, b"", port, SYN)],
        [segment(-3, b"", port, SYN)],
        [segment(far, b"x", port)],
        [segment(far, READ, port)],
        [segment(0, READ, port)],
        [segment(1500, READ, port), segment(3000, READ, port)],
    ]
    stray, place = draw.choice(strays), draw.randrange(len(frames) + 1)
    frames[place:place] = stray
    frames = [segment(-1, b"", port, SYN)] * draw.randrange(2) + frames
    if draw.random() < 0.3:
        frames = [
            part for number, each in enumerate(frames) for part in fragments(each, 8, number)[::-1]
        ]
    return list(map(draw.choice([bytes, *WRAPPINGS.values()]), frames)), bool(stray)


def test_a_forbidden_request_carried_in_random_ways(tank):
    for seed in range(300):
        frames, is_hidden = carried(random.Random(seed))
        assert (gravest(tank, frames) or 0) >= (
            Severity.HIGH if is_hidden else Severity.CRITICAL
        ), seed


def test_a_read_that_is_overwritten_byte_by_byte(tank):
    octets = [segment(at, LISTEN_ONLY[at : at + 1]) for at in range(12)]
    assert gravest(tank, [segment(0, READ), *octets]) >= Severity.HIGH


@pytest.mark.parametrize("filler", [READ, READ[:6]])
def test_halves_with_many_connections_between_them(tank, filler):
    others = [segment(0, filler, port) for port in range(1100, 41_000)]
    frames = [segment(0, LISTEN_ONLY[:6]), *others, segment(6, LISTEN_ONLY[6:])]
    found = kinds(tank.detect(routine(40, seed=1), [(30.5, each) for each in frames]))
    assert ("listen_only" if filler == READ else "malformed") in found


@pytest.mark.parametrize(
    ("reply", "kind"), [(b"\x08\0\1\0\0", "restart"), (b"\6\0\3\xff\xff", "unusual_value")]
)
def test_a_confirmation_is_evidence(tank, reply, kind):
    talk = Talk(port=41_000).at(30.5).send(adu(reply), True)
    assert kind in kinds(tank.detect(routine(40, seed=1), talk))


def impaired(records, draw):
    kept = [each for each in records for _ in range(draw.choices([0, 1, 2], [1, 12, 1])[0])]
    frames = [frame for _, frame in kept]
    for at in draw.sample(range(len(frames) - 1), len(frames) // 20):
        frames[at : at + 2] = frames[at + 1], frames[at]
    return [(time, frame) for (time, _), frame in zip(kept, frames, strict=True)]


def test_loss_repeats_and_reordering_raise_nothing_on_the_network(tank):
    for seed in range(10):
        incidents = tank.detect(impaired(routine(400, seed=1).records, random.Random(seed)))
        assert [each.summary for each in incidents if "baseline" in each.detectors] == []


def test_with_one_transaction_number_they_never_give_a_wrong_value():
    records, sequences = [], [1000, 5000]
    for number in range(2000):
        address = number % 7
        for side, pdu in enumerate([bytes([3, 0, address, 0, 1]), bytes([3, 2, 0, address])]):
            ends, message = [(HMI, 40_000), (PLC, 502)][:: -1 if side else 1], adu(pdu, 5)
            hosts, ports = zip(*ends, strict=True)
            header = tcp(*ports, sequences[side], PUSH | ACK, message, sequences[1 - side])
            records.append((number, ethernet(ip(*hosts, 6, header))))
            sequences[side] += len(message)
    values = decode(impaired(records, random.Random(1))).values
    assert all(words == [address] for *_, address, words in values)
    assert len(values) > 1000, "doubt costs values, but most are kept"
