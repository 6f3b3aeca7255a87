"""Findings, which detectors make, and incidents, which people read."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from loopwarden.base.times import SECOND, iso

Interval = tuple[int, int]  # Both ends are inside it.
# These say where trouble shows, not where it comes from: a forced pump overfills a tank.
_SYMPTOMS = "unusual_reading", "sudden_change", "unusual_course", "impossible_order", "overdue"
_SYMPTOM_WEIGHT = 0.1


def quiet_time(window: int) -> int:
    """How long an incident stays open without an alarm."""
    return max(300 * SECOND, 3 * window)


class Severity(IntEnum):
    """How grave a finding or an incident is."""

    LOW = 0
    MEDIUM = 1
    HIGH = 2
    CRITICAL = 3

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Explanation:
    """A finding in words, and the tags that it is about, the most suspect first."""

    sentence: str  # What was seen and what was expected, without the full stop.
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """One detector's alarms of one kind about one subject."""

    detector: str
    kind: str
    subject: str
    severity: Severity
    devices: tuple[str, ...]  # The same in every finding on this subject.
    lap: int  # How often the clock had jumped back. With a time, it puts events in order.
    alarms: tuple[Interval, ...]
    hold: int  # Alarms that are up to this many windows apart form one span.
    count: int  # The records or windows in alarm.
    score: float  # Of the worst of them, which is the one that is explained.
    explanation: Explanation
    related: tuple[str, ...] = ()  # Its tags, if every finding on this subject has the same.

    @property
    def start(self) -> int:
        return self.alarms[0][0]

    @property
    def end(self) -> int:
        return self.alarms[-1][1]

    @property
    def links(self) -> set[str]:
        """What joins it to other findings."""
        return {*self.devices, *self.related}

    def record(self) -> dict[str, object]:
        return {
            "detector": self.detector,
            "kind": self.kind,
            "severity": str(self.severity),
            "start": iso(self.start),
            "end": iso(self.end),
            "count": self.count,
            "tags": list(self.explanation.tags),
            "devices": list(self.devices),
            "summary": f"{self.explanation.sentence}.",
        }


def suspects(findings: Iterable[Finding]) -> list[str]:
    """Their tags, the most suspect first."""
    blame: dict[str, float] = {}
    for finding in findings:
        weight = finding.count * (_SYMPTOM_WEIGHT if finding.kind in _SYMPTOMS else 1)
        for place, tag in enumerate(finding.explanation.tags):
            blame[tag] = blame.get(tag, 0) + (weight if place == 0 else 0)
    return sorted(blame, key=lambda tag: -blame[tag])


@dataclass(frozen=True)
class Incident:
    """The findings that have one cause, as an operator reads them."""

    id: str
    lap: int
    alarms: tuple[Interval, ...]
    severity: Severity
    findings: tuple[Finding, ...]  # The gravest first, then the earliest.
    summary: str
    maintenance: str | None = None  # The name of the window that excuses it.

    @property
    def start(self) -> int:
        return self.alarms[0][0]

    @property
    def end(self) -> int:
        return self.alarms[-1][1]

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / SECOND

    @property
    def detectors(self) -> list[str]:
        return sorted({finding.detector for finding in self.findings})

    @property
    def tags(self) -> list[str]:
        return suspects(self.findings)

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(device for each in self.findings for device in each.devices))

    def record(self) -> dict[str, object]:
        return {
            "id": self.id,
            "start": iso(self.start),
            "end": iso(self.end),
            "alarms": [[iso(start), iso(end)] for start, end in self.alarms],
            "severity": str(self.severity),
            "detectors": self.detectors,
            "tags": self.tags,
            "devices": self.devices,
            "summary": self.summary,
            "findings": [finding.record() for finding in self.findings],
        } | ({} if self.maintenance is None else {"maintenance": self.maintenance})
