"""Decodes what real clients send: pylogix to a controller that is scripted here, with arrays of
every atomic type, and pycomm3, which needs a tag list first, to the decoy."""

import socketserver
import struct
import threading
from collections import defaultdict

import polars as pl
import pycomm3
import pylogix
import pytest

import loopwarden
from tests import cip
from tests.decoy.clients import started
from tests.frames import save

TYPES = {
    "Bool": (0xC1, "?", True), "Sint": (0xC2, "b", -7), "Int": (0xC3, "h", -300),
    "Dint": (0xC4, "i", -70_000), "Lint": (0xC5, "q", -(2**40)), "Usint": (0xC6, "B", 200),
    "Uint": (0xC7, "H", 60_000), "Udint": (0xC8, "I", 2**31 + 5), "Ulint": (0xC9, "Q", 2**63),
    "Real": (0xCA, "f", 2.5), "Lreal": (0xCB, "d", 0.1),
}  # fmt: skip
LARGEST_REPLY = 480


class Controller(socketserver.StreamRequestHandler):
    """Any name that ends in a type's is an array of that type. All that is said is recorded."""

    def handle(self):
        while header := self.rfile.read(24):
            asked = header + self.rfile.read(struct.unpack_from("<H", header, 2)[0])
            self.server.talk.send(asked)
            if asked[0] == cip.CONNECTED:
                answer = cip.connected(
                    self.serve(asked[46:]), 2, int.from_bytes(asked[44:46], "little")
                )
            elif asked[0] == cip.UNCONNECTED:
                answer = cip.unconnected(cip.reply(asked[40], struct.pack("<II18x", 1, 2)))
            elif asked[0] == 0x65:
                answer = cip.encapsulated(0x65, asked[24:])
            else:
                return
            answer = answer[:12] + asked[12:20] + answer[20:]
            self.server.talk.send(answer, from_server=True)
            self.wfile.write(answer)

    def serve(self, asked):
        service, path, data = asked[0], asked[2 : 2 + 2 * asked[1]], asked[2 + 2 * asked[1] :]
        if service == 0x0A:
            starts = struct.unpack_from(f"<{data[0]}H", data, 2)
            parts = (data[at:end] for at, end in zip(starts, [*starts[1:], None], strict=True))
            return cip.reply(service, cip.listing([self.serve(part) for part in parts]))
        if service not in (0x4C, 0x52):
            return cip.reply(service)
        code, form, value = next(kind for name, kind in TYPES.items() if name.encode() in path)
        count, offset = struct.unpack_from("<HI", data + bytes(4))
        rest = (struct.pack(f"<{form}", value) * count)[offset:]
        status = 6 * (len(rest) > LARGEST_REPLY)
        return cip.reply(service, bytes([code, 0]) + rest[:LARGEST_REPLY], status)


def samples_of(capture, folder):
    decoded = loopwarden.decode(capture, samples=folder / "samples.parquet")
    assert (decoded.reading.skipped, decoded.unanswered) == ({}, 0)
    found = {"read": defaultdict(list), "write": defaultdict(list)}
    for _, tag, value, access in pl.read_parquet(folder / "samples.parquet").rows():
        found[access][tag.split("/", 1)[1]].append(value)
    return found["read"], found["write"]


@pytest.fixture
def session(tmp_path):
    """A pylogix client, and a function that closes it and decodes what it did."""
    with socketserver.TCPServer(("127.0.0.1", 0), Controller) as server:
        server.talk = cip.CipTalk().open()
        serving = threading.Thread(target=server.handle_request, daemon=True)
        serving.start()
        client = pylogix.PLC("127.0.0.1", port=server.server_address[1])

        def decoded():
            client.Close()
            serving.join()
            return samples_of(save(tmp_path / "client.pcap", server.talk.records), tmp_path)

        yield client, decoded


@pytest.mark.parametrize("connection_size", [504, 4002])
def test_pylogix_reads_and_writes_every_atomic_type(session, connection_size):
    client, decoded = session
    client.ConnectionSize = connection_size
    values = {f"Program:Main.Tank[2].{name}": value for name, (*_, value) in TYPES.items()}
    assert [each.Value for each in client.Read(list(values))] == list(values.values())
    for name, value in values.items():
        assert client.Write(name, value).Status == "Success"
    reads, writes = decoded()
    assert {name: reads[name][-1] for name in values} == values
    assert writes == {name: [value] for name, value in values.items()}


def test_pylogix_arrays_fragments_and_bits(session):
    client, decoded = session
    client.ConnectionSize = 504
    assert client.Read("Reals[5]", 300).Value == [2.5] * 300
    assert client.Write("Dints[1000]", list(range(400))).Status == "Success"
    assert client.Write("GridInt[1,300]", 9).Status == "Success"
    assert client.Write([("FlagsDint.17", 1), ("OtherDint.3", 0)])[1].Status == "Success"
    reads, writes = decoded()
    assert all(reads[f"Reals[{index}]"][-1] == 2.5 for index in range(5, 305))
    assert writes == {f"Dints[{1000 + index}]": [index] for index in range(400)} | {
        "GridInt[1,300]": [9], "FlagsDint.17": [1], "OtherDint.3": [0],
    }  # fmt: skip


def test_pycomm3_lists_tags_and_uses_their_instances(tmp_path):
    with (
        started(tmp_path / "spool") as decoy,
        pycomm3.LogixDriver(f"127.0.0.1:{decoy.enip_port}") as plc,
    ):
        paths = {name: f"@0x6b/{tag['instance_id']}" for name, tag in plc.tags.items()}
        values = {tag.tag: tag.value for tag in plc.read("LIT101", "FQI101", "P101")}
        assert all(plc.write(("LIT301_HIGH", 950.5), ("PLC1_VERSION.2", True)))
    reads, writes = samples_of(tmp_path / "spool", tmp_path)
    assert {name: reads[paths[name]][0] for name in values} == values
    assert writes == {paths["LIT301_HIGH"]: [950.5], f"{paths['PLC1_VERSION']}.2": [1]}
    (talk,) = loopwarden.decode(tmp_path / "spool").conversations
    assert set(talk.operations) == {"identity_scan", "tag_listing"}
