import socket
import subprocess
import threading
from itertools import product

import pytest
from pymodbus.client import ModbusTcpClient
from pymodbus.framer import FramerRTU

from loopwarden.base.arrays import NONE
from loopwarden.core.tables import Action, Fault, Role
from tests.frames import Talk, adu
from tests.protocols.decoding import decode
from tests.support import program

EXCHANGES = {
    "read coils": (
        "01 0013 000a",
        "01 02 cd01",
        [("read", "coil", 19, [1, 0, 1, 1, 0, 0, 1, 1, 1, 0])],
    ),
    "read discrete inputs": ("02 0004 0002", "02 01 02", [("read", "discrete", 4, [0, 1])]),
    "read holding": ("03 006b 0002", "03 04 022b ffff", [("read", "holding", 107, [555, 65535])]),
    "read input": ("04 0008 0001", "04 02 000a", [("read", "input", 8, [10])]),
    "write coil": ("05 00ac ff00", "05 00ac ff00", [("write", "coil", 172, [1])]),
    "write register": ("06 0001 0003", "06 0001 0003", [("write", "holding", 1, [3])]),
    "diagnostics": ("08 0000 a537", "08 0000 a537", []),
    "write coils": ("0f 0013 0003 01 05", "0f 0013 0003", [("write", "coil", 19, [1, 0, 1])]),
    "write registers": (
        "10 0001 0002 04 000a 0102",
        "10 0001 0002",
        [("write", "holding", 1, [10, 258])],
    ),
    "report server ID": ("11", "11 02 07 ff", []),
    "mask write": ("16 0004 00f2 0025", "16 0004 00f2 0025", []),
    "read and write": (
        "17 0003 0001 000e 0001 02 00ff",
        "17 02 0acd",
        [("write", "holding", 14, [255]), ("read", "holding", 3, [2765])],
    ),
    "identification": ("2b 0e 01 00", "2b 0e 01 01 00 00 00", []),
    "unknown function": ("5a 0102", "5a 03", []),
    "exception": ("03 0000 0001", "83 02", []),
}


@pytest.mark.parametrize("delivery", ["whole", "byte by byte", "with more behind"])
@pytest.mark.parametrize("name", EXCHANGES)
def test_each_function(name, delivery):
    request, reply, values = EXCHANGES[name]
    talk = Talk().open()
    for from_server, pdu in enumerate((request, reply)):
        message = adu(bytes.fromhex(pdu))
        if delivery == "with more behind":
            message += message[:7]
        pieces = [bytes([byte]) for byte in message] if delivery == "byte by byte" else [message]
        for piece in pieces:
            talk.send(piece, bool(from_server))
    decoded = decode(talk.records)
    assert decoded.messages["code"].tolist() == [int(request[:2], 16)] * 2
    assert decoded.messages["role"].tolist() == [Role.REQUEST, Role.REPLY]
    assert decoded.messages["paired"].tolist() == [False, True]
    assert decoded.messages["exception"].tolist() == [NONE, 2 if name == "exception" else NONE]
    assert not decoded.messages["malformed"].any()
    assert decoded.values == values
    assert decoded.faults == []


@pytest.mark.parametrize(
    ("pdu", "action"),
    [
        ("08 0001 0000", Action.RESTART),
        ("08 0004 0000", Action.LISTEN_ONLY),
        ("08 000a 0000", Action.DIAGNOSE),
        ("2b 0e 01 00", Action.IDENTIFY),
        ("16 0004 00f2 0025", Action.WRITE),
        ("5a 00", Action.OTHER),
    ],
)
def test_an_unanswered_request_is_a_message_even_mid_stream(pdu, action):
    assert decode(Talk().ask(bytes.fromhex(pdu)).records).messages["action"].tolist() == [action]


@pytest.mark.parametrize("pdu", ["05 0001 1234", "03 00", "10 0001 0002 04 000a", "03 0001 0000"])
def test_a_malformed_request_does_not_stop_decoding(pdu):
    decoded = decode(Talk().open().ask(bytes.fromhex(pdu)).read(7, [70]).records)
    assert decoded.messages["malformed"].tolist() == [True, False, False]
    assert decoded.values == [("read", "holding", 7, [70])]


def test_pipelined_requests_answered_out_of_order():
    talk = Talk().send(adu(b"\x03\x00\x01\x00\x01", 1) + adu(b"\x03\x00\x02\x00\x01", 2))
    talk.send(adu(b"\x03\x02\x00\x14", 2) + adu(b"\x03\x02\x00\x0a", 1), True)
    assert decode(talk.records).values == [
        ("read", "holding", 2, [20]),
        ("read", "holding", 1, [10]),
    ]


