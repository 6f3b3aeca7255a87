"""Every message and value of the real captures, against Wireshark's reading of them."""

import json
import subprocess
from collections import Counter

import pytest

from loopwarden.base.arrays import NONE
from loopwarden.capture.captures import Captures
from loopwarden.core.tables import Access, Role
from loopwarden.protocols.modbus.addresses import COIL, DISCRETE, HOLDING, INPUT
from tests.support import batches_of, program, shared

CAPTURES = [
    "icsnpp_modbus_example", "ipal_modbus", "iti_ModbusTCP", "iti_modbus_test",
    "iti_modbus_test_data_part1", "zeek_modbus-eit", "zeek_modbusBig", "zeek_modbusSmall",
]  # fmt: skip
# The mirror port delivered this reply after its acknowledgement. tshark takes it for a spurious
# retransmission and leaves it undecoded, though it is the only copy.
ONLY_OURS = {"zeek_modbusBig": [3150]}


def pairs(tree, name):
    """The values of all fields called `name`, at any depth."""
    for key, value in tree:
        if key == name:
            yield value
        elif isinstance(value, list):
            yield from pairs(value, name)


def dissected(path, wanted):
    command = [
        program("tshark"),
        "-r",
        path,
        "-Y",
        wanted,
        "-T",
        "json",
        "-J",
        "frame mbtcp modbus",
    ]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return json.loads(output, object_pairs_hook=list)


def by_tshark(path):
    messages, reads = Counter(), Counter()
    for packet in dissected(path, "modbus"):
        frame = int(next(pairs(packet, "frame.number")))
        for header, body in zip(pairs(packet, "mbtcp"), pairs(packet, "modbus"), strict=True):
            code = int(next(pairs(body, "modbus.func_code")))
            messages[frame, int(next(pairs(header, "mbtcp.trans_id"))), code] += 1
            if code in (1, 2, 3, 4) and next(pairs(body, "modbus.request_frame"), None):
                kind = ("bitnum", "bitval") if code < 3 else ("regnum16", "regval_uint16")
                numbers, values = (pairs(body, f"modbus.{name}") for name in kind)
                reads.update(
                    (frame, code, int(at), int(value))
                    for at, value in zip(numbers, values, strict=True)
                )
    return messages, reads


def by_us(path):
    codes = {COIL: 1, DISCRETE: 2, HOLDING: 3, INPUT: 4}
    messages, reads = Counter(), Counter()
    for batch in batches_of(Captures(path)):
        for packet, transaction, code in batch.messages[["packet", "transaction", "code"]].tolist():
            messages[batch.first_frame + packet, transaction, code] += 1
        combined = batch.messages["packet"][batch.messages["code"] == 23]
        for span in batch.spans[batch.spans["role"] == Role.REPLY]:
            assert span["access"] == Access.READ
            if span["values"] != NONE and span["packet"] not in combined:
                frame, code = batch.first_frame + int(span["packet"]), codes[span["space"]]
                values = batch.words[span["values"] :][: span["count"]].tolist()
                reads.update(
                    (frame, code, at, value) for at, value in enumerate(values, span["address"])
                )
    return messages, reads


@pytest.mark.parametrize("name", CAPTURES)
def test_messages_and_values_agree(name):
    path = shared(f"data/captures/modbus/{name}.pcap")
    (their_messages, their_reads), (messages, reads) = by_tshark(path), by_us(path)
    assert their_messages - messages == Counter()
    assert their_reads - reads == Counter()
    assert [frame for frame, *_ in messages - their_messages] == ONLY_OURS.get(name, [])
    assert [frame for frame, *_ in reads - their_reads] == ONLY_OURS.get(name, [])


def test_written_values_agree_on_the_real_plant():
    path = shared("data/captures/modbus/iti_ModbusTCP.pcap")
    theirs = []
    for packet in dissected(path, "modbus && tcp.dstport == 502"):
        for body in pairs(packet, "modbus"):
            theirs += map(int, pairs(body, "modbus.regval_uint16"))
            for data in pairs(body, "modbus.data"):
                coils = int.from_bytes(bytes.fromhex(data.replace(":", "")), "little")
                count = int(next(pairs(body, "modbus.bit_cnt")))
                theirs += (coils >> bit & 1 for bit in range(count))
    ours = [
        value
        for batch in batches_of(Captures(path))
        for span in batch.spans[batch.spans["access"] == Access.WRITE]
        for value in batch.words[span["values"] :][: span["count"]].tolist()
    ]
    assert len(ours) > 4000
    assert ours == theirs
