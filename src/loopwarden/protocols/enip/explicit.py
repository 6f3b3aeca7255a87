"""EtherNet/IP's explicit messages: the encapsulation, the services in it, and their pairing.

A message gives one row. If it is a multiple-service packet, inner rows follow, one for each run of
like services. An Unconnected Send is read as the request that it carries, since its reply is that
request's. A reply is paired by its sequence count if it is connected, and else by its context.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix
from loopwarden.base.octets import little_u16, little_u32, u8
from loopwarden.core.tables import Action, Role
from loopwarden.protocols.enip import cip, codes
from loopwarden.protocols.enip.codes import (
    CONNECTED_ADDRESS,
    CONNECTED_DATA,
    HEADER,
    LIST_IDENTITY,
    LIST_INTERFACES,
    LIST_SERVICES,
    MAX_MESSAGE,
    NOP,
    REGISTER_SESSION,
    SEND_CONNECTED,
    SEND_UNCONNECTED,
    UNCONNECTED_DATA,
    UNREGISTER_SESSION,
)
from loopwarden.protocols.enip.epath import PATH
from loopwarden.protocols.enip.implicit import note_opening
from loopwarden.protocols.output import Output, add_message, current_packet

MAX_OPEN_REQUESTS = 64  # On one TCP connection. Beyond this, the oldest is forgotten.
MAX_OPEN_SERVICES = 1024  # In those requests. Three of the largest packets of reads hold as many.
MAX_DEPTH = 8  # Of multiple-service packets in each other. No client nests them at all.
_MAX_LINKS = 32  # CIP connections on one TCP connection whose two IDs are known to be a pair.

_LAST_COMMAND = 0xFF
# Offsets in a message.
_LENGTH_AT, _STATUS_AT, _CONTEXT_AT, _OPTIONS_AT, _ITEM_COUNT_AT, _ITEMS_AT = 2, 8, 12, 20, 30, 32
_ITEM_HEADER, _ID_SIZE, _SEQUENCE_SIZE = 4, 4, 2
_REPLY_HEADER, _REPLY_STATUS_AT, _REPLY_EXTRA_AT = 4, 2, 3
_EMBEDDED_SIZE_AT, _EMBEDDED_AT = 2, 4  # In the data of an Unconnected Send.

_REQUEST = np.dtype(
    [
        ("sent_in", "i8"),  # The number of its packet.
        ("context", "i8"),  # Or the sequence count.
        ("connection", "i8"),  # Or NONE.
        ("first", "i8"),  # Its services.
        ("end", "i8"),
        ("command", "u2"),
        ("unit", "u1"),
        ("open", "?"),
        ("is_reused", "?"),  # Its context is that of the one before, so only order pairs it.
    ],
    align=True,
)
DIALOGUE = np.dtype(
    [
        ("oldest", "i8"),
        ("next", "i8"),
        ("next_service", "i8"),
        ("next_link", "i8"),
        ("request_ids", "i8", _MAX_LINKS),
        ("reply_ids", "i8", _MAX_LINKS),
        ("requests", _REQUEST, MAX_OPEN_REQUESTS),
        ("services", cip.SERVICE, MAX_OPEN_SERVICES),
    ],
    align=True,
)
# A multiple-service packet that is being read. Its offsets count from `start`.
_BUNDLE = np.dtype([("start", "i8"), ("end", "i8"), ("count", "i8"), ("done", "i8")])


class Workspace(NamedTuple):
    """Scratch rows for the message that is being read."""

    path: Array
    bundles: Array

    @classmethod
    def new(cls) -> "Workspace":
        return cls(np.zeros(1, PATH), np.zeros(MAX_DEPTH, _BUNDLE))


@stream_kernel
def claimed_size(data: Array, start: int) -> int:
    """The size of the message at `start` by its header, or 0 if that is no such header."""
    command, size = little_u16(data, start), HEADER + little_u16(data, start + _LENGTH_AT)
    is_header = command <= _LAST_COMMAND and size <= MAX_MESSAGE
    is_header = is_header and (_carries_cip(command) or not little_u32(data, start + _OPTIONS_AT))
    return size if is_header else 0


@stream_kernel
def _carries_cip(command: int) -> bool:
    return command in (SEND_UNCONNECTED, SEND_CONNECTED)


@stream_kernel
def is_convincing(data: Array, start: int, end: int) -> bool:
    """Whether a header that was found by searching has the items that its command needs."""
    if not _carries_cip(little_u16(data, start)) or little_u32(data, start + _OPTIONS_AT):
        return False
    size = claimed_size(data, start)
    if start + size > end:  # Judged again when all of it has arrived.
        return start + _ITEMS_AT <= end and little_u16(data, start + _ITEM_COUNT_AT) == 2
    return _find_items(data[start : start + size])[0] != NONE


@stream_kernel
def _find_items(data: Array) -> tuple[int, int, int, bool]:
    """The start and end of the CIP message, the connection ID, and whether all lengths agree."""
    first = end = connection = NONE
    position = _ITEMS_AT
    for _ in range(little_u16(data, _ITEM_COUNT_AT) if len(data) >= _ITEMS_AT else 0):
        item = position + _ITEM_HEADER
        if item > len(data):
            return first, end, connection, False
        kind, size = little_u16(data, position), little_u16(data, position + 2)
        position = item + size
        size = min(size, len(data) - item)  # A lenient device reads what there is.
        if kind == CONNECTED_ADDRESS and size == _ID_SIZE:
            connection = little_u32(data, item)
        elif kind == UNCONNECTED_DATA and first == NONE and size:
            first, end, connection = item, item + size, NONE
        elif kind == CONNECTED_DATA and first == NONE and size >= _SEQUENCE_SIZE:
            first, end, connection = item + _SEQUENCE_SIZE, item + size, max(connection, 0)
    return first, end, connection, position <= len(data)


@stream_kernel
def end_dialogue(dialogue: Row) -> None:
    dialogue["oldest"] = dialogue["next"]
    dialogue["next_link"] = 0


@stream_kernel
def read_message(
    data: Array,
    role: int,
    sent_in: int,
    dialogue: Row,
    work: Workspace,
    openings: Array,
    output: Output,
) -> None:
    """Add the message that `data` is, its inner services and their spans to `output`."""
    command = little_u16(data, 0)
    message = add_message(output)
    message["role"], message["command"], message["code"] = role, command, command
    message["action"] = _command_action(command).value
    status = little_u32(data, _STATUS_AT) if role == Role.REPLY else 0
    if status:
        message["exception"] = min(status, _LAST_COMMAND)
    context = mix(little_u32(data, _CONTEXT_AT), little_u32(data, _CONTEXT_AT + 4) << 31)
    start = end = connection = NONE
    if _carries_cip(command) and not status:
        start, end, connection, is_sound = _find_items(data)
        message["malformed"] = not is_sound or start == NONE
        if connection != NONE and start != NONE:
            context = message["transaction"] = little_u16(data, start - _SEQUENCE_SIZE)
            message["connection"] = connection

    if role == Role.REQUEST:
        first = dialogue["next_service"]
        if start < end:
            _read_requests(data, start, end, message, dialogue, work, output)
        if command in (NOP, UNREGISTER_SESSION) or (start == end != NONE):
            message["one_way"] = True
        else:
            _remember(dialogue, message, context, connection, first, sent_in)
        return
    number = _pair(dialogue, command, context, connection, data[max(start, 0) : max(end, 0)])
    first = last = 0
    request = dialogue["requests"][number % MAX_OPEN_REQUESTS]
    if number != NONE and not (request["is_reused"] and current_packet(output)["is_out_of_step"]):
        message["paired"], message["unit"] = True, request["unit"]
        first, last = request["first"], request["end"]
    if start < end:
        _read_replies(data, start, end, message, dialogue, first, last, work, openings, output)


@stream_kernel
def _command_action(command: int) -> Action:
    if command in (LIST_IDENTITY, LIST_INTERFACES):
        return Action.IDENTIFY
    # Many clients ask for the services as they connect.
    is_session = command in (NOP, LIST_SERVICES, REGISTER_SESSION, UNREGISTER_SESSION)
    return Action.CONNECT if is_session or _carries_cip(command) else Action.OTHER


@stream_kernel
def _read_requests(
    data: Array, start: int, end: int, message: Row, dialogue: Row, work: Workspace, output: Output
) -> None:
    path, depth, is_outer = work.path[0], 0, True
    while start != NONE:
        asked = dialogue["services"][dialogue["next_service"] % MAX_OPEN_SERVICES]
        body = cip.read_request(data, start, end, path, asked, output)
        is_routed = asked["code"] == codes.UNCONNECTED_SEND
        if body != NONE and is_routed and asked["class"] == codes.CONNECTION_MANAGER:
            if body + _EMBEDDED_AT < end:
                start, end = _unwrap(data, body, end, message)
                continue
            body = NONE
        dialogue["next_service"] += 1
        if body != NONE and asked["action"] == Action.BUNDLE:
            asked["count"] = _open_bundle(data, body, end, work.bundles, depth, message)
            depth += asked["count"] > 0
        message["malformed"] |= body == NONE
        if is_outer:
            message["path"] = path["start"]
        _note(message, is_outer, asked["code"], asked, NONE, output)
        start, end, depth = _next_service(data, work.bundles, depth, message)
        is_outer = False


@stream_kernel
def _unwrap(data: Array, body: int, end: int, message: Row) -> tuple[int, int]:
    """The request in an Unconnected Send. The last link of its route is the message's unit."""
    start, size = body + _EMBEDDED_AT, little_u16(data, body + _EMBEDDED_SIZE_AT)
    route = start + size + size % 2
    if route + 2 < end and route + 2 + 2 * u8(data, route) <= end:
        message["unit"] = u8(data, route + 1 + 2 * u8(data, route))
    message["malformed"] |= start + size > end
    return start, min(start + size, end)


