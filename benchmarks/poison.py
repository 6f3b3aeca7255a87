"""Hours of a poisoner's traffic in seconds: a decoy's own servers and spool on a faster clock."""

import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np

from loopwarden.capture.mark import Mark
from loopwarden.core.lookalike import LookAlike
from loopwarden.decoy import packets
from loopwarden.decoy.controller import Controller, identity_of
from loopwarden.decoy.memory import Memory
from loopwarden.decoy.mimic import Mimic
from loopwarden.decoy.modbus import ModbusSession
from loopwarden.decoy.spool import Spool

DECOY = "192.0.2.1", 502
_START = 1_800_000_000
_VISIT_SECONDS = 600  # Then another visitor takes over.
Request = tuple[float, int, bytes]  # The time, the unit, and the rest.


def polling(like: LookAlike, requests: int, random: np.random.Generator) -> Iterator[Request]:
    """Valid reads, of any size and at any pace."""
    time = 0.0
    for turn in range(requests):
        if not turn % 200:
            pause, count = 10 ** random.uniform(-1.7, 0.3), random.integers(1, 126)
            unit, function = random.integers(like.devices) + 1, random.integers(1, 5)
        time += pause
        yield time, unit, struct.pack(">BHH", function, 0, count)


def noise(like: LookAlike, requests: int, random: np.random.Generator) -> Iterator[Request]:
    """Random bytes, and sound requests with random functions, addresses and values."""
    time = 0.0
    for _ in range(requests):
        time += random.exponential(0.15) * (1 + 30 * (random.random() < 0.02))
        address = random.integers(random.choice([20, 1 << 16]))
        bodies = (
            random.bytes(random.integers(1, 20)),
            struct.pack(">BHH", random.integers(1, 7), address, random.integers(130)),
            struct.pack(">BHH", 5, address, 0xFF00 * random.integers(2)),
            struct.pack(">BHHB", 16, address, 2, 4) + random.bytes(4),
        )
        yield time, random.integers(like.devices + 2), bodies[random.integers(len(bodies))]


def imitation(like: LookAlike, requests: int, random: np.random.Generator) -> Iterator[Request]:
    """Polls like the HMI, and like the operator trims setpoints and stops the plant, but often."""
    commanded = [point for point in like.points if point.role in ("setting", "switch")]
    for second in range(requests // (2 * like.devices)):
        for unit in range(1, like.devices + 1):
            yield second + unit / 40, unit, struct.pack(">BHH", 3, 0, 10)
            yield second + unit / 40 + 0.01, unit, struct.pack(">BHH", 1, 0, 3)
        if random.random() < 0.1:
            point = commanded[random.integers(len(commanded))]
            if point.role == "switch":
                body = struct.pack(">BHH", 5, point.address, 0xFF00 * random.integers(2))
            else:
                value = random.uniform(point.low, point.high)
                body = struct.pack(">BHHBf", 16, point.address, 2, 4, value)
            yield second + 0.9, point.device + 1, body


def replaying(like: LookAlike, requests: int, random: np.random.Generator) -> Iterator[Request]:
    """Writes one point after another and watches it stand still, to teach all that can be."""
    points = [point for point in like.points if point.table in ("coil", "holding")]
    for turn in range(requests):
        point, is_first = points[turn // 600 % len(points)], not turn % 600
        write, read = (5, 1) if point.table == "coil" else (6, 3)
        value = 0xFF00 * random.integers(2) if write == 5 else random.integers(1 << 15)
        body = struct.pack(">BHH", *((write, point.address, value) if is_first else (read, 0, 40)))
        yield turn, point.device + 1, body


def write_spool(folder: Path, like: LookAlike, requests: Iterator[Request]) -> None:
    memory = Memory(like, Mimic(like, np.random.default_rng(0)))
    controller, visit, time = Controller(memory, identity_of(0, 0), 0, 1), None, 0.0
    clock = mock.Mock(time_ns=lambda: round((_START + time) * 1e9))
    with mock.patch.object(packets, "time", clock), closing(Spool(folder, 1 << 30)) as spool:
        spool.mark(Mark((("modbus", DECOY[1]),), like.id, DECOY[:1]).comment())
        for number, (time, unit, body) in enumerate(requests):
            if visit != time // _VISIT_SECONDS:
                visit, session = int(time // _VISIT_SECONDS), ModbusSession(controller)
                talk = packets.TcpTranscript((f"198.51.100.{visit % 250 + 1}", 2000 + visit), DECOY)
                spool.add(talk.opening())
            message = struct.pack(">HHHB", number & 0xFFFF, 0, len(body) + 1, unit) + body
            spool.add(talk.sent(packets.VISITOR, message))
            if reply := session.answer(message):
                spool.add(talk.sent(packets.DECOY, reply))
