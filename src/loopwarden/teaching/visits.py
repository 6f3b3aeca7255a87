"""Who came to a decoy, when, and what they did."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.files import Inputs
from loopwarden.base.text import counted, listed
from loopwarden.base.times import iso
from loopwarden.capture.captures import Captures
from loopwarden.core.tables import Action, Batch, Role
from loopwarden.detectors.incremental.lessons import VISIT_PAUSE
from loopwarden.protocols import registry
from loopwarden.protocols.decoder import Decoder

# What a visitor can do, the gravest first.
_DEEDS = {
    Action.DOWNLOAD: "program download request",
    Action.STOP: "stop command",
    Action.RESET: "reset command",
    Action.RESTART: "restart command",
    Action.LISTEN_ONLY: "listen-only command",
    Action.MODE_CHANGE: "mode change",
    Action.WRITE: "write",
    Action.UPLOAD: "program upload request",
    Action.LIST_TAGS: "tag listing request",
    Action.IDENTIFY: "identity request",
    Action.DIAGNOSE: "diagnostic request",
    Action.READ: "read",
    Action.OTHER: "other request",
}


@dataclass
class Visit:
    """What one address did at a decoy without a long pause."""

    visitor: str
    start: int
    end: int
    packets: int = 0
    connections: int = 0
    refused: int = 0  # Requests that got an exception.
    malformed: int = 0
    protocols: set[str] = field(default_factory=set)
    actions: Counter[Action] = field(default_factory=Counter)

    @property
    def summary(self) -> str:
        deeds = [
            counted(self.actions[each], deed) for each, deed in _DEEDS.items() if self.actions[each]
        ]
        deeds += [counted(self.malformed, "malformed message")] * bool(self.malformed)
        if not deeds:
            return f"{counted(self.packets, 'packet')} and no request."
        refused = f", {self.refused:,} refused" if self.refused else ""
        return f"{listed(deeds, len(deeds))} over {listed(sorted(self.protocols))}{refused}."

    def record(self) -> dict[str, object]:
        return {
            "visitor": self.visitor,
            "start": iso(self.start),
            "end": iso(self.end),
            "protocols": sorted(self.protocols),
            "packets": self.packets,
            "connections": self.connections,
            "refused": self.refused,
            "malformed": self.malformed,
            "actions": {action.name.lower(): count for action, count in self.actions.items()},
            "summary": self.summary,
        }


def visits(inputs: Inputs) -> list[Visit]:
    """The visits in some spool files, in order of their start."""
    captures = Captures(inputs)
    found: list[Visit] = []
    latest: dict[int, Visit] = {}
    for batch in Decoder(captures.hosts).batches(captures):
        for packets, messages in _stays(batch):
            client, start = int(packets["client"][0]), int(packets["time"].min())
            if client not in latest or start - latest[client].end > VISIT_PAUSE:
                latest[client] = Visit(captures.hosts.address(client), start, start)
                found.append(latest[client])
            _add(latest[client], packets, messages)
    return sorted(found, key=lambda visit: visit.start)


def _stays(batch: Batch) -> list[tuple[Array, Array]]:
    """The packets and messages of each client, cut at its pauses."""
    order = np.argsort(batch.packets["client"], kind="stable")
    packets = batch.packets[order]
    cuts = 1 + np.flatnonzero(
        (np.diff(packets["client"]) != 0) | (np.diff(packets["time"]) > VISIT_PAUSE)
    )
    rows = np.argsort(order)[batch.messages["packet"]]
    messages = batch.messages[np.argsort(rows, kind="stable")]
    parts = np.split(messages, np.searchsorted(np.sort(rows), cuts))
    return list(zip(np.split(packets, cuts), parts, strict=True))


def _add(visit: Visit, packets: Array, messages: Array) -> None:
    visit.end = max(visit.end, int(packets["time"].max()))
    visit.packets += len(packets)
    visit.connections += int(packets["opening"].sum())
    visit.protocols |= {protocol.title for protocol in registry.among(packets)}
    visit.refused += int(messages["services"][messages["exception"] != NONE].sum())
    requests = messages[messages["role"] == Role.REQUEST]
    visit.malformed += int(requests["malformed"].sum())
    counts = np.bincount(requests["action"], requests["services"], len(Action))
    visit.actions.update({each: int(counts[each]) for each in _DEEDS if counts[each]})
