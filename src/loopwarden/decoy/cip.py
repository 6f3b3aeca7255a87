"""The message router of a controller: its connections, and its objects other than tags."""

import secrets
import struct
import time
from itertools import accumulate, pairwise
from typing import NamedTuple

from loopwarden.decoy import logix
from loopwarden.decoy.controller import VENDOR_ID, Controller
from loopwarden.decoy.requests import (
    ATTRIBUTE,
    CLASS,
    INSTANCE,
    Request,
    Status,
    StatusError,
    attribute_numbers,
    parse,
)
from loopwarden.protocols.enip import codes
from loopwarden.protocols.enip.codes import SYMBOL_CLASS

_PROGRAM_NAME, _CLOCK, _CONTROLLER = 0x64, 0x8B, 0x8E
_PLC, _REMOTE_RUN, _REMOTE_PROGRAM = 0x0E, 0x3060, 0x3070
_UNCONNECTED_BYTES, _CONNECTION_BYTES, _MAX_CONNECTIONS = 504, range(16, 4003), 16
_EXPLICIT, _CLASS_MASK = 3, 0x0F
_DUPLICATE, _BAD_TRANSPORT, _NOT_FOUND, _BAD_SIZE, _NO_MORE = 0x100, 0x103, 0x107, 0x109, 0x113
_BAD_PORT, _BAD_SLOT = 0x311, 0x312
_BACKPLANE, _LAST_PORT_SEGMENT = 1, 0x1F
_REPLY = struct.Struct("<BxBB")  # Service, status, and the words of extended status.
# The reply's ID, the three numbers that name a connection, each way's interval and parameters, and
# the transport.
_OPEN, _LARGE_OPEN = struct.Struct("<6x4s8s4x4sH4sHBx"), struct.Struct("<6x4s8s4x4sI4sIBx")


class CipConnection(NamedTuple):
    """A CIP connection that a visitor has opened."""

    reply_id: bytes
    name: bytes
    size: int


def identity_attributes(controller: Controller) -> dict[int, bytes]:
    identity = controller.identity
    return {
        1: struct.pack("<H", VENDOR_ID),
        2: struct.pack("<H", _PLC),
        3: struct.pack("<H", identity.product_code),
        4: bytes([identity.major, identity.minor]),
        5: struct.pack("<H", _REMOTE_RUN if controller.is_running else _REMOTE_PROGRAM),
        6: struct.pack("<I", identity.serial),
        7: bytes([len(identity.product_name)]) + identity.product_name.encode(),
    }


