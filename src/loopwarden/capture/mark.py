"""The comment with which a capture tells its own ports, as a decoy's spool does."""

import json
from dataclasses import dataclass
from ipaddress import ip_address

PREFIX, _PORTS = "loopwarden ", "_ports"


@dataclass(frozen=True)
class Mark:
    """What a decoy says of itself in each file of its spool.

    >>> mark = Mark(ports=(("modbus", 5020),), disguise="4f1c")
    >>> Mark.parse(mark.comment()) == mark, Mark.parse("Captured on the night shift")
    (True, None)
    """

    ports: tuple[tuple[str, int], ...] = ()  # Each with the name of its protocol.
    disguise: str | None = None
    addresses: tuple[str, ...] = ()  # Those that the decoy listened on, in order.

    def comment(self) -> str:
        """For the header of a pcapng file's first section."""
        ports: dict[str, list[int]] = {}
        for protocol, port in self.ports:
            ports.setdefault(protocol + _PORTS, []).append(port)
        return PREFIX + json.dumps(
            {**ports, "disguise": self.disguise, "addresses": self.addresses}
        )

    @classmethod
    def parse(cls, comment: str) -> "Mark | None":
        if not comment.startswith(PREFIX):
            return None
        try:
            given = json.loads(comment.removeprefix(PREFIX))
            keys = [key for key in given if key.endswith(_PORTS)]
            ports = tuple((key.removesuffix(_PORTS), port) for key in keys for port in given[key])
            addresses = tuple(str(ip_address(str(each))) for each in given.get("addresses", ()))
        except (ValueError, TypeError, AttributeError, RecursionError):
            return None
        disguise = given.get("disguise")
        is_sound = all(type(port) is int and 0 < port <= 0xFFFF for _, port in ports)
        if not is_sound or not isinstance(disguise, str | None):
            return None
        return cls(ports, disguise, addresses)
