"""Every EtherNet/IP message of the real captures, against Wireshark's reading of it."""

import re
import struct
import subprocess
from collections import defaultdict
from functools import cache
from xml.etree import ElementTree

import polars as pl
import pytest

import loopwarden
from loopwarden.base.arrays import NONE
from loopwarden.capture.captures import Captures
from loopwarden.core.tables import TYPE_BYTES, Role
from loopwarden.protocols.enip.paths import path_at
from tests.support import SHARED, batches_of, program, shared

CAPTURES = sorted(path.name for path in SHARED.glob("data/captures/enip/*"))
FIELDS = {
    "frame": "frame.number", "commands": "enip.command", "services": "cip.service",
    "symbols": "cip.symbol", "data": "cip.data", "io": "cipio.data",
    "connection": "enip.cpf.sai.connid", "sequence": "enip.cpf.sai.seq",
    "segment": "tcp.seq_raw", "port": "tcp.srcport",
}  # fmt: skip
ROUTED, REPLY = 0x52, 0x80
READ_REPLIES = {0x81, 0x83, 0x8A, 0x8E, 0xCC}
# Names, layouts, code and the PCCC gateway hold no process values, so nothing of them is kept.
PROGRAM_CLASSES = {0x67, 0x6B, 0x6C, 0x6D}
FORMATS = {0xC1: "?", 0xC2: "b", 0xC3: "h", 0xC4: "i", 0xC5: "q", 0xCA: "f", 0xD3: "I"}
# These captures begin with a reply, and without its request nothing says what its values are.
UNPAIRED = {"iti_EthernetIP-CIP.pcap": [4], "iti_cip-multiple-2.pcap": [1]}
# Messages of two segments. tshark sees their header in the first, and we all of them in the last.
SPLIT = {"swat_enip_upload_plc1.pcapng": 143}
# The first starts one more, whose end was captured before it. The second is a retransmission of two
# messages, of which one had been captured.
OVERLAPS = {"swat_enip_upload_plc1.pcapng": [18920, 19315]}
each_capture = pytest.mark.parametrize("name", CAPTURES)


