"""Builds captures by hand, with no help from the code under test."""

import struct
from functools import cache
from ipaddress import ip_address

START = 1_700_000_000
HMI, PLC, STRANGER = "10.0.0.2", "10.0.0.5", "10.0.0.66"
SYN, ACK, PUSH = 0x02, 0x10, 0x18


_address = cache(ip_address)


def ip(source, destination, protocol, payload):
    source, destination = _address(source), _address(destination)
    if source.version == 6:
        header = struct.pack(">IHBB", 6 << 28, len(payload), protocol, 64)
    else:
        header = struct.pack(">BBHHHBBH", 0x45, 0, 20 + len(payload), 0, 0, 64, protocol, 0)
    return header + source.packed + destination.packed + payload


def ethernet(packet, mac=None):
    is_ipv6 = packet[0] >> 4 == 6
    mac = mac or b"\x02\x00" + (packet[20:24] if is_ipv6 else packet[12:16])
    return bytes(6) + mac + (b"\x86\xdd" if is_ipv6 else b"\x08\x00") + packet


def tcp(source_port, destination_port, sequence=0, flags=PUSH, payload=b"", acknowledged=0):
    fields = source_port, destination_port, sequence % 2**32, acknowledged, 0x50, flags, 8192, 0, 0
    return struct.pack(">HHIIBBHHH", *fields) + payload


def adu(pdu, transaction=1, unit=1):
    return struct.pack(">HHHB", transaction % 65536, 0, len(pdu) + 1, unit) + pdu


def pcap(records, link=1):
    """`records` are (seconds after START, frame)."""
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, link)]
    for time, frame in records:
        seconds, fraction = divmod(round(time * 1e6), 1_000_000)
        parts += struct.pack("<IIII", START + seconds, fraction, len(frame), len(frame)), frame
    return b"".join(parts)


def records_of(path):
    """The inverse of `pcap`."""
    raw, position, records = path.read_bytes(), 24, []
    while position < len(raw):
        seconds, fraction, size, _ = struct.unpack_from("<IIII", raw, position)
        records.append(
            (seconds - START + fraction / 1e6, raw[position + 16 : position + 16 + size])
        )
        position += 16 + size
    return records


def save(path, *record_lists, link=1):
    """Write several lists of records as one capture, in order of time."""
    records = [record for records in record_lists for record in records]
    path.write_bytes(pcap(sorted(records, key=lambda record: record[0]), link))
    return path


class Talk:
    """One TCP connection. What is said on it gathers in `records`."""

    def __init__(self, client=HMI, server=PLC, port=40000, server_port=502, mac=None, first=1000):
        self.ends = (client, port), (server, server_port)
        self.mac = mac
        self.sequences = [first, first + 5000]
        self.records = []
        self.time = 0.0
        self.transaction = 0

    def send(self, payload, from_server=False, flags=PUSH):
        (source, source_port), (target, target_port) = self.ends[:: -1 if from_server else 1]
        segment = tcp(source_port, target_port, self.sequences[from_server], flags, payload)
        self.sequences[from_server] += len(payload) + bool(flags & SYN)
        frame = ethernet(ip(source, target, 6, segment), None if from_server else self.mac)
        self.records.append((self.time, frame))
        self.time += 0.0001
        return self

    def at(self, time):
        self.time = time
        return self

    def open(self):
        return self.send(b"", flags=SYN).send(b"", True, SYN | ACK)

    def ask(self, request, reply=None, unit=1):
        self.transaction += 1
        self.send(adu(request, self.transaction, unit))
        return self if reply is None else self.send(adu(reply, self.transaction, unit), True)

    def read(self, address, words, function=3):
        reply = struct.pack(f">BB{len(words)}H", function, 2 * len(words), *words)
        return self.ask(struct.pack(">BHH", function, address, len(words)), reply)

    def write(self, address, word):
        request = struct.pack(">BHH", 6, address, word)
        return self.ask(request, request)

    def poll(self, rows, start=0, period=1):
        """Read one row of words from register 0 in each period."""
        for number, words in enumerate(rows):
            self.at(start + number * period + 0.1).read(0, [int(word) for word in words])
        return self


def float_words(value, low_first=False):
    return list(struct.unpack(">HH", struct.pack(">f", value)))[:: -1 if low_first else 1]
