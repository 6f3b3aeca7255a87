"""What people do to the plant: the operator's routine, and seeded attacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.simulator.points import COLUMN, HMI, POINTS, RUN, STAGES, controller
from loopwarden.simulator.process import Tampering

PROCESS_ATTACKS = tuple(kind.name.lower() for kind in Tampering)
ATTACKS = (*PROCESS_ATTACKS, "setpoint", "rogue_client", "scan", "write_burst", "flood")
# All from the HMI's own address. The first three are played only when they are named.
MISUSES = ("fiddling", "chatter", "inside_scan", "setpoint", "flood")
HOUR = 3600

# The sensors that close a control loop, each with the width of its working range.
_LOOP_SENSORS = {"LIT101": 300.0, "LIT301": 200.0, "LIT401": 200.0, "AIT202": 1.0}
_FORCEABLE = ("MV101", "P301", "P601")
# The setpoints that the operator trims, how far either way, and what an attacker sets them to.
_TRIMMED = {"LIT101_HIGH": (20.0, 1180.0), "LIT301_HIGH": (15.0, 1190.0), "AIT202_SET": (0.1, 5.0)}
_TRIM_MINUTES, _STOP_EVERY_HOURS, _STOP_MINUTES = 15, 6, (10, 20)
_BURST_RATE, _FIDDLING_RATES, _CHATTER_RATES = 25, (2, 5), (2, 7)


class Write(NamedTuple):
    """A value that a client writes at some time."""

    time: float  # Seconds from the start, as everywhere here.
    client: str
    point: str
    value: float


class Attack(NamedTuple):
    """One attack of a scenario."""

    name: str
    start: int
    end: int
    target: str  # A tag, or for an attack on the network the address of a controller.
    stage: int
    client: str = HMI
    amount: float = 0.0


@dataclass
class Scenario:
    """All that people do to the plant in one run."""

    seconds: int
    writes: list[Write] = field(default_factory=list)
    attacks: list[Attack] = field(default_factory=list)
    redundant_sensor: bool = False  # A second turbidity sensor is wired to the spare input.


def plan(seconds: int, attacks: Sequence[str], random: np.random.Generator) -> Scenario:
    """Routine operation, and the named attacks in random order, evenly spread."""
    known = dict.fromkeys((*ATTACKS, *MISUSES, "frozen_level"))
    for name in attacks:
        if name not in known:
            raise InputError(f"unknown attack {name!r}; there are {', '.join(known)}")
    if len(attacks) * HOUR > seconds:
        raise InputError(f"each attack needs an hour, so {len(attacks)} do not fit; name fewer")
    scenario = Scenario(seconds)
    slot = seconds // max(len(attacks), 1)
    for number, name in enumerate(random.permutation(list(attacks)).tolist()):
        _add_attack(scenario, name, number * slot + int(random.integers(600, 1200)), random)
    _add_routine(scenario, random)
    scenario.writes.sort()
    return scenario


def _add_routine(scenario: Scenario, random: np.random.Generator) -> None:
    def is_free(start: float, end: float) -> bool:
        clear = (end < attack.start or attack.end < start for attack in scenario.attacks)
        return end < scenario.seconds - 1 and all(clear)

    time, turn = 0.0, 0
    while (time := time + 60 * _TRIM_MINUTES * random.uniform(0.3, 1.7)) < scenario.seconds:
        if is_free(time, time):
            point = list(_TRIMMED)[turn % len(_TRIMMED)]
            scenario.writes.append(Write(time, HMI, point, _trim(point, random)))
            turn += 1

    shift = min(_STOP_EVERY_HOURS * HOUR, scenario.seconds)
    for shift_start in range(0, scenario.seconds, shift) if shift >= HOUR else ():
        length = 60 * random.uniform(*_STOP_MINUTES)
        for start in shift_start + random.uniform(0.1, 0.9, size=20) * shift:
            if is_free(start, start + length):
                scenario.writes.append(Write(start, HMI, RUN, 0))
                scenario.writes.append(Write(start + length, HMI, RUN, 1))
                break


def _trim(point: str, random: np.random.Generator) -> float:
    return POINTS[COLUMN[point]].start + _TRIMMED[point][0] * int(random.integers(-5, 6)) / 5


def _add_attack(scenario: Scenario, name: str, start: int, random: np.random.Generator) -> None:
    def on_point(point: str, seconds: tuple[int, int], amount: float = 0.0) -> Attack:
        end = start + int(random.integers(*seconds))
        return Attack(name, start, end, point, POINTS[COLUMN[point]].stage, amount=amount)

    def on_controller(client: str, seconds: tuple[int, int]) -> Attack:
        stage, end = int(random.choice(STAGES)), start + int(random.integers(*seconds))
        return Attack(name, start, end, controller(stage), stage, client)

    sensor, setpoint = (str(random.choice(list(names))) for names in (_LOOP_SENSORS, _TRIMMED))
    size = _LOOP_SENSORS[sensor] * random.choice([-1, 1]) * random.uniform(0.4, 1.0)
    intruder = f"192.168.1.{random.integers(101, 200)}"
    match name:
        case "frozen" | "offset" | "ramp" | "replay":
            amounts = {"offset": size, "ramp": size / 100, "replay": random.integers(300, 1500)}
            attack = on_point(sensor, (300, 900), float(amounts.get(name, 0)))
        case "frozen_level":
            levels = [sensor for sensor in _LOOP_SENSORS if sensor.startswith("LIT")]
            attack = on_point(str(random.choice(levels)), (300, 900))._replace(name="frozen")
        case "actuator":
            attack = on_point(str(random.choice(_FORCEABLE)), (1500, 2100), 1.0)
        case "setpoint":
            attack = on_point(setpoint, (300, 900))
            scenario.writes.append(Write(start + 0.5, HMI, setpoint, _TRIMMED[setpoint][1]))
            scenario.writes.append(Write(attack.end - 0.5, HMI, setpoint, _trim(setpoint, random)))
        case "write_burst" | "fiddling":
            attack = on_point(setpoint, (20, 60))
            rate = _BURST_RATE if name == "write_burst" else random.uniform(*_FIDDLING_RATES)
            for time in np.arange(start + 0.01, attack.end, 1 / rate).tolist():
                scenario.writes.append(Write(time, HMI, setpoint, _trim(setpoint, random)))
        case "chatter":
            attack = on_point(RUN, (20, 60))
            times = np.arange(start + 0.01, attack.end, 1 / random.uniform(*_CHATTER_RATES))
            for turn, time in enumerate(times.tolist()):
                scenario.writes.append(Write(time, HMI, RUN, (len(times) - turn) % 2))
        case "inside_scan":
            attack = on_controller(HMI, (20, 60))._replace(name="scan")
        case "rogue_client":
            attack = on_controller(intruder, (60, 300))
        case _:
            attack = on_controller(intruder if name == "scan" else HMI, (20, 60))
    scenario.attacks.append(attack)
