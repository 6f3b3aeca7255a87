"""What decoding EtherNet/IP carries from packet to packet, with the hooks of `framing`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.core.hosts import Hosts
from loopwarden.core.plant import IoStream
from loopwarden.protocols.enip import explicit, implicit
from loopwarden.protocols.enip.codes import HEADER
from loopwarden.protocols.output import Output, packet_number, role_by_sender


class EnipState(NamedTuple):
    """The open requests of each connection, and the I/O streams."""

    dialogues: Array
    work: explicit.Workspace
    streams: implicit.Streams

    @classmethod
    def new(cls, connections: int, hosts: Hosts, streams: Sequence[IoStream]) -> "EnipState":
        dialogues = np.zeros(connections, explicit.DIALOGUE)
        return cls(dialogues, explicit.Workspace.new(), implicit.Streams.knowing(streams, hosts))

    def message_size(self, data: Array, start: int, packet: Row, dialogue: int) -> int:
        return explicit.claimed_size(data, start) if start + HEADER <= len(data) else NONE

    def is_convincing(self, data: Array, start: int, packet: Row, dialogue: int) -> bool:
        return explicit.is_convincing(data, start, len(data))

    def read_message(self, data: Array, packet: Row, dialogue: int, output: Output) -> None:
        role, own = role_by_sender(packet["from_server"]), self.dialogues[dialogue]
        openings = self.streams.openings
        explicit.read_message(data, role, packet_number(output), own, self.work, openings, output)

    def end_dialogue(self, dialogue: int) -> None:
        explicit.end_dialogue(self.dialogues[dialogue])

    def role_of(self, payload: Array, is_datagram: bool) -> int:
        """What is broadcast from port to port is a bare header. Its answers are more."""
        return role_by_sender(len(payload) > HEADER) if is_datagram else NONE

    def read_io(self, datagram: Array, packet: Row, output: Output) -> None:
        implicit.read_datagram(datagram, packet, self.streams, output)
