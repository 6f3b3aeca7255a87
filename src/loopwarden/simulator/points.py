"""The plant's instruments, and where its six controllers keep them.

On Modbus, each controller has its readings in holding registers from 0, its setpoints in holding
registers from 100, and its pumps and valves in coils from 0. Long values go high word first.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from loopwarden.core.lookalike import FORMAT, LookAlike

STAGES = range(1, 7)
UNIT = 1
HMI = "192.168.1.200"
SETPOINT_BASE = 100
RUN = "PLANT_RUN"  # The one switch that the operator sets, and not the logic.


class Purpose(Enum):
    """What a point of the built-in plant is for."""

    SENSOR = auto()
    TOTAL = auto()
    HEARTBEAT = auto()
    VERSION = auto()
    SETPOINT = auto()
    SWITCH = auto()


class Point(NamedTuple):
    """One instrument or value of the built-in plant."""

    name: str
    stage: int
    role: Purpose
    start: float = 0.0
    units: str = ""
    noise: float = 0.0  # A sensor's standard deviation.

    @property
    def type(self) -> str:
        return {
            Purpose.SENSOR: "float32",
            Purpose.SETPOINT: "float32",
            Purpose.TOTAL: "uint32",
            Purpose.SWITCH: "bool",
        }.get(self.role, "uint16")

    @property
    def size(self) -> int:
        return 2 if self.type.endswith("32") else 1

    @property
    def block(self) -> tuple[str, int]:
        """Its table, and the address at which its neighbours start."""
        if self.role == Purpose.SWITCH:
            return "coil", 0
        return "holding", SETPOINT_BASE if self.role == Purpose.SETPOINT else 0


def _level(name: str, stage: int, start: float) -> Point:
    return Point(name, stage, Purpose.SENSOR, start, "mm", 0.4)


def _flow(name: str, stage: int) -> Point:
    return Point(name, stage, Purpose.SENSOR, 0.0, "m³/h", 0.01)


def _band(name: str, stage: int, low: float, high: float) -> tuple[Point, Point]:
    return (
        Point(f"{name}_LOW", stage, Purpose.SETPOINT, low, "mm"),
        Point(f"{name}_HIGH", stage, Purpose.SETPOINT, high, "mm"),
    )


def _switches(stage: int, *names: str) -> list[Point]:
    return [Point(name, stage, Purpose.SWITCH) for name in names]


POINTS = (
    # Raw water storage.
    _level("LIT101", 1, 650),
    _flow("FIT101", 1),
    Point("FQI101", 1, Purpose.TOTAL, 120_000, "l"),
    Point("AIT101", 1, Purpose.SENSOR, 5, "NTU"),  # Turbidity, on which nothing depends.
    Point("AIT102", 1, Purpose.SENSOR, -2.5, "NTU"),  # A spare input, with an open circuit.
    *_band("LIT101", 1, 500, 800),
    *_switches(1, "MV101", "P101"),
    Point(RUN, 1, Purpose.SWITCH, 1),
    # Chemical dosing.
    _flow("FIT201", 2),
    Point("AIT201", 2, Purpose.SENSOR, 260, "µS/cm", 0.15),
    Point("AIT202", 2, Purpose.SENSOR, 7.3, "pH", 0.004),
    Point("AIT203", 2, Purpose.SENSOR, 450, "mV", 0.6),
    Point("AIT202_SET", 2, Purpose.SETPOINT, 7.3, "pH"),
    *_switches(2, "MV201", "P203", "P205"),
    # Ultrafiltration.
    _level("LIT301", 3, 900),
    _flow("FIT301", 3),
    Point("DPIT301", 3, Purpose.SENSOR, 0, "kPa", 0.05),
    *_band("LIT301", 3, 800, 1000),
    *_switches(3, "P301", "MV303"),
    # Dechlorination.
    _level("LIT401", 4, 900),
    _flow("FIT401", 4),
    Point("AIT402", 4, Purpose.SENSOR, 160, "mV", 0.5),
    *_band("LIT401", 4, 800, 1000),
    *_switches(4, "P401", "UV401"),
    # Reverse osmosis.
    Point("PIT501", 5, Purpose.SENSOR, 0, "kPa", 0.4),
    _flow("FIT502", 5),
    Point("AIT504", 5, Purpose.SENSOR, 12, "µS/cm", 0.03),
    *_switches(5, "P501"),
    # Product storage and backwash.
    _level("LIT601", 6, 400),
    _flow("FIT601", 6),
    *_band("LIT601", 6, 300, 600),
    *_switches(6, "P601", "P602"),
    *(Point(f"PLC{stage}_HEARTBEAT", stage, Purpose.HEARTBEAT, 9000 * stage) for stage in STAGES),
    *(Point(f"PLC{stage}_VERSION", stage, Purpose.VERSION, 310) for stage in STAGES),
)
COLUMN = {point.name: column for column, point in enumerate(POINTS)}
VALUES = np.dtype([(point.name, "f8") for point in POINTS])


def controller(stage: int) -> str:
    return f"192.168.1.{10 * stage}"


def neighbours(stage: int, block: tuple[str, int]) -> list[Point]:
    return [point for point in POINTS if (point.stage, point.block) == (stage, block)]


def address_of(point: Point) -> int:
    block = neighbours(point.stage, point.block)
    return point.block[1] + sum(before.size for before in block[: block.index(point)])


def is_wired(point: Point) -> bool:
    """Whether it is an instrument, and no mere value in its controller."""
    return point.role in (Purpose.SENSOR, Purpose.TOTAL, Purpose.SWITCH) and point.name != RUN


def site_file() -> str:
    """That of the plant on Modbus."""
    devices = []
    for stage in STAGES:
        tags = [
            {"name": point.name, "table": point.block[0], "address": address_of(point)}
            | {"type": point.type, "units": point.units}
            for point in POINTS
            if point.stage == stage
        ]
        devices.append(
            device_entry(controller(stage), f"PLC{stage}", tags, word_order="high_first")
        )
    return site_text(devices)


def site_text(devices: Iterable[str]) -> str:
    return "\n".join(["# The built-in plant.\n", *devices, device_entry(HMI, "HMI", ())])


def device_entry(address: str, name: str, tags: Sequence[Mapping[str, object]], **more: str) -> str:
    def pairs(fields: Mapping[str, object]) -> list[str]:
        given = {key: value for key, value in fields.items() if value != ""}
        return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in given.items()]

    lines = ["[[device]]", *pairs({"address": address, "name": name, **more})]
    if tags:
        lines += ["tag = [", *(f"  {{ {', '.join(pairs(tag))} }}," for tag in tags), "]"]
    return "\n".join([*lines, ""])


def lookalike() -> LookAlike:
    """The plant as a decoy shows it."""
    points = [
        {"name": point.name, "device": STAGES.index(point.stage), "table": point.block[0]}
        | {"address": address_of(point), "type": point.type}
        | {"role": "actuator" if point.role == Purpose.SWITCH else "constant"}
        for point in POINTS
    ]
    return LookAlike.model_validate(
        {"format": FORMAT, "id": None, "devices": len(STAGES), "points": points}
    )