@stream_kernel
def _open_bundle(
    data: Array, start: int, end: int, bundles: Array, depth: int, message: Row
) -> int:
    """Returns the number of its services, which `_next_service` will then give."""
    count = little_u16(data, start) if start + 2 <= end else 0
    if depth == MAX_DEPTH or start + 2 + 2 * count > end:
        message["malformed"] = True
        return 0
    bundle = bundles[depth]
    bundle["start"], bundle["end"], bundle["count"], bundle["done"] = start, end, count, 0
    return count


@stream_kernel
def _next_service(data: Array, bundles: Array, depth: int, message: Row) -> tuple[int, int, int]:
    """The start, end and depth of the next service of the open packets. The start may be NONE."""
    while depth:
        bundle = bundles[depth - 1]
        base, done, count = bundle["start"], bundle["done"], bundle["count"]
        if done < count:
            start = base + little_u16(data, base + 2 + 2 * done)
            end = (
                base + little_u16(data, base + 4 + 2 * done) if done + 1 < count else bundle["end"]
            )
            bundle["done"] = done + 1
            # Offsets must rise, so that no byte is read twice.
            if not start < end <= bundle["end"]:
                message["malformed"], end, bundle["done"] = True, bundle["end"], count
            if base + 2 + 2 * count <= start < end:
                return start, end, depth
            message["malformed"] = True
        depth -= 1
    return NONE, NONE, 0


