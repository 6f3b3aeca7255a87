"""The plant's dialogues in Modbus/TCP."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.protocols.modbus import codes
from loopwarden.protocols.modbus.codes import MODBUS_PORT
from loopwarden.simulator.points import UNIT, Point, address_of
from loopwarden.simulator.traffic import Exchanges, Link, octets, rows

_SCAN_STRIDE = 50
_ILLEGAL_FUNCTION, _ILLEGAL_ADDRESS = 1, 2
_WIRE_TYPES = {"float32": ">f4", "uint32": ">u4", "uint16": ">u2"}
_TRANSACTION = 0, ">u2"


class ModbusDialect:
    """The dialect of Modbus/TCP."""

    port = MODBUS_PORT

    def greeting(self, link: Link, time: float) -> Iterator[Exchanges]:
        return iter(())

    def polls(self, link: Link, times: Array, points: Sequence[Point], values: Array) -> Exchanges:
        if points[0].type == "bool":
            function, data = codes.READ_COILS, np.packbits(values > 0, axis=1, bitorder="little")
        else:
            types = (_WIRE_TYPES[point.type] for point in points)
            function, data = codes.READ_HOLDING, np.hstack(list(map(octets, values.T, types)))
        size = sum(point.size for point in points)
        requests = rows(struct.pack(">BHH", function, points[0].block[1], size), times=len(times))
        header = rows(bytes([function, data.shape[1]]), times=len(times))
        return _framed(link, times, requests, np.hstack([header, data]))

    def write(self, link: Link, time: float, point: Point, value: float) -> Exchanges:
        if point.type == "bool":
            state = codes.COIL_ON if value else 0
            request = reply = struct.pack(">BHH", codes.WRITE_COIL, address_of(point), state)
        else:
            reply = struct.pack(">BHH", codes.WRITE_REGISTERS, address_of(point), point.size)
            request = reply + struct.pack(">Bf", 2 * point.size, value)
        return _framed(link, np.array([time]), rows(request), rows(reply))

    def scan(self, link: Link, times: Array) -> Iterator[Exchanges]:
        yield _refused(link, times[:1], [bytes([codes.REPORT_SERVER_ID])], _ILLEGAL_FUNCTION)
        reads = [
            struct.pack(">BHH", 1 + probe % 4, 200 + probe // 4 * _SCAN_STRIDE, 1)
            for probe in range(len(times) - 1)
        ]
        yield _refused(link, times[1:], reads, _ILLEGAL_ADDRESS)


def _refused(link: Link, times: Array, requests: Sequence[bytes], exception: int) -> Exchanges:
    replies = (bytes([request[0] | codes.EXCEPTION_BIT, exception]) for request in requests)
    return _framed(link, times, rows(*requests), rows(*replies))


def _framed(link: Link, times: Array, *sides: Array) -> Exchanges:
    requests, replies = (
        np.hstack([rows(struct.pack(">4xHB", 1 + side.shape[1], UNIT), times=len(side)), side])
        for side in sides
    )
    return Exchanges(link, times, requests, replies, _TRANSACTION)
