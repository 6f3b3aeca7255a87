"""Findings, which detectors make, and incidents, which people read."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from loopwarden.base.times import SECOND, iso, iso_seconds

Interval = tuple[int, int]  # Both ends are inside it.
# These say where trouble shows, not where it comes from: a forced pump overfills a tank.
SYMPTOMS = "unusual_reading", "sudden_change", "unusual_course", "impossible_order", "overdue"
_SYMPTOM_WEIGHT = 0.1
_ACCEPTED_MARGIN = 0.25
Reason = Literal["new", "again", "worse"]
FindingKey = tuple[str, str, str, str]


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
    reach: str = ""  # How far accepting it would go, such as "up to 4795 mm".


def accepted_limit(extent: float, score: float) -> float:
    """The extent up to which accepting a finding goes: a little beyond what was seen."""
    return float(extent + _ACCEPTED_MARGIN * abs(score))


def own_time(time: int, start: int) -> str:
    """Says when a value was seen, if that is not at the `start` that it is shown with.

    >>> own_time(90 * SECOND, 0), own_time(86_400 * SECOND, 0), own_time(5, 0)
    (' (at 00:01:30 UTC)', ' (at 1970-01-02 00:00:00 UTC)', '')
    """
    when, shown = iso_seconds(time), iso_seconds(start)
    if when == shown:
        return ""
    return f" (at {'' if when[:10] == shown[:10] else when[:10] + ' '}{when[11:19]} UTC)"


@dataclass(frozen=True)
class Finding:
    """One detector's alarms of one kind about one subject, without a long pause."""

    detector: str
    kind: str
    subject: str  # In words that hold for any model, since acceptances keep it.
    severity: Severity
    devices: tuple[str, ...]  # The same in every finding on this subject.
    lap: int  # How often the clock had jumped back. With a time, it puts events in order.
    alarms: tuple[Interval, ...]
    hold: int  # Alarms that are up to this many windows apart form one span.
    count: int  # The records or windows in alarm.
    score: float  # Of the worst of them, which is the one that is explained.
    explanation: Explanation
    related: tuple[str, ...] = ()  # Its tags, if every finding on this subject has the same.
    actor: str = ""  # The address of the host that did it, if one did.
    at: int = 0  # The time of the worst alarm.
    extent: float = 0.0  # Its size on a scale that holds for any model, such as a tag's own.
    is_still: bool = False  # The tag that it blames was standing still.
    is_acceptable: bool = True  # Not if it stands for others that were too many to name.
    detail: int = 0  # For the detector's own use.

    @property
    def key(self) -> FindingKey:
        """What it shares with its own continuation, and with a repeat."""
        return self.detector, self.kind, self.actor, self.subject

    @property
    def blamed(self) -> str:
        """The tag at fault, if it is about the process and not the network."""
        return self.related[0] if self.related else ""

    def sentence(self, start: int) -> str:
        """For a reader who has been given the time `start`."""
        return f"{self.explanation.sentence}{own_time(self.at, start)}."

    @property
    def start(self) -> int:
        return self.alarms[0][0]

    @property
    def end(self) -> int:
        return self.alarms[-1][1]

    def record(self) -> dict[str, object]:
        return {
            "detector": self.detector,
            "kind": self.kind,
            "severity": str(self.severity),
            "start": iso(self.start),
            "end": iso(self.end),
            "at": iso(self.at),
            "count": self.count,
            "actor": self.actor or None,
            "tags": list(self.explanation.tags),
            "devices": list(self.devices),
            "summary": self.sentence(self.start),
        }


def suspects(findings: Sequence[Finding]) -> list[str]:
    """Their tags: the one that broke first, and then the others, the most suspect first."""
    blame: dict[str, float] = {}
    for finding in findings:
        weight = finding.count * (_SYMPTOM_WEIGHT if finding.kind in SYMPTOMS else 1)
        for place, tag in enumerate(finding.explanation.tags):
            blame[tag] = blame.get(tag, 0) + (weight if place == 0 else 0)
    causes = [each for each in findings if each.explanation.tags and each.kind not in SYMPTOMS]
    start = min((each.start for each in causes), default=0)
    first = {each.explanation.tags[0] for each in causes if each.start == start}
    return sorted(blame, key=lambda tag: (tag not in first, -blame[tag]))


def union(intervals: Iterable[Interval]) -> tuple[Interval, ...]:
    """
    >>> union([(5, 6), (0, 2), (1, 3)])
    ((0, 3), (5, 6))
    """
    joined: list[Interval] = []
    for start, end in sorted(intervals):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return tuple(joined)


class Fact(NamedTuple):
    """A finding that people have not been told of, or one that is back, or is much worse."""

    reason: Reason
    finding: Finding

    @property
    def id(self) -> str:
        # To the second, since two captures of one packet differ in their finest digits.
        identity = self.reason, self.finding.key, iso_seconds(self.finding.start)
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:12]


class News(NamedTuple):
    """The facts that one alert tells."""

    change: Literal["raised", "escalated", "updated"]
    severity: Severity  # Of the incident by then.
    facts: tuple[Fact, ...]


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
    news: tuple[News, ...] = field(default=(), compare=False, repr=False)  # One for each alert.

    @property
    def start(self) -> int:
        return self.alarms[0][0]

    @property
    def end(self) -> int:
        return self.alarms[-1][1]

    @property
    def facts(self) -> list[Fact]:
        return [fact for each in self.news for fact in each.facts]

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
