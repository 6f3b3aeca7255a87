import struct

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopwarden
from loopwarden.core.tables import Action, Fault
from loopwarden.protocols.enip.explicit import MAX_DEPTH
from tests import cip
from tests.cip import DINT, INT, REAL, CipTalk, bundle, instance, reading, reply, request, symbol
from tests.frames import HMI, PLC, save
from tests.protocols.decoding import decode

LEVEL, COUNT = reading("Level", REAL, 2.5), reading("Count", DINT, -3)
BOTH = [("Level", 2.5), ("Count", -3)]
STRUCTURE = b"\xa0\x02\x34\x12"
# Each exchange, and its samples.
EXCHANGES = {
    "read": (LEVEL, [("Level", 2.5)]),
    "array": (reading("Row[7]", INT, 1, -2), [("Row[7]", 1), ("Row[8]", -2)]),
    "write": (cip.writing("Pump[1].Speed", REAL, 4), [("Pump[1].Speed", 4)]),
    "routed": (cip.routed(LEVEL, slot=3), [("Level", 2.5)]),
    "bundle": (bundle(LEVEL, COUNT), BOTH),
    "nested": (cip.routed(bundle(bundle(cip.routed(LEVEL)), COUNT)), BOTH),
    "one refused": (bundle((LEVEL[0], reply(0x4C, status=5)), COUNT), [("Count", -3)]),
    "instance": (
        (request(0x4C, instance(0x6B, 300), b"\1\0"), COUNT[1]),
        [("@0x6b/300", -3)],
    ),
    "fragment": (
        (request(0x52, symbol("Row"), struct.pack("<HI", 9, 4)), reply(0x52, b"\xc3\0\5\0\6\0", 6)),
        [("Row[2]", 5), ("Row[3]", 6)],
    ),
    "masks": (
        (request(0x4E, symbol("Flags"), bytes.fromhex("0200 0100 ff7f")), reply(0x4E)),
        [("Flags.0", 1), ("Flags.15", 0)],
    ),
    "structure": (
        (request(0x4C, symbol("Pump"), b"\1\0"), reply(0x4C, STRUCTURE + b"\7\x08")),
        [("Pump+0", 7), ("Pump+1", 8)],
    ),
    "get attribute": (
        (request(0x0E, instance(4, 100) + b"\x30\3"), reply(0x0E, b"\x09")),
        [("@0x4/100/3+0", 9)],
    ),
    "set attribute": (
        (request(0x10, instance(4, 150) + b"\x30\3", b"\x05"), reply(0x10)),
        [("@0x4/150/3+0", 5)],
    ),
    "open": (cip.opening(1, 2), []),
    "large open": (cip.opening(1, 2, large=True), []),
}  # fmt: skip


@pytest.fixture
def samples(tmp_path):
    def of(records):
        capture, table = save(tmp_path / "talk.pcap", records), tmp_path / "samples.parquet"
        assert "malformed messages" not in loopwarden.decode(capture, samples=table).reading.skipped
        return [(tag.split("/", 1)[1], value) for _, tag, value, _ in pl.read_parquet(table).rows()]

    return of


@pytest.mark.parametrize("name", EXCHANGES)
def test_whole_and_byte_by_byte(samples, name):
    exchange, expected = EXCHANGES[name]
    assert samples(CipTalk().ask(*exchange).records) == expected
    talk = CipTalk().open()
    for side, service in enumerate(exchange):
        for octet in cip.unconnected(service):
            talk.send(bytes([octet]), side)
    assert samples(talk.records) == expected


def test_replies_out_of_order_find_their_requests(samples):
    talk = CipTalk().send(cip.unconnected(LEVEL[0], 1) + cip.unconnected(COUNT[0], 2))
    talk.send(cip.unconnected(COUNT[1], 2) + cip.unconnected(LEVEL[1], 1), True)
    assert samples(talk.records) == [("Count", -3), ("Level", 2.5)]


def test_two_connections_that_share_a_sequence_count(samples):
    talk = CipTalk().ask(*cip.opening(11, 12)).ask(*cip.opening(21, 22, large=True))
    talk.send(cip.connected(LEVEL[0], 11, 1)).send(cip.connected(COUNT[0], 21, 1))
    talk.send(cip.connected(COUNT[1], 22, 1), True).send(cip.connected(LEVEL[1], 12, 1), True)
    assert samples(talk.records) == [("Count", -3), ("Level", 2.5)]