class Router:
    """Answers the CIP requests of one session, as a controller's message router does."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.connections: dict[bytes, CipConnection] = {}  # By the ID that requests bear.

    def unconnected(self, message: bytes) -> bytes:
        return self._reply(message, _UNCONNECTED_BYTES, depth=0)

    def ask(self, message: bytes, connection: CipConnection) -> bytes:
        return self._reply(message, connection.size - 2, depth=1)

    def _reply(self, message: bytes, room: int, depth: int) -> bytes:
        """`depth` is 1 inside a connection or an Unconnected Send, and 2 in a multiple request."""
        outcome = StatusError(Status.SUCCESS)
        try:
            request = parse(message)
            target = request.service, request.numbers.get(CLASS)
            if target == (codes.UNCONNECTED_SEND, codes.CONNECTION_MANAGER) and not depth:
                return self._reply(_carried(request.body), room, depth=1)
            outcome.data = self._serve(request, room - _REPLY.size, depth)
        except StatusError as error:
            outcome = error
        except struct.error:
            outcome = StatusError(Status.TOO_LITTLE_DATA)
        if len(outcome.data) > max(room - _REPLY.size, 0):
            outcome = StatusError(Status.REPLY_TOO_LARGE)
        service = int.from_bytes(message[:1]) | codes.REPLY_BIT
        header = _REPLY.pack(service, outcome.status, len(outcome.extended) // 2)
        return header + outcome.extended + outcome.data

    def _serve(self, request: Request, room: int, depth: int) -> bytes:
        controller, service = self._controller, request.service
        target = request.numbers.get(CLASS, SYMBOL_CLASS)
        if target == SYMBOL_CLASS:
            if service == codes.LIST_INSTANCES:
                return logix.list_tags(controller, request, room)
            if service >= codes.FIRST_VENDOR_SERVICE:
                return logix.access(controller, request)
            return _get(request, logix.symbol_attributes(controller, request))
        attributes = self._attributes(target)
        if attributes is None or request.numbers.get(INSTANCE) != 1:
            raise StatusError(Status.NO_SUCH_OBJECT)
        match target, service:
            case codes.ROUTER, codes.MULTIPLE if depth < 2:
                return self._multiple(request.body, room)
            case codes.CONNECTION_MANAGER, codes.FORWARD_OPEN:
                return self._open(request.body, _OPEN, size_mask=0x1FF)
            case codes.CONNECTION_MANAGER, codes.LARGE_FORWARD_OPEN:
                return self._open(request.body, _LARGE_OPEN, size_mask=0xFFFF)
            case codes.CONNECTION_MANAGER, codes.FORWARD_CLOSE:
                return self._close(request.body)
        if target in (codes.IDENTITY, _CONTROLLER) and codes.RESET <= service <= codes.STOP:
            (controller.stop if service == codes.STOP else controller.start)()
            return b""
        return _get(request, attributes)

    def _attributes(self, target: int) -> dict[int, bytes] | None:
        """Those of the one instance of a class, if the controller has it."""
        if target == codes.IDENTITY:
            return identity_attributes(self._controller)
        if target == _PROGRAM_NAME:
            name = self._controller.identity.program.encode()
            return {1: struct.pack("<H", len(name)) + name}
        if target == _CLOCK:
            # A controller's clock is never quite right.
            error = self._controller.identity.serial % 90_000_000
            return dict.fromkeys((6, 11), struct.pack("<Q", time.time_ns() // 1000 - error))
        return {} if target in (codes.ROUTER, codes.CONNECTION_MANAGER, _CONTROLLER) else None

    def _multiple(self, body: bytes, room: int) -> bytes:
        offsets, replies = attribute_numbers(body), []
        size = start = 2 + 2 * len(offsets)
        if any(first >= end for first, end in pairwise([start - 1, *offsets, len(body)])):
            raise StatusError(Status.TOO_LITTLE_DATA)
        for first, end in pairwise([*offsets, len(body)]):
            replies.append(self._reply(body[first:end], room - size, depth=2))
            size += len(replies[-1])
        starts = list(accumulate(map(len, replies), initial=start))[:-1]
        data = struct.pack(f"<H{len(starts)}H", len(starts), *starts) + b"".join(replies)
        if any(_REPLY.unpack_from(reply)[1] for reply in replies):
            raise StatusError(Status.EMBEDDED_ERROR, data=data)
        return data

    def _open(self, body: bytes, layout: struct.Struct, size_mask: int) -> bytes:
        reply_id, name, asking, _, replying, parameters, transport = layout.unpack_from(body)
        trouble = {
            _NO_MORE: len(self.connections) >= _MAX_CONNECTIONS,
            _DUPLICATE: any(each.name == name for each in self.connections.values()),
            _BAD_TRANSPORT: transport & _CLASS_MASK != _EXPLICIT,
            _BAD_SIZE: parameters & size_mask not in _CONNECTION_BYTES,
        }
        causes = (cause for cause, applies in trouble.items() if applies)
        if cause := next(causes, _route_trouble(body[layout.size :])):
            raise StatusError(Status.CONNECTION_FAILURE, cause, name + bytes(2))
        request_id = secrets.token_bytes(4)
        self.connections[request_id] = CipConnection(reply_id, name, parameters & size_mask)
        return b"".join([request_id, reply_id, name, asking, replying, bytes(2)])

    def _close(self, body: bytes) -> bytes:
        name: bytes = struct.unpack_from("2x8s", body)[0]
        for request_id, connection in self.connections.items():
            if connection.name == name:
                del self.connections[request_id]
                return name + bytes(2)
        raise StatusError(Status.CONNECTION_FAILURE, _NOT_FOUND, name + bytes(2))


def _carried(body: bytes) -> bytes:
    """The request in an Unconnected Send."""
    (size,) = struct.unpack_from("<2xH", body)
    message: bytes = struct.unpack_from(f"4x{size}s", body)[0]
    if cause := _route_trouble(body[4 + size + size % 2 + 2 :]):
        raise StatusError(Status.CONNECTION_FAILURE, cause, bytes(2))
    return message


def _route_trouble(route: bytes) -> int:
    """The controller is in slot 0, and leads nowhere else."""
    if not route or route[0] > _LAST_PORT_SEGMENT:
        return 0
    if route[0] != _BACKPLANE:
        return _BAD_PORT
    return _BAD_SLOT if any(route[1:2]) else 0


def _get(request: Request, attributes: dict[int, bytes]) -> bytes:
    if request.service == codes.GET_ALL and attributes:
        return b"".join(attributes.values())
    if request.service in (codes.GET_SINGLE, codes.SET_SINGLE):
        if request.numbers.get(ATTRIBUTE) not in attributes:
            raise StatusError(Status.NO_SUCH_ATTRIBUTE)
        if request.service == codes.SET_SINGLE:
            raise StatusError(Status.NOT_SETTABLE)
        return attributes[request.numbers[ATTRIBUTE]]
    if request.service != codes.GET_LIST:
        raise StatusError(Status.NO_SUCH_SERVICE)
    wanted = attribute_numbers(request.body)
    data = struct.pack("<H", len(wanted)) + b"".join(
        struct.pack("<HH", each, Status.SUCCESS if each in attributes else Status.NO_SUCH_ATTRIBUTE)
        + attributes.get(each, b"")
        for each in wanted
    )
    if not attributes.keys() >= set(wanted):
        raise StatusError(Status.LIST_ERROR, data=data)
    return data
