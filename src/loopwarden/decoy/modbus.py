"""The Modbus/TCP server's side of one connection. No I/O happens here.

Follows the Modbus Application Protocol Specification V1.1b3, with its order of checks: the
function, then the quantities, then the addresses.
"""

import struct
from collections.abc import Callable

import numpy as np

from loopwarden.core.lookalike import PointTable
from loopwarden.decoy.controller import FAMILY, VENDOR, Controller
from loopwarden.decoy.memory import Bank
from loopwarden.protocols.modbus import codes

_ILLEGAL_FUNCTION, _ILLEGAL_ADDRESS, _ILLEGAL_VALUE, _NO_SUCH_UNIT = 0x01, 0x02, 0x03, 0x0B
_MOST_BITS_READ, _MOST_BITS_WRITTEN, _MOST_READ, _MOST_WRITTEN = 2000, 1968, 125, 123
_MOST_EXCHANGED = 121
_ECHO, _RESTART, _REGISTER, _LISTEN_ONLY, _CLEAR = 0, 1, 2, 4, 10
_MESSAGE_COUNTERS, _EXCEPTION_COUNTER, _LAST_COUNTER = (11, 14), 13, 18
_IDENTIFICATION, _BASIC, _ONE_OBJECT, _BASIC_OBJECTS, _CONFORMITY = 14, 1, 4, 3, 0x82
_RUNNING = 0xFF

_HEADER = struct.Struct(">HHHBB")  # Transaction, protocol, length, unit, function.
_PAIR = struct.Struct(">HH")
_UNCOUNTED = 6  # The bytes of the header up to the end of the length.

_Tables = dict[PointTable, Bank]


class _RefusedError(Exception):
    """Holds the exception code."""