@stream_kernel
def _note(
    message: Row, is_outer: bool, code: int, asked: Row, exception: int, output: Output
) -> None:
    """Describe a service in the message's own row or, if it is an inner one, in one of those."""
    row = message
    if not is_outer:
        row = output.messages[output.filled[0]["messages"] - 1]
        is_alike = row["inner"] and row["code"] == code and row["subcode"] == asked["class"]
        if is_alike and row["action"] == asked["action"] and row["exception"] == exception:
            row["services"] += 1
            row["count"] = min(np.int64(row["count"]) + asked["count"], np.int64(0xFFFF))
            row["address"] = min(row["address"], asked["address"])
            return
        row = add_message(output)
        row["inner"], row["role"], row["unit"] = True, message["role"], message["unit"]
    row["code"], row["subcode"], row["action"] = code, asked["class"], asked["action"]
    row["address"], row["count"], row["exception"] = asked["address"], asked["count"], exception


@stream_kernel
def _read_replies(
    data: Array,
    start: int,
    end: int,
    message: Row,
    dialogue: Row,
    number: int,
    last: int,
    work: Workspace,
    openings: Array,
    output: Output,
) -> None:
    """The request's services are those from `number` up to `last`, in the same order."""
    depth, is_outer = 0, True
    while start != NONE:
        body = end + 1
        if start + _REPLY_HEADER <= end and u8(data, start) & codes.REPLY_BIT:
            body = start + _REPLY_HEADER + 2 * u8(data, start + _REPLY_EXTRA_AT)
        code = u8(data, start) & ~codes.REPLY_BIT
        status = u8(data, start + _REPLY_STATUS_AT) if body <= end else 0
        has_data = body <= end and status in (0, codes.PARTIAL, codes.EMBEDDED_ERROR)
        message["malformed"] |= body > end
        count = 0
        if code == codes.MULTIPLE and has_data:
            count = _open_bundle(data, body, end, work.bundles, depth, message)
            depth += count > 0
        asked = dialogue["services"][number % MAX_OPEN_SERVICES]
        is_routing_error = code == codes.UNCONNECTED_SEND and not has_data
        if number >= last or not (code == asked["code"] or is_routing_error):
            asked, last = _unknown(dialogue), number
        elif asked["action"] == Action.BUNDLE and count != asked["count"]:
            last = number  # What follows would be read with the wrong requests.
        elif has_data and asked["expects"] >= cip.Expects.MESSAGING:
            _opened(data[body:end], asked, dialogue, openings, output)
        elif has_data:
            message["malformed"] |= not cip.read_reply(data[body:end], status, asked, output)
        _note(message, is_outer, code, asked, NONE if has_data or not status else status, output)
        start, end, depth = _next_service(data, work.bundles, depth, message)
        number, is_outer = number + 1, False


