"""The I/O ring of the EtherNet/IP plant: a remote rack for each controller.

A rack sends its inputs and is sent its outputs twice a second, in a layout that the seed decides.
The man in the middle is a bridge in the ring that rewrites payloads as they pass. Addresses, IDs
and sequence numbers stay as they were, and the capture shows what is delivered.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.protocols.enip import codes
from loopwarden.protocols.enip.codes import ENIP_PORT, IO_PORT
from loopwarden.simulator.enip import connect, tag_name, wire_type
from loopwarden.simulator.points import (
    COLUMN,
    POINTS,
    Point,
    Purpose,
    controller,
    device_entry,
    is_wired,
    site_text,
)
from loopwarden.simulator.scenario import PROCESS_ATTACKS, Attack
from loopwarden.simulator.traffic import Datagrams, Exchanges, Link, octets, rows

_RATE = 2
_BRIDGE_DELAY = 0.0004
_FULL_SCALES = {"mm": 1500, "m³/h": 5, "µS/cm": 500, "pH": 14, "mV": 800, "kPa": 400, "NTU": 20}
_FULL_COUNTS = {"uint16": 50_000, "int16": 30_000, "uint32": 10_000_000, "int32": 10_000_000}
_SPARE_SIZES, _PACKED_SHARE = (1, 2, 4, 8), 0.25
_RUN_HEADER = b"\1\0\0\0"  # Outputs start with a word whose lowest bit is set in run mode.
_COUNT_SIZE, _COUNT_START = 2, 1_000_000
_ASSEMBLIES = bytes([0x20, codes.ASSEMBLY, 0x24, 1, 0x2C, 100, 0x2C, 101])


class Channel(NamedTuple):
    """A field of a payload. Its value is `raw * scale + offset`."""

    name: str
    point: Point | None  # Or it is the rack's count of seconds.
    type: str
    at: int = 0
    bit: int | None = None
    scale: float = 1.0
    offset: float = 0.0


class Assembly(NamedTuple):
    """What one stream carries."""

    producer: str
    consumer: str
    blank: bytes
    channels: list[Channel]

    @property
    def path(self) -> str:
        return f"io/{self.consumer}/{len(self.blank)}"

    def payloads(self, history: Array, seconds: Array) -> Array:
        payloads = rows(self.blank, times=len(seconds))
        for channel in self.channels:
            point, at = channel.point, channel.at
            values = history[seconds, COLUMN[point.name]] if point else seconds + _COUNT_START
            if channel.bit is not None:
                payloads[:, at] |= (values > 0).astype(np.uint8) << channel.bit
                continue
            if point and channel.type != "float32":
                limits = np.iinfo(channel.type)
                values = np.rint((values - channel.offset) / channel.scale)
                values = values.clip(limits.min, limits.max)
            raw = octets(values, wire_type(channel.type))
            payloads[:, at : at + raw.shape[1]] = raw
        return payloads


class Rack(NamedTuple):
    """The remote I/O of one stage."""

    stage: int
    outputs: Assembly
    inputs: Assembly

    @classmethod
    def drawn(cls, stage: int, random: np.random.Generator) -> "Rack":
        points = [point for point in POINTS if point.stage == stage and is_wired(point)]
        switches = [point for point in points if point.role == Purpose.SWITCH]
        bits = list(zip(switches, random.permutation(8).tolist(), strict=False))
        commands = [
            Channel(point.name, point, "bool", len(_RUN_HEADER), bit) for point, bit in bits
        ]
        groups = [[_analogue(point, random)] for point in points if point not in switches]
        groups.append(
            [Channel(f"{point.name}_STATE", point, "bool", 0, bit) for point, bit in bits]
        )
        counter = str(random.choice(["uint8", "uint16", "uint32"]))
        groups.append([Channel(f"RIO{stage}_SECONDS", None, counter)])
        plc, rack = controller(stage), f"192.168.1.{10 * stage + 2}"
        outputs = Assembly(plc, rack, _RUN_HEADER + bytes(2), commands)
        return cls(stage, outputs, Assembly(rack, plc, *_laid_out(groups, random)))


def _analogue(point: Point, random: np.random.Generator) -> Channel:
    if point.role == Purpose.TOTAL:
        return Channel(point.name, point, point.type)
    # A signed channel reads the deviation from the working point, where there is one.
    types = ["float32", "float32", "uint16", "uint32", *["int16", "int32"] * (point.start > 0)]
    kind = str(random.choice(types)) if point.start >= 0 else "float32"
    if kind == "float32":
        return Channel(point.name, point, kind)
    full, counts = _FULL_SCALES[point.units], _FULL_COUNTS[kind]
    offset = point.start if kind.startswith("int") else -full / 20
    return Channel(point.name, point, kind, scale=full / counts, offset=offset)


def _laid_out(
    groups: Sequence[Sequence[Channel]], random: np.random.Generator
) -> tuple[bytes, list[Channel]]:
    """The groups in any order, some with constants between. Those of a group share their place."""
    is_compressed, blank = random.random() < _PACKED_SHARE, b""
    channels: list[Channel] = []
    for number in random.permutation(len(groups)):
        if random.random() < 1 / 3:
            spare = random.choice(_SPARE_SIZES)
            blank += random.bytes(spare) if random.random() < 1 / 2 else bytes(spare)
        size = np.dtype(groups[number][0].type).itemsize
        blank += bytes(0 if is_compressed else -len(blank) % size)
        channels += (channel._replace(at=len(blank)) for channel in groups[number])
        blank += bytes(size)
    return blank, channels


class Ring:
    """The racks' traffic on one day, on connections with new IDs."""

    def __init__(
        self, racks: Sequence[Rack], attacks: Sequence[Attack], random: np.random.Generator
    ) -> None:
        self._racks, self._random = racks, random
        self._attacks = [attack for attack in attacks if attack.name in PROCESS_ATTACKS]
        self._ids = random.integers(1, 1 << 32, size=(len(racks), 2)).tolist()

    def openings(self) -> Iterator[Exchanges]:
        for rack, ids in zip(self._racks, self._ids, strict=True):
            link = Link(rack.outputs.producer, rack.outputs.consumer, 52_000, ENIP_PORT)
            sizes = _COUNT_SIZE + len(rack.outputs.blank), _COUNT_SIZE + len(rack.inputs.blank)
            yield from connect(link, 0.002 * rack.stage, tuple(ids), sizes, _ASSEMBLIES, 1 / _RATE)

    def datagrams(self, history: Array, span: tuple[int, int]) -> Iterator[Datagrams]:
        numbers = np.arange(_RATE * span[0], _RATE * span[1])
        seconds = numbers // _RATE
        for rack, ids in zip(self._racks, self._ids, strict=True):
            times = numbers / _RATE + 0.05 * rack.stage - 0.02
            for attack in self._attacks:
                if attack.stage == rack.stage:
                    times += _BRIDGE_DELAY * ((attack.start <= seconds) & (seconds < attack.end))
            for assembly, connection, lag in (
                (rack.inputs, ids[1], 0),
                (rack.outputs, ids[0], 0.01),
            ):
                payloads = _framed(assembly.payloads(history, seconds), connection, numbers + 1)
                sent = times + lag + self._random.uniform(0, 0.002, len(times))
                yield Datagrams(assembly.producer, assembly.consumer, IO_PORT, sent, payloads)


