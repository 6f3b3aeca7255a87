"""The record of Modbus in the registry."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loopwarden.base.arrays import Row
from loopwarden.core.hosts import Hosts
from loopwarden.core.location import Location
from loopwarden.core.plant import IoStream
from loopwarden.core.tables import Transport
from loopwarden.protocols.contract import Protocol
from loopwarden.protocols.modbus.addresses import SPACES, parse_reference
from loopwarden.protocols.modbus.codes import MAX_UMAS_MESSAGE, MODBUS_PORT, READ_COILS, READ_INPUT
from loopwarden.protocols.modbus.words import function_name


class Modbus(Protocol):
    """Modbus over IP. Its registers carry no type, and its replies no address."""

    id, name, title = 1, "modbus", "Modbus"
    ports = (MODBUS_PORT,)
    transports = Transport.TCP, Transport.UDP
    signatures = (".... 0000 00.. ....",)
    spaces = SPACES
    largest_message, largest_unit = MAX_UMAS_MESSAGE, 255
    most_connections = 1 << 13  # Each takes 10 kB.

    def new_state(self, hosts: Hosts, streams: Sequence[IoStream]) -> tuple[Any, ...]:
        from loopwarden.protocols.modbus.messages import DIALOGUE, ModbusState

        return ModbusState(np.zeros(self.most_connections, DIALOGUE))

    def is_exchange(self, request: bytes, reply: bytes) -> bool:
        is_framed = all(int.from_bytes(each[2:6]) == len(each) - 6 for each in (request, reply))
        # The read of a table, because a service that echoes would pass for a write.
        is_read = len(request) == 12 and READ_COILS <= request[7] <= READ_INPUT
        is_answer = reply[:2] == request[:2] and reply[7:9] == request[7:8] + bytes(
            [len(reply) - 9 & 255]
        )
        return is_framed and is_read and is_answer

    def locate(self, given: Mapping[str, Any]) -> dict[str, Any] | None:
        fields = dict(given)
        if "reference" in fields:
            if "table" in fields or "address" in fields:
                raise ValueError("give either reference, or table and address")
            fields["table"], fields["address"] = parse_reference(str(fields.pop("reference")))
        return super().locate(fields)

    def check(self, location: Location) -> None:
        super().check(location)
        if location.address > 0xFFFF:
            raise ValueError("a Modbus address is at most 65535")

    def describe_request(self, message: Row, server: str) -> str:
        function = function_name(int(message["code"]), int(message["subcode"]))
        return f"{function} to unit {message['unit']} of {server}"