@pytest.mark.parametrize("answers", [[2], [1, 2]])
def test_overlapping_requests_with_one_number_give_no_wrong_value(answers):
    """The first request is never answered, or is answered late."""
    talk = Talk()
    for asked, answered in ([1, 2], answers), *(([each], [each]) for each in (3, 4, 5)):
        for address in asked:
            talk.send(adu(bytes([3, 0, address, 0, 1]), 0))
        for address in answered:
            talk.send(adu(bytes([3, 2, 0, address]), 0), True)
    values = [(address, *words) for *_, address, words in decode(talk.records).values]
    assert values == [(3, 3), (4, 4), (5, 5)][2 - len(answers) :]


def test_a_reply_of_the_wrong_size_gives_no_values():
    decoded = decode(Talk().ask(b"\x03\x00\x01\x00\x01", b"\x03\x04\x00\x01\x00\x02").records)
    assert decoded.values == []
    assert decoded.messages["malformed"].tolist() == [False, True]


def test_other_traffic_on_the_modbus_port_gives_no_messages():
    decoded = decode(Talk().open().send(b"GET / HTTP/1.1\r\nHost: plc\r\n\r\n").records)
    assert len(decoded.messages) == 0
    assert decoded.faults == [Fault.WRONG_PROTOCOL]


def test_a_segment_full_of_coils_fits_the_output():
    talk = Talk().open()
    for _ in range(20):
        talk.send(b"".join(adu(b"\x01\x00\x00\x07\xd0", number) for number in range(60)))
        talk.send(b"".join(adu(b"\x01\xfa" + b"\xff" * 250, number) for number in range(60)), True)
    assert decode(talk.records).values == [("read", "coil", 0, [1] * 2000)] * 1200


def overheard(run_client):
    """What a real client says to a server on loopback that refuses everything."""
    talk = Talk().open()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)

        def refuse():
            with listener.accept()[0] as connection:
                while request := connection.recv(260):
                    reply = request[:4] + bytes([0, 3, request[6], request[7] | 0x80, 2])
                    talk.send(request).send(reply, True)
                    connection.sendall(reply)

        server = threading.Thread(target=refuse)
        server.start()
        run_client(listener.getsockname()[1])
        server.join()
    return decode(talk.records)


def test_what_pymodbus_sends():
    def run_client(port):
        with ModbusTcpClient("127.0.0.1", port=port) as client:
            client.read_input_registers(30, count=4)
            client.write_coils(3, [True, False, True])
            client.write_registers(100, [1, 65535])
            client.readwrite_registers(read_address=1, read_count=2, write_address=9, values=[7])
            client.mask_write_register(address=4, and_mask=1, or_mask=2)
            client.diag_restart_communication(True)
            client.read_device_information()

    decoded = overheard(run_client)
    requests = decoded.messages[::2]
    assert requests["code"].tolist() == [4, 15, 16, 23, 22, 8, 43]
    assert requests["action"][-2:].tolist() == [Action.RESTART, Action.IDENTIFY]
    assert decoded.messages["paired"][1::2].all()
    assert not decoded.messages["malformed"].any()
    assert decoded.values == [
        ("write", "coil", 3, [1, 0, 1]),
        ("write", "holding", 100, [1, 65535]),
        ("write", "holding", 9, [7]),
    ]


def test_what_mbpoll_sends():
    mbpoll = program("mbpoll")
    options = ["-t", "4:float", "-B", "-r", "101", "127.0.0.1", "512.5"]
    decoded = overheard(
        lambda port: subprocess.run([mbpoll, "-p", str(port), *options], check=False)
    )
    assert decoded.values == [("write", "holding", 100, [0x4400, 0x2000])]


def rtu(unit, pdu):
    frame = bytes([unit]) + pdu
    return frame + FramerRTU.compute_CRC(frame).to_bytes(2)


@pytest.mark.parametrize("cut", [256, 3])
def test_rtu_frames_that_look_like_headers_invent_nothing(cut):
    talk, asked = Talk().open().send(rtu(1, b"\x11")).send(rtu(1, b"\x91\1"), True), []
    for unit, count in product(range(1, 248), (2, 6)):
        asked.append(("read", "holding", 0, [unit] * count))
        reply = bytes([3, 2 * count]) + bytes([0, unit]) * count
        for side, frame in enumerate([rtu(unit, bytes([3, 0, 0, 0, count])), rtu(unit, reply)]):
            talk.send(frame[:cut], side).send(frame[cut:], side)
    decoded = decode(talk.records)
    assert (decoded.values, decoded.faults) == (asked, [])


def test_a_umas_request_under_a_password_and_a_long_block():
    signed, block = b"\x5a\7\x38\1" + bytes(32) + b"\x5a\7\x41\xff\0", b"\x5a\7\x31" + bytes(1020)
    decoded = decode(Talk().open().ask(signed).ask(block).records)
    assert decoded.messages["action"].tolist() == [Action.STOP, Action.DOWNLOAD]
