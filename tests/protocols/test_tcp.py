import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopwarden.core.tables import Fault
from loopwarden.protocols.modbus.protocol import Modbus
from tests.frames import HMI, PLC, STRANGER, SYN, Talk, adu, records_of
from tests.protocols.decoding import decode
from tests.support import shared

WRITES = b"".join(adu(bytes([6, 0, number, 0, number]), number) for number in range(20))


def written(decoded):
    return sorted(address for _, _, address, _ in decoded.values)


@given(st.lists(st.integers(1, len(WRITES) - 1), unique=True, max_size=30), st.randoms())
def test_any_cuts_order_and_repeats_give_each_message_once(cuts, random):
    talk = Talk(first=2**32 - 100).open()
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        talk.send(WRITES[start:end])
    handshake, segments = talk.records[:2], talk.records[2:]
    segments += random.choices(segments, k=3)
    random.shuffle(segments)
    assert written(decode(handshake + segments)) == list(range(20))


@pytest.mark.parametrize("offset", range(1, 12))
def test_a_start_in_the_middle_of_a_message(offset):
    assert written(decode(Talk().send(WRITES[offset:]).records)) == list(range(1, 20))


def test_a_lost_segment_costs_only_the_messages_that_it_touched():
    talk = Talk().open().send(WRITES[:30]).send(WRITES[30:40]).send(WRITES[40:])
    del talk.records[3]
    assert written(decode(talk.records)) == [0, 1, *range(4, 20)]


def test_register_values_that_look_like_a_header_are_not_taken_for_one():
    talk = Talk().send(bytes.fromhex("0007 0000 0006 0103 0009 0001 0002 0003"), True).read(5, [50])
    decoded = decode(talk.records)
    assert len(decoded.messages) == 2
    assert decoded.values == [("read", "holding", 5, [50])]


def test_a_capture_that_starts_with_a_reply_keeps_the_roles():
    decoded = decode(Talk().read(1, [1]).read(2, [2]).records[1:])
    assert {decoded.hosts.address(key) for key in decoded.packets["server"]} == {PLC}
    assert decoded.values == [("read", "holding", 2, [2])]


def test_a_client_that_also_uses_port_502():
    decoded = decode(Talk(port=502).read(1, [1]).read(2, [2]).records)
    assert {decoded.hosts.address(key) for key in decoded.packets["client"]} == {HMI}
    assert written(decoded) == [1, 2]


def test_a_mirror_port_that_doubles_every_packet():
    records = Talk().open().read(1, [10]).read(2, [20]).records
    decoded = decode([record for record in records for _ in range(2)])
    assert written(decoded) == [1, 2]
    assert decoded.faults == [Fault.REPEATED] * 4


def test_other_bytes_at_the_same_position_are_decoded_too():
    decoded = decode(Talk().write(1, 10).records[:1] + Talk().write(2, 99).records[:1])
    assert written(decoded) == [1, 2]
    assert decoded.faults == [Fault.CONFLICT]


def test_a_keep_alive_is_no_conflict():
    talk = Talk().write(1, 10)
    talk.sequences[0] -= 1
    assert decode(talk.send(b"\xff").write(2, 20).records).faults == [Fault.REPEATED]


def test_a_port_that_is_used_again_starts_a_new_stream():
    records = Talk().open().write(1, 10).records + Talk(first=1003).open().write(2, 20).records
    decoded = decode(records)
    assert written(decoded) == [1, 2]
    assert decoded.faults == []


def test_a_syn_flood_does_not_displace_a_live_connection():
    talk = Talk().read(1, [10]).read(2, [20])
    flood = [
        Talk(STRANGER, port=1024 + number).send(b"", flags=SYN).records[0]
        for number in range(3 * Modbus.most_connections)
    ]
    assert written(decode(talk.records[:3] + flood + talk.records[3:])) == [1, 2]


@pytest.mark.parametrize("name", ["iti_ModbusTCP", "iti_modbus_test", "zeek_modbusBig"])
def test_one_dropped_segment_in_each_connection(name):
    records = records_of(shared(f"data/captures/modbus/{name}.pcap"))
    whole = decode(records)
    random, dropped = np.random.default_rng(0), set()
    carriers = np.unique(whole.messages["packet"])
    for port in np.unique(whole.packets["client_port"][carriers]):
        own = carriers[whole.packets["client_port"][carriers] == port]
        dropped.add(random.choice(own[: len(own) // 4 + 1]))
    lossy = decode([record for row, record in enumerate(records) if row not in dropped])
    assert 0.99 <= lossy.messages["paired"].sum() / whole.messages["paired"].sum() < 1