def test_a_lost_segment_costs_only_its_exchange(samples):
    talk = CipTalk()
    for value in range(3):
        talk.ask(*reading("Count", DINT, value))
    del talk.records[2]
    assert samples(talk.records) == [("Count", 0), ("Count", 2)]


def test_a_broadcast_for_identities_and_its_answer():
    asked = cip.udp(HMI, "10.0.0.255", (50000, 44818), cip.encapsulated(0x63))
    answer = cip.udp(PLC, HMI, (44818, 50000), cip.encapsulated(0x63, bytes(40)))
    messages = decode([(0, asked), (0.1, answer)]).messages
    assert messages[["role", "action"]].tolist() == [
        (0, Action.IDENTIFY),
        (1, Action.IDENTIFY),
    ]


def test_another_protocol_on_the_port():
    decoded = decode(CipTalk().open().send(b"GET /index.html HTTP/1.0\r\n\r\n").records)
    assert (len(decoded.messages), decoded.faults) == (0, [Fault.WRONG_PROTOCOL])


def nested(wrap, depth):
    exchange = request(0x07, instance(0x8E)), reply(0x07)
    for _ in range(depth):
        exchange = wrap(exchange)
    return exchange


@pytest.mark.parametrize(("wrap", "depth"), [(bundle, MAX_DEPTH), (cip.routed, 400)])
def test_nesting_does_not_hide_a_stop(wrap, depth):
    messages = decode(CipTalk().open().ask(*nested(wrap, depth)).records).messages
    assert Action.STOP in messages["action"]
    assert not messages["malformed"].any()


def test_deeper_nesting_is_malformed():
    messages = decode(CipTalk().open().ask(*nested(bundle, 500)).records).messages
    assert messages["malformed"][~messages["inner"]].tolist() == [True, True]


def test_offsets_that_share_one_service_do_not_multiply_it():
    inner = cip.writing("Row", DINT, *range(500))[0]
    data = struct.pack("<1001H", 1000, *[2002] * 1000) + inner
    decoded = decode(CipTalk().open().ask(request(0x0A, b"\x20\2\x24\1", data)).records)
    assert decoded.messages["malformed"][0]
    assert len(decoded.values) == 1


def test_the_densest_messages_fit_the_tables():
    masks = request(0x4E, symbol("A"), b"\x08\0" + b"\x55" * 8 + b"\xff" * 8), reply(0x4E)
    talk = CipTalk().open()
    for _ in range(40):
        talk.ask(*bundle(*[masks] * 200))
    assert len(decode(talk.records).values) == 40 * 200 * 32


@settings(max_examples=600)
@given(
    st.sampled_from(sorted(EXCHANGES)),
    st.booleans(),
    st.dictionaries(
        st.integers(0, 150),
        st.sampled_from([0, 1, 2, 0x0A, 0x52, 0x7F, 0x91, 0xFF]),
        min_size=1,
        max_size=4,
    ),
    st.integers(0, 12),
)
def test_mutations_and_lying_lengths_cost_nothing_later(name, in_reply, changes, cut):
    services = list(EXCHANGES[name][0])
    services[in_reply] = services[in_reply][: -cut or None]
    talk = CipTalk().open()
    for side, service in enumerate(services):
        message = np.frombuffer(cip.unconnected(service), np.uint8).copy()
        for position, octet in changes.items() if side == in_reply else ():
            message[4 + position % (len(message) - 4)] = octet  # All but the framing.
        talk.send(message.tobytes(), side)
    decoded = decode(talk.ask(*reading("Last", INT, 0x0102)).records)
    assert decoded.values[-1][:3] == ("read", "tag", 0)
    assert len(decoded.messages) < 20


@pytest.mark.parametrize(
    ("service", "action"),
    [
        ("4d0220a12401", Action.FIRMWARE),
        ("100320f524013005", Action.NETWORK),
        ("0e0320f524013005", Action.READ),
    ],
)
def test_firmware_and_network_settings(service, action):
    talk = CipTalk().open().send(cip.unconnected(bytes.fromhex(service) + bytes(8)))
    assert decode(talk.records).messages["action"][-1] == action
