"""Every kind of attack on the scripted tank, ready to be played at any time of a day."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.frames import HMI, PLC, STRANGER, Talk, ethernet, ip
from tests.scripted import LEVEL, SETPOINT, VERSION, tank

OTHER_MAC = bytes.fromhex("020000000099")


class Day:
    """The tank as the HMI polls it, and what is done to it."""

    def __init__(self, seconds):
        self.rows, self.others, self.unanswered = tank(seconds, seed=1), [], set()

    def talk(self, at, client=HMI, **options):
        self.others.append(Talk(client, port=10_000 + len(self.others), **options).at(at).open())
        return self.others[-1]

    def ping(self, times):
        self.others.append(
            [(at, ethernet(ip(STRANGER, PLC, 1, b"\x08" + bytes(7)))) for at in times]
        )

    def records(self, start=0, end=None):
        poller = Talk().open()
        for second, row in enumerate(self.rows):
            if second in self.unanswered:
                poller.at(second + 0.1).ask(struct.pack(">BHH", 3, 0, 4))
            else:
                poller.poll([row], second)
        records = [each for own in (poller, *self.others) for each in getattr(own, "records", own)]
        return [each for each in records if start <= each[0] < (end or len(self.rows))]


def _repeated(times, seconds, request):
    def play(day, at):
        talk = day.talk(at)
        for step in range(times):
            request(talk.at(at + 0.2 + seconds * step / times), step)

    return play


def _falsified(change):
    def play(day, at):
        day.rows[at : at + 80, 0] = change(day.rows[at : at + 80, 0])

    return play


def _new_firmware(day, at):
    day.rows[at : at + 80, 2] = 311


class Attack(NamedTuple):
    play: Callable
    kinds: set[str]  # One of which an alert must have,
    name: str  # with this in its message.


ATTACKS = {
    "stranger reads": Attack(
        lambda day, at: day.talk(at, STRANGER).read(0, [1]), {"new_client"}, STRANGER
    ),
    "stranger reads more": Attack(
        lambda day, at: day.talk(at, STRANGER).read(0, [1] * 100), {"new_range"}, "0 to 99"
    ),
    "stranger writes": Attack(
        lambda day, at: day.talk(at, STRANGER).write(3, 810), {"rogue_write"}, STRANGER
    ),
    "stranger writes more": Attack(
        lambda day, at: day.talk(at, STRANGER).ask(
            struct.pack(">BHHB100H", 16, 3, 100, 200, *[810] * 100)
        ),
        {"rogue_write"},
        "3 to 102",
    ),
    "second stranger writes": Attack(
        lambda day, at: day.talk(at, "10.0.0.77").write(3, 810), {"rogue_write"}, "10.0.0.77"
    ),
    "stranger sends function 90": Attack(
        lambda day, at: day.talk(at, STRANGER).ask(b"\x5a\0\2"), {"new_function"}, "function 90"
    ),
    "stranger restarts": Attack(
        lambda day, at: day.talk(at, STRANGER).ask(b"\x08\0\1\0\0"), {"restart"}, STRANGER
    ),
    "listen only": Attack(lambda day, at: day.talk(at).ask(b"\x08\0\4\0\0"), {"listen_only"}, HMI),
    "new write": Attack(lambda day, at: day.talk(at).write(9, 1), {"new_write"}, "register 9"),
    "high write": Attack(lambda day, at: day.talk(at).write(3, 4000), {"unusual_value"}, "4000"),
    "low write": Attack(lambda day, at: day.talk(at).write(3, 0), {"unusual_value"}, "wrote 0"),
    "huge write": Attack(lambda day, at: day.talk(at).write(3, 65535), {"unusual_value"}, "65535"),
    "new mac": Attack(lambda day, at: day.talk(at, mac=OTHER_MAC), {"new_mac"}, "00:99"),
    "scan": Attack(
        _repeated(40, 20, lambda talk, step: talk.read(10 * step + 200, [0])), {"scan"}, HMI
    ),
    "flood": Attack(_repeated(900, 3, lambda talk, step: talk.send(b"")), {"flood"}, PLC),
    "write burst": Attack(
        _repeated(45, 3, lambda talk, step: talk.write(3, 810)), {"write_burst"}, SETPOINT
    ),
    "silence": Attack(lambda day, at: day.unanswered.update(range(at, at + 30)), {"silence"}, PLC),
    "frozen": Attack(_falsified(lambda levels: levels[0]), {"frozen"}, LEVEL),
    "offset": Attack(
        _falsified(lambda levels: levels + 3000), {"sudden_change", "unusual_reading"}, LEVEL
    ),
    "ramp": Attack(
        _falsified(lambda levels: levels - 70 * np.arange(80)),
        {"broken_relation", "unusual_reading", "impossible_order"},
        LEVEL,
    ),
    "changed constant": Attack(_new_firmware, {"changed_constant"}, VERSION),
}
# Accepting the first of a pair rightly covers the second, which does no more than it did.
COVERED = {
    ("huge write", "high write"),
    *((name, "stranger reads") for name in ATTACKS if name.startswith("stranger")),
}
