"""A made-up protocol, which is all that adding one takes. `docs/extending.md` refers to it.

A message is the bytes 7E 7E, a code and a station of 16 bits, and the size of its body in 32. A
station reports points as they change, unasked, each as an index, a flag for bad quality and a
float. A master selects a point and then operates it. A body may also be sent in parts.
"""

from typing import NamedTuple

from loopwarden.base.arrays import NONE
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import copy, u8, u16, u32
from loopwarden.capture import buffers
from loopwarden.capture.buffers import Buffers
from loopwarden.core.tables import Access, Action, Fault, Quality, Role, Type
from loopwarden.protocols.contract import Encoding, Protocol, Space
from loopwarden.protocols.output import add_message, add_span, add_words

PORT, MAGIC, HEADER, POINT, LARGEST = 7777, 0x7E7E, 10, 7, 200_000
REPORT, SELECT, OPERATE, RESTART, FIRST_PART, NEXT_PART, LAST_PART = range(0x1001, 0x1008)
ANALOG = 100


class ToyState(NamedTuple):
    parts: Buffers

    def message_size(self, data, start, packet, dialogue):
        if start + HEADER > len(data):
            return NONE
        size = HEADER + u32(data, start + 6)
        return size if u16(data, start) == MAGIC and size <= LARGEST else 0

    def is_convincing(self, data, start, packet, dialogue):
        return REPORT <= u16(data, start + 2) <= LAST_PART

    def read_message(self, data, packet, dialogue, output):
        code, station, body = u16(data, 2), u16(data, 4), data[HEADER:]
        if code == FIRST_PART:
            buffers.begin(self.parts, dialogue)
        if FIRST_PART <= code <= LAST_PART:
            if not buffers.extend(self.parts, dialogue, body):
                packet["fault"] = Fault.ABANDONED.value
                return
            if code != LAST_PART:
                return
            code, body = REPORT, buffers.take(self.parts, dialogue)[1]
        _read_body(code, station, body, output)


@stream_kernel
def _read_body(code, station, body, output):
    message = add_message(output)
    message["code"], message["unit"] = code, station
    message["role"] = Role.UNSOLICITED.value if code == REPORT else Role.REQUEST.value
    message["action"], message["one_way"] = _action(code).value, code != REPORT
    message["malformed"] = len(body) % POINT != 0
    for point in range(0, len(body) - POINT + 1, POINT):
        span = add_span(output)
        span["space"], span["area"], span["role"] = ANALOG, station, message["role"]
        span["address"], span["count"], span["type"] = u16(body, point), 1, Type.FLOAT32.value
        span["access"] = Access.READ.value if code == REPORT else Access.WRITE.value
        span["quality"] = Quality.BAD.value if u8(body, point + 2) else Quality.GOOD.value
        message["address"], message["count"] = span["address"], message["count"] + 1
        if code != SELECT:
            start = add_words(output, span, 4)
            copy(output.words[start : start + 4], body[point + 3 :])


@stream_kernel
def _action(code):
    if code == SELECT:
        return Action.SELECT
    if code == OPERATE:
        return Action.WRITE
    if code == RESTART:
        return Action.RESTART
    return Action.READ if code == REPORT else Action.OTHER


class Toy(Protocol):
    id, name, title = 200, "toy", "Toy"
    ports = (PORT,)
    spaces = (Space(ANALOG, "analog", "analog point", Encoding.POINTS, is_on_change=True),)
    largest_message = LARGEST

    def new_state(self, hosts, streams):
        return ToyState(Buffers.new(4, LARGEST))