def tshark(name, *options):
    command = [program("tshark"), "-r", shared(f"data/captures/enip/{name}"), *options]
    # Its analysis skips the only copy of a segment that a mirror port delivered late, and decodes
    # both copies of some others. Its reassembly never recovers from one lost segment of the
    # program download. So it is told to decode each segment, and the tests keep the first copy.
    command += ["-otcp.analyze_sequence_numbers:FALSE", "-otcp.desegment_tcp_streams:FALSE"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@cache
def theirs(name):
    lines = tshark(name, "-Yenip", "-Tfields", *(f"-e{field}" for field in FIELDS.values()))
    rows = (
        dict(
            zip(FIELDS, (cell.split(",") if cell else [] for cell in line.split("\t")), strict=True)
        )
        for line in lines.splitlines()
    )
    firsts = {}
    for row in rows:
        firsts.setdefault((*row["port"], *row["segment"]) or row["frame"][0], row)
    return {int(row["frame"][0]): row for row in firsts.values()}


@cache
def ours(name):
    frames = defaultdict(lambda: defaultdict(list))
    for batch in batches_of(Captures(shared(f"data/captures/enip/{name}"))):
        for message in batch.messages:
            frame = frames[batch.first_frame + int(message["packet"])]
            if message["role"] == Role.UNSOLICITED:
                frame["datagram"].append(message[["connection", "transaction"]].item())
                continue
            if not message["inner"]:
                frame["commands"].append(message["command"])
            if message["subcode"] != NONE:
                frame["classes"].append(message["subcode"])
                code = message["code"] | REPLY * (message["role"] == Role.REPLY)
                frame["services"] += [int(code)] * message["services"]
        for span in batch.spans:
            frame = frames[batch.first_frame + int(span["packet"])]
            if span["path"] != NONE:
                frame["paths"].append(path_at(batch.words, span["path"]))
            if span["values"] != NONE:
                words = batch.words[span["values"] :][: span["count"] * TYPE_BYTES[span["type"]]]
                frame[Role(span["role"]).name].append(bytes(words.tolist()))
    return dict(frames)


def both(name):
    return [(at, row, ours(name)[at]) for at, row in theirs(name).items() if at in ours(name)]


def numbers(cells):
    return [int(cell, 0) for cell in cells]


@each_capture
def test_messages_and_services_agree(name):
    starts = sorted(set(theirs(name)) - set(ours(name)))
    ends = sorted(set(ours(name)) - set(theirs(name)))
    assert len(starts) == len(ends) == SPLIT.get(name, 0)
    for start, end in zip(starts, ends, strict=True):
        assert ours(name)[end]["commands"] == numbers(theirs(name)[start]["commands"])
    different = []
    for number, row, frame in both(name):
        # An Unconnected Send is read as the request that it carries.
        carried = [service for service in numbers(row["services"]) if service != ROUTED]
        if (frame["commands"], frame["services"]) != (numbers(row["commands"]), carried):
            different.append(number)
    assert different == OVERLAPS.get(name, [])


@each_capture
def test_datagrams_agree(name):
    for number, row, frame in both(name):
        ids = numbers(row["connection"]), numbers(row["sequence"])
        assert frame["datagram"] == list(zip(*ids, strict=True)), number
        assert frame["UNSOLICITED"] == [bytes.fromhex(each)[2:] for each in row["io"]], number


@each_capture
def test_tag_names_agree(name):
    for number, row, frame in both(name):
        if row["services"] and numbers(row["services"])[0] < REPLY:
            paths = [path for path in frame["paths"] if not path.startswith("@")]
            assert set(re.findall(r"[A-Za-z_][\w:]*", " ".join(paths))) == set(row["symbols"]), (
                number
            )


@each_capture
def test_the_bytes_that_are_read_agree(name):
    """tshark gives what it cannot take apart, with a tag's type and without a list's framing."""
    unpaired = []
    for number, row, frame in both(name):
        is_program = PROGRAM_CLASSES & set(frame["classes"]) and not row["symbols"]
        if row["data"] and set(numbers(row["services"])) <= READ_REPLIES and not is_program:
            if not frame["REPLY"]:
                unpaired.append(number)
                continue
            values = iter(frame["REPLY"])
            for data in map(bytes.fromhex, row["data"]):
                assert any(data in value or value in (data[2:], data[4:]) for value in values), (
                    number
                )
    assert unpaired == UNPAIRED.get(name, [])


def tag_services(element):
    """The service, tag name and data of each request or reply that names a tag."""
    service = name = None
    for field in element.iter("field"):
        match field.get("name"):
            case "cip.service":
                service, name = int(field.get("show"), 0), None
            case "cip.symbol":
                name = f"{name}.{field.get('show')}" if name else field.get("show")
            case "cip.member":
                name = f"{name}[{int(field.get('show'), 0)}]"
            case "cip.data" if name:
                yield service, name, bytes.fromhex(field.get("value"))


def samples_in(service, name, data):
    """By Rockwell's Logix 5000 Data Access manual."""
    if service in (0xCC, 0x4D) and data[0] in FORMATS:
        values = struct.iter_unpack(f"<{FORMATS[data[0]]}", data[2 if service == 0xCC else 4 :])
        (value,) = (value for (value,) in values)
        yield name, float(value), "read" if service == 0xCC else "write"
    elif service == 0x4E:
        size = data[0]
        sets, keeps = (int.from_bytes(data[at : at + size], "little") for at in (2, 2 + size))
        for bit in range(8 * size):
            if sets >> bit & 1 or not keeps >> bit & 1:
                yield name if size == 1 else f"{name}.{bit}", float(keeps >> bit & 1), "write"


@each_capture
def test_the_samples_of_tags_agree(name, tmp_path):
    packets = ElementTree.fromstring(tshark(name, "-Ycip.symbol && cip.data", "-Tpdml"))
    expected = [
        sample
        for packet in packets
        if int(packet.find(".//field[@name='frame.number']").get("show")) in theirs(name)
        for service in tag_services(packet)
        for sample in samples_in(*service)
    ]
    loopwarden.decode(shared(f"data/captures/enip/{name}"), samples=tmp_path / "samples.parquet")
    samples = pl.read_parquet(tmp_path / "samples.parquet", columns=["tag", "value", "access"])
    samples = samples.with_columns(pl.col("tag").str.replace("^[^/]*/", ""))
    assert samples.filter(~pl.col("tag").str.contains("[@+]")).rows() == expected