def _framed(payloads: Array, connection: int, numbers: Array) -> Array:
    address = struct.pack("<HHHI", 2, codes.SEQUENCED_ADDRESS, 8, connection)
    data = struct.pack("<HH", codes.CONNECTED_DATA, _COUNT_SIZE + payloads.shape[1])
    first = rows(address, times=len(numbers)), octets(numbers, "<u4")
    return np.hstack([*first, rows(data, times=len(numbers)), octets(numbers, "<u2"), payloads])


def site_file(racks: Sequence[Rack]) -> str:
    devices = []
    for rack in racks:
        tags: list[dict[str, object]] = [
            {"name": tag_name(point), "path": tag_name(point), "units": point.units}
            for point in POINTS
            if point.stage == rack.stage
        ]
        tags += _declared(rack.outputs)
        devices.append(device_entry(rack.outputs.producer, f"PLC{rack.stage}", tags))
        inputs = _declared(rack.inputs)
        devices.append(device_entry(rack.inputs.producer, f"RIO{rack.stage}", inputs))
    return site_text(devices)


def _declared(assembly: Assembly) -> list[dict[str, object]]:
    return [
        {"name": each.name, "path": f"{assembly.path}+{each.at}", "type": each.type}
        | ({} if each.bit is None else {"bit": each.bit})
        | ({} if each.scale == 1 else {"scale": each.scale, "offset": each.offset})
        | {"units": each.point.units if each.point else ""}
        for each in assembly.channels
    ]
