from collections import defaultdict

import polars as pl
import pytest

import loopwarden
from tests import cip
from tests.cip import RACK, CipTalk, stream
from tests.frames import PLC, save
from tests.protocols.decoding import decode

FIRST, SECOND = f"{RACK}/io/{PLC}/1+0", f"{RACK}/io/{PLC}/1#2+0"


@pytest.fixture
def values(tmp_path):
    def of(*records):
        table = tmp_path / "samples.parquet"
        loopwarden.decode(save(tmp_path / "io.pcap", *records), samples=table)
        found = defaultdict(set)
        for _, tag, value, _ in pl.read_parquet(table).rows():
            found[tag].add(value)
        return found

    return of


def constant(value, start, connection, **options):
    return stream([bytes([value])] * 10, start, connection=connection, **options)


def test_a_stream_keeps_its_name_under_a_new_id_and_group(values):
    before = constant(1, 0, 5, ends=(RACK, "239.192.1.32"))
    after = constant(2, 3, 6, ends=(RACK, "239.192.1.64"))
    assert values(before, after) == {f"{RACK}/io/multicast/1+0": {1, 2}}


def test_like_streams_are_known_again_by_their_content(values):
    found = values(constant(1, 0, 5), constant(2, 0.01, 6), constant(2, 3, 7), constant(1, 3.01, 8))
    assert found == {FIRST: {1}, SECOND: {2}}


def test_or_better_by_what_they_were_opened_to(values):
    talk = CipTalk(PLC, RACK).ask(*cip.opening(1, 5, 100)).ask(*cip.opening(2, 6, 101))
    talk.at(2).ask(*cip.opening(3, 7, 101)).ask(*cip.opening(4, 8, 100))
    later = constant(1, 3, 7), constant(3, 3.01, 8)
    found = values(talk.records, constant(1, 0.1, 5), constant(2, 0.11, 6), *later)
    assert found == {FIRST: {1, 3}, SECOND: {2, 1}}


def test_a_length_that_lies_gives_a_malformed_message_and_no_values():
    datagram = cip.datagram(5, 1, bytes(400))[:40]
    decoded = decode([(0, cip.udp(RACK, PLC, (2222, 2222), datagram))])
    assert (decoded.messages["malformed"].tolist(), decoded.values) == ([True], [])


def test_idle_streams_give_way_when_the_table_is_full():
    def crowd(network, start):
        ends = ((f"172.{network}.{host >> 8}.{host & 255}", PLC) for host in range(9000))
        return [stream([b"\1"], start, ends=each)[0] for each in ends]

    decoded = decode(crowd(16, 0) + crowd(17, 100))
    assert len(decoded.values) == 2 * 8192
