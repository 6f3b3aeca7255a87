"""The EtherNet/IP server's side of one connection: the encapsulation around CIP. No I/O here."""

import secrets
import struct
from ipaddress import IPv4Address, ip_address

from loopwarden.decoy.cip import Router, identity_attributes
from loopwarden.decoy.controller import Controller
from loopwarden.decoy.packets import Endpoint
from loopwarden.protocols.enip import codes

_BAD_COMMAND, _BAD_DATA, _BAD_SESSION, _BAD_LENGTH, _BAD_VERSION = 0x01, 0x03, 0x64, 0x65, 0x69
_NULL_ADDRESS, _IDENTITY_ITEM, _SERVICE_ITEM = 0x00, 0x0C, 0x100
_VERSION, _INTERNET, _OPERATIONAL, _CIP_OVER_TCP = 1, 2, 3, 0x0120
_LISTS = (codes.LIST_IDENTITY, codes.LIST_SERVICES, codes.LIST_INTERFACES)

_HEADER = struct.Struct("<HHII8sI")  # Command, length, session, status, context, options.
_ITEMS = struct.Struct("<IHH")  # Interface, timeout, count.
_ITEM = struct.Struct("<HH")


class EnipSession:
    """Turns the EtherNet/IP messages of one connection into their replies."""

    header_size = _HEADER.size

    def __init__(self, controller: Controller, own: Endpoint) -> None:
        self._controller, self._own = controller, own
        self._router = Router(controller)
        self._handle = 0
        self.is_over = False

    def size_of(self, data: bytes, start: int) -> int:
        """The size of the message at `start`, or 0 if it is not EtherNet/IP."""
        command, length = _ITEM.unpack_from(data, start)
        size: int = _HEADER.size + length
        return size if command <= 0xFF and size <= codes.MAX_MESSAGE else 0

    def answer(self, message: bytes) -> bytes:
        command, _, handle, status, context, options = _HEADER.unpack_from(message)
        body, data = message[_HEADER.size :], None
        if status or options or command == codes.NOP:
            return b""
        if command in _LISTS:
            data = _listing(self._controller, self._own, command)
        elif command == codes.REGISTER_SESSION:
            status, data = self._register(body), _ITEM.pack(_VERSION, 0)
            handle = 0 if status else self._handle
        elif command == codes.UNREGISTER_SESSION:
            self.is_over = True
        elif command not in (codes.SEND_UNCONNECTED, codes.SEND_CONNECTED):
            status, data = _BAD_COMMAND, b""
        elif not handle or handle != self._handle:
            status, data = _BAD_SESSION, b""
        else:
            try:
                data = self._deliver(command, body)
            except (struct.error, ValueError):
                status, data = _BAD_DATA, b""
        if data is None:
            return b""
        return _HEADER.pack(command, len(data), handle, status, context, 0) + data

    def _register(self, body: bytes) -> int:
        if len(body) != _ITEM.size:
            return _BAD_LENGTH
        if _ITEM.unpack(body) != (_VERSION, 0):
            return _BAD_VERSION
        if self._handle:
            return _BAD_COMMAND
        self._handle = 1 + secrets.randbits(30)
        return 0

    def _deliver(self, command: int, body: bytes) -> bytes | None:
        (address_kind, address), (data_kind, data) = _first_items(body)
        kinds = command, address_kind, data_kind
        if kinds == (codes.SEND_UNCONNECTED, _NULL_ADDRESS, codes.UNCONNECTED_DATA):
            reply = self._router.unconnected(data)
        elif kinds == (codes.SEND_CONNECTED, codes.CONNECTED_ADDRESS, codes.CONNECTED_DATA):
            if address not in self._router.connections:
                return None
            connection = self._router.connections[address]
            address, reply = connection.reply_id, data[:2] + self._router.ask(data[2:], connection)
        else:
            raise ValueError("the items do not go with the command")
        return _ITEMS.pack(0, 0, 2) + _item(address_kind, address) + _item(data_kind, reply)


def answer_datagram(controller: Controller, own: Endpoint, message: bytes) -> bytes:
    """Only a bare request gets a reply, so that two servers cannot be set to answer each other."""
    if len(message) != _HEADER.size:
        return b""
    command, length, handle, status, context, options = _HEADER.unpack(message)
    if command not in _LISTS or length or status or options:
        return b""
    data = _listing(controller, own, command)
    return _HEADER.pack(command, len(data), handle, 0, context, 0) + data


def _listing(controller: Controller, own: Endpoint, command: int) -> bytes:
    if command == codes.LIST_INTERFACES:
        return struct.pack("<H", 0)
    if command == codes.LIST_SERVICES:
        item = _item(
            _SERVICE_ITEM, struct.pack("<HH16s", _VERSION, _CIP_OVER_TCP, b"Communications")
        )
    else:
        host = ip_address(own[0])
        place = struct.pack(">HHI8x", _INTERNET, own[1], int(host) * isinstance(host, IPv4Address))
        identity = b"".join(identity_attributes(controller).values()) + bytes([_OPERATIONAL])
        item = _item(_IDENTITY_ITEM, struct.pack("<H", _VERSION) + place + identity)
    return struct.pack("<H", 1) + item


def _first_items(body: bytes) -> list[tuple[int, bytes]]:
    items, start = [], _ITEMS.size
    for _ in range(min(_ITEMS.unpack_from(body)[2], 2)):
        kind, size = _ITEM.unpack_from(body, start)
        items.append((kind, struct.unpack_from(f"{size}s", body, start + _ITEM.size)[0]))
        start += _ITEM.size + size
    return items


def _item(kind: int, data: bytes) -> bytes:
    return _ITEM.pack(kind, len(data)) + data