class ModbusSession:
    """Turns the Modbus requests of one connection into their replies."""

    header_size = _UNCOUNTED
    is_over = False

    def __init__(self, controller: Controller) -> None:
        self._controller, self._memory = controller, controller.memory
        self._messages = self._exceptions = 0
        # For this connection alone, or one visitor could silence the decoy for all.
        self._only_listens = False

    def size_of(self, data: bytes, start: int) -> int:
        """The size of the message at `start`, or 0 if it is not Modbus."""
        protocol, length = _PAIR.unpack_from(data, start + 2)
        size: int = _UNCOUNTED + length
        return size if not protocol and codes.MIN_MESSAGE <= size <= codes.MAX_MESSAGE else 0

    def answer(self, message: bytes) -> bytes:
        transaction, _, _, unit, function = _HEADER.unpack_from(message)
        body = message[_HEADER.size :]
        if self._only_listens:
            is_restart = function == codes.DIAGNOSTICS and body[:2] == _RESTART.to_bytes(2)
            self._only_listens = not is_restart
            return b""
        self._messages += 1
        try:
            if unit not in self._controller.units:
                raise _RefusedError(_NO_SUCH_UNIT)
            if function not in _FUNCTIONS:
                raise _RefusedError(_ILLEGAL_FUNCTION)
            data = _FUNCTIONS[function](self, self._controller.units[unit], body)
        except (_RefusedError, struct.error) as error:
            code = error.args[0] if isinstance(error, _RefusedError) else _ILLEGAL_VALUE
            function, data = function | codes.EXCEPTION_BIT, bytes([code])
            self._exceptions += 1
        if self._only_listens:
            return b""
        return _HEADER.pack(transaction, 0, len(data) + 2, unit, function) + data

    def _read_bits(self, area: Bank, body: bytes) -> bytes:
        address, count = _PAIR.unpack(body)
        start = area.start + _checked(area, address, count, _MOST_BITS_READ)
        bits = np.frombuffer(self._memory.image, np.uint8, count, start)
        return _counted(np.packbits(bits, bitorder="little").tobytes())

    def _read_registers(self, area: Bank, body: bytes) -> bytes:
        address, count = _PAIR.unpack(body)
        start = area.start + 2 * _checked(area, address, count, _MOST_READ)
        return _counted(self._memory.image[start : start + 2 * count])

    def _write_coil(self, tables: _Tables, body: bytes) -> bytes:
        (address, state), area = _PAIR.unpack(body), tables["coil"]
        if state not in (0, codes.COIL_ON):
            raise _RefusedError(_ILLEGAL_VALUE)
        self._memory.write_image(area.start + _checked(area, address), bytes([state > 0]))
        return body

    def _write_register(self, tables: _Tables, body: bytes) -> bytes:
        (address, _), area = _PAIR.unpack(body), tables["holding"]
        self._memory.write_image(area.start + 2 * _checked(area, address), body[2:])
        return body

    def _write_coils(self, tables: _Tables, body: bytes) -> bytes:
        (address, count), area = _PAIR.unpack_from(body), tables["coil"]
        packed = np.frombuffer(_values(body, (count + 7) // 8), np.uint8)
        start = area.start + _checked(area, address, count, _MOST_BITS_WRITTEN)
        self._memory.write_image(start, np.unpackbits(packed, bitorder="little")[:count].tobytes())
        return body[: _PAIR.size]

    def _write_registers(self, tables: _Tables, body: bytes, most: int = _MOST_WRITTEN) -> bytes:
        (address, count), area = _PAIR.unpack_from(body), tables["holding"]
        values = _values(body, 2 * count)
        self._memory.write_image(area.start + 2 * _checked(area, address, count, most), values)
        return body[: _PAIR.size]

    def _mask_write(self, tables: _Tables, body: bytes) -> bytes:
        (address, keep, put), area = struct.unpack(">HHH", body), tables["holding"]
        start = area.start + 2 * _checked(area, address)
        word = int.from_bytes(self._memory.image[start : start + 2])
        self._memory.write_image(start, (word & keep | put & ~keep).to_bytes(2))
        return body

    def _read_write(self, tables: _Tables, body: bytes) -> bytes:
        address, count = _PAIR.unpack_from(body)
        _checked(tables["holding"], address, count, _MOST_READ)
        self._write_registers(tables, body[_PAIR.size :], _MOST_EXCHANGED)
        return self._read_registers(tables["holding"], body[: _PAIR.size])

    def _diagnose(self, tables: _Tables, body: bytes) -> bytes:
        (subfunction,) = struct.unpack_from(">H", body)
        if subfunction == _ECHO:
            return body
        is_counter = _CLEAR <= subfunction <= _LAST_COUNTER
        if not is_counter and subfunction not in (_RESTART, _REGISTER, _LISTEN_ONLY):
            raise _RefusedError(_ILLEGAL_FUNCTION)
        if _PAIR.unpack(body)[1] not in (0, codes.COIL_ON * (subfunction == _RESTART)):
            raise _RefusedError(_ILLEGAL_VALUE)
        self._only_listens = subfunction == _LISTEN_ONLY
        if subfunction in (_RESTART, _CLEAR):
            self._messages = self._exceptions = 0
            return body
        counters = dict.fromkeys(_MESSAGE_COUNTERS, self._messages)
        counters[_EXCEPTION_COUNTER] = self._exceptions
        return _PAIR.pack(subfunction, counters.get(subfunction, 0) & 0xFFFF)

    def _report_id(self, tables: _Tables, body: bytes) -> bytes:
        if body:
            raise _RefusedError(_ILLEGAL_VALUE)
        identity, state = self._controller.identity, _RUNNING * self._controller.is_running
        return _counted(identity.product_name.encode() + bytes([state]))

    def _identify(self, tables: _Tables, body: bytes) -> bytes:
        if body[:1] != bytes([_IDENTIFICATION]):
            raise _RefusedError(_ILLEGAL_FUNCTION)
        _, extent, first = struct.unpack("BBB", body)
        if not _BASIC <= extent <= _ONE_OBJECT:
            raise _RefusedError(_ILLEGAL_VALUE)
        own = self._controller.identity
        texts = [VENDOR, own.catalogue_number, own.revision, "www.rockwellautomation.com"]
        texts += [own.product_name, FAMILY, own.program]
        end = _BASIC_OBJECTS if extent == _BASIC else len(texts)
        if extent != _ONE_OBJECT:
            numbers = range(first if first < end else 0, end)
        elif first < end:
            numbers = range(first, first + 1)
        else:
            raise _RefusedError(_ILLEGAL_ADDRESS)
        objects = b"".join(bytes([each]) + _counted(texts[each].encode()) for each in numbers)
        return bytes([_IDENTIFICATION, extent, _CONFORMITY, 0, 0, len(numbers)]) + objects


_FUNCTIONS: dict[int, Callable[[ModbusSession, _Tables, bytes], bytes]] = {
    codes.READ_COILS: lambda own, tables, body: own._read_bits(tables["coil"], body),
    codes.READ_DISCRETE: lambda own, tables, body: own._read_bits(tables["discrete"], body),
    codes.READ_HOLDING: lambda own, tables, body: own._read_registers(tables["holding"], body),
    codes.READ_INPUT: lambda own, tables, body: own._read_registers(tables["input"], body),
    codes.WRITE_COIL: ModbusSession._write_coil,
    codes.WRITE_REGISTER: ModbusSession._write_register,
    codes.DIAGNOSTICS: ModbusSession._diagnose,
    codes.WRITE_COILS: ModbusSession._write_coils,
    codes.WRITE_REGISTERS: ModbusSession._write_registers,
    codes.REPORT_SERVER_ID: ModbusSession._report_id,
    codes.MASK_WRITE: ModbusSession._mask_write,
    codes.READ_WRITE: ModbusSession._read_write,
    codes.ENCAPSULATED: ModbusSession._identify,
}


def _checked(area: Bank, address: int, count: int = 1, most: int = 1) -> int:
    if not 1 <= count <= most:
        raise _RefusedError(_ILLEGAL_VALUE)
    if address + count > area.size:
        raise _RefusedError(_ILLEGAL_ADDRESS)
    return address


def _values(body: bytes, size: int) -> bytes:
    """What follows a range and a byte count, which must both say `size`."""
    counted = body[_PAIR.size :]
    if len(counted) != 1 + size or counted[0] != size:
        raise _RefusedError(_ILLEGAL_VALUE)
    return counted[1:]


def _counted(data: bytes | bytearray) -> bytes:
    return len(data).to_bytes() + data