@stream_kernel
def _unknown(dialogue: Row) -> Row:
    """Stands for a request that was not seen. It takes the place that is next to be filled."""
    asked = dialogue["services"][dialogue["next_service"] % MAX_OPEN_SERVICES]
    asked["class"] = asked["count"] = 0
    asked["address"], asked["action"] = NONE, Action.OTHER.value
    return asked


@stream_kernel
def _opened(body: Array, asked: Row, dialogue: Row, openings: Array, output: Output) -> None:
    if len(body) < cip.OPENED_SIZE:
        return
    consumed, produced = little_u32(body, cip.CONSUMED_ID_AT), little_u32(body, cip.PRODUCED_ID_AT)
    if asked["expects"] == cip.Expects.MESSAGING:
        _link(dialogue, consumed, produced)
    else:
        packet = current_packet(output)
        note_opening(openings, packet["client"], consumed, asked["area"])
        note_opening(openings, packet["server"], produced, asked["area"])


@stream_kernel
def _remember(
    dialogue: Row, message: Row, context: int, connection: int, first: int, sent_in: int
) -> None:
    requests = dialogue["requests"]
    # As in Modbus: a number that is asked again was given up on, unless both were sent together.
    for number in range(dialogue["oldest"], dialogue["next"]):
        earlier = requests[number % MAX_OPEN_REQUESTS]
        if earlier["context"] == context and earlier["connection"] == connection:
            earlier["open"] &= earlier["sent_in"] == sent_in
    request = requests[dialogue["next"] % MAX_OPEN_REQUESTS]
    before = requests[(dialogue["next"] - 1) % MAX_OPEN_REQUESTS]
    request["is_reused"] = before["context"] == context and before["connection"] == connection
    request["context"], request["connection"] = context, connection
    request["command"], request["unit"] = message["command"], message["unit"]
    request["first"], request["end"] = first, dialogue["next_service"]
    request["sent_in"], request["open"] = sent_in, True
    dialogue["next"] += 1
    dialogue["oldest"] = max(dialogue["oldest"], dialogue["next"] - MAX_OPEN_REQUESTS)


@stream_kernel
def _pair(dialogue: Row, command: int, context: int, connection: int, reply: Array) -> int:
    """The number of the request that is answered, or NONE.

    Several CIP connections may share a TCP connection and a sequence count. Which ID answers which
    is known from their Forward Open, or from a reply that could belong to only one request.
    """
    requests, found, candidates, doubted = dialogue["requests"], NONE, 0, NONE
    for number in range(dialogue["oldest"], dialogue["next"]):
        request = requests[number % MAX_OPEN_REQUESTS]
        if not request["open"] or dialogue["next_service"] - request["first"] >= MAX_OPEN_SERVICES:
            dialogue["oldest"] += number == dialogue["oldest"]
        elif request["command"] == command and request["context"] == context:
            link = _find_link(dialogue, request["connection"])
            if link == NONE and _may_answer(dialogue, request, reply):
                found, candidates = found if candidates else number, candidates + 1
            elif link != NONE and dialogue["reply_ids"][link] == connection:
                found, candidates = number, 0
                break
            elif link != NONE:
                doubted = link
    if found != NONE:
        request = requests[found % MAX_OPEN_REQUESTS]
        request["open"] = False
        if candidates == 1 and connection != NONE:
            _link(dialogue, request["connection"], connection)
    elif doubted != NONE:  # This reply's own request was lost, or else the link is out of date.
        dialogue["request_ids"][doubted] = NONE
    return found


@stream_kernel
def _may_answer(dialogue: Row, request: Row, reply: Array) -> bool:
    if not len(reply) or request["first"] == request["end"]:
        return True
    code = dialogue["services"][request["first"] % MAX_OPEN_SERVICES]["code"]
    return u8(reply, 0) & ~codes.REPLY_BIT in (np.int64(code), codes.UNCONNECTED_SEND)


@stream_kernel
def _find_link(dialogue: Row, request_id: int) -> int:
    for link in range(min(dialogue["next_link"], _MAX_LINKS) if request_id != NONE else 0):
        if dialogue["request_ids"][link] == request_id:
            return link
    return NONE


@stream_kernel
def _link(dialogue: Row, request_id: int, reply_id: int) -> None:
    link = _find_link(dialogue, request_id)
    if link == NONE:
        link = dialogue["next_link"] % _MAX_LINKS
        dialogue["next_link"] += 1
    dialogue["request_ids"][link], dialogue["reply_ids"][link] = request_id, reply_id
