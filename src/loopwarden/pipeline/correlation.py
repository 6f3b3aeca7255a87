"""Gathers the findings of all detectors into incidents (Reis et al. 2020, figure 1).

Findings are taken in order of their start, once every window before it is closed. One joins the
oldest open incident with which it shares a device, a tag or a relation. What is new to an incident
that is no longer fresh must not go unnoticed, so it raises the severity or, at the top, opens its
own. Trouble with a tag that keeps coming back, as after a lasting shift, becomes one long incident.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from loopwarden.base.text import counted
from loopwarden.base.times import iso_seconds
from loopwarden.core.incidents import Finding, Incident, Interval, Severity, quiet_time, suspects

MAX_FINDINGS = 500  # In one incident. Further ones open another.
END = 1 << 62, 0  # The horizon at the end of the input.
_SUMMARY_SENTENCES = 3
_QUIET_TIMES_TO_STALE = 12  # By then, even another tag with the same trouble is news.
_RETURNS_TO_RECUR, _QUIET_TIMES_TO_RETURN = 2, 16
_HOW_TO_ACCEPT = (
    "If this is how the plant now runs, accept it with `loopwarden learn --update` on this period."
)

_Key = tuple[str, str, str]


def _key(finding: Finding) -> _Key:
    return finding.detector, finding.kind, finding.subject


class _Entry:
    """The parts of one finding so far."""

    def __init__(self, finding: Finding) -> None:
        self.worst, self.alarms, self.count = finding, list(finding.alarms), finding.count

    def extend(self, finding: Finding, window: int, lead: int) -> None:
        (start, end), (next_start, next_end) = self.alarms[-1], finding.alarms[0]
        pause = (next_start + lead) // window - (end + lead) // window
        if pause <= finding.hold and next_start - end <= quiet_time(window):
            self.alarms[-1:] = (start, next_end), *finding.alarms[1:]
        else:
            self.alarms += finding.alarms
        self.count += finding.count
        if finding.score > self.worst.score:
            self.worst = finding

    def whole(self) -> Finding:
        return replace(self.worst, alarms=tuple(self.alarms), count=self.count)


class _OpenIncident:
    def __init__(self, first: Finding, returns: int, quiet: int) -> None:
        """`returns` counts the incidents on its tag that came in a row, shortly before it."""
        self.returns, self.quiet = returns, quiet
        self.patience = quiet * (_QUIET_TIMES_TO_RETURN if returns >= _RETURNS_TO_RECUR else 1)
        # To the second, since two captures of one packet differ in their finest digits.
        identity = repr((first.lap, iso_seconds(first.start), _key(first)))
        self.id = hashlib.sha256(identity.encode()).hexdigest()[:12]
        self.lap, self.start, self.end = first.lap, first.start, first.end
        self.severity = first.severity
        self.entries: dict[_Key, _Entry] = {}
        self.links: set[str] = set()
        self.kinds: set[tuple[str, str]] = set()
        self.subjects: set[str] = set()

    def is_news(self, finding: Finding) -> bool:
        age = finding.start - self.start
        if age <= self.quiet or self.subjects.intersection(finding.related[:1]):
            return False
        is_new_kind = (finding.detector, finding.kind) not in self.kinds
        return is_new_kind or age > _QUIET_TIMES_TO_STALE * self.quiet

    def add(self, finding: Finding, window: int, lead: int) -> None:
        self.end = max(self.end, finding.end)
        if _key(finding) in self.entries:
            self.entries[_key(finding)].extend(finding, window, lead)
            return
        if self.is_news(finding):
            self.severity = Severity(self.severity + 1)
        self.severity = max(self.severity, finding.severity)
        self.entries[_key(finding)] = _Entry(finding)
        self.links |= finding.links
        self.kinds.add((finding.detector, finding.kind))
        if finding.related:
            self.subjects.add(finding.related[0])

    def accepts(self, finding: Finding) -> bool:
        if finding.start > self.end + self.quiet:  # It only waits for the same trouble to return.
            is_known = (finding.detector, finding.kind) in self.kinds
            if not is_known or self.subjects.isdisjoint(finding.related[:1]):
                return False
        if len(self.entries) >= MAX_FINDINGS or self.links.isdisjoint(finding.links):
            return False
        return self.severity < Severity.CRITICAL or not self.is_news(finding)

    def so_far(self) -> Incident:
        findings = [entry.whole() for entry in self.entries.values()]
        findings.sort(key=lambda finding: -finding.severity)
        alarms = _union(span for finding in findings for span in finding.alarms)
        summary = _summary(findings)
        if self.subjects and self.end - self.start > _QUIET_TIMES_TO_STALE * self.quiet:
            summary += f" {_HOW_TO_ACCEPT}"
        return Incident(self.id, self.lap, alarms, self.severity, tuple(findings), summary)


class Correlator:
    """Gathers findings into incidents, and closes those that have gone quiet."""

    def __init__(
        self, window: int, neighbours: Mapping[str, set[str]] | None = None, lead: int = 0
    ) -> None:
        """`neighbours` has, for a tag, those with which it shares a learned relation."""
        self._window, self._lead, self._quiet = window, lead, quiet_time(window)
        self._neighbours = neighbours or {}
        self._waiting: list[Finding] = []
        self._open: list[_OpenIncident] = []
        self._latest: dict[str, tuple[int, int, int]] = {}  # By tag: lap, end and returns.

    def outline(self) -> list[tuple[str, int, int]]:
        """Changes when an incident opens, closes, gets graver or gains a finding."""
        return [(each.id, int(each.severity), len(each.entries)) for each in self._open]

    def open_incidents(self) -> list[Incident]:
        return [incident.so_far() for incident in self._open]

    def advance(self, findings: Iterable[Finding], horizon: tuple[int, int]) -> list[Incident]:
        """Take in findings. None will follow that starts before `horizon`, a lap and a time."""
        self._waiting += findings
        due = [each for each in self._waiting if (each.lap, each.start) < horizon]
        self._waiting = [each for each in self._waiting if (each.lap, each.start) >= horizon]
        closed = []
        for finding in sorted(due, key=lambda each: (each.lap, each.start, _key(each))):
            closed += self._close_before(finding.lap, finding.start)
            home = self._home_of(finding)
            home.add(finding, self._window, self._lead)
            home.links.update(*(self._neighbours.get(tag, ()) for tag in finding.related[:1]))
        return closed + self._close_before(*horizon)

    def finish(self) -> list[Incident]:
        """Close what is open at the end of the input."""
        return self.advance((), END)

    def _home_of(self, finding: Finding) -> _OpenIncident:
        for incident in self._open:
            if _key(finding) in incident.entries:
                return incident
        for incident in self._open:
            if incident.accepts(finding):
                return incident
        for incident in self._open:
            if not incident.links.isdisjoint(finding.related):
                incident.subjects.update(finding.related[:1])  # It is news only once.
        self._open.append(_OpenIncident(finding, self._returns_of(finding), self._quiet))
        return self._open[-1]

    def _returns_of(self, finding: Finding) -> int:
        if not finding.related or finding.related[0] not in self._latest:
            return 0
        lap, end, returns = self._latest[finding.related[0]]
        is_return = finding.start - end <= _QUIET_TIMES_TO_RETURN * self._quiet
        return returns + 1 if is_return and lap == finding.lap else 0

    def _close_before(self, lap: int, time: int) -> list[Incident]:
        over = [each for each in self._open if (each.lap, each.end + each.patience) < (lap, time)]
        for incident in sorted(over, key=lambda each: each.end + each.patience):
            self._open.remove(incident)
            latest = incident.lap, incident.end, incident.returns
            self._latest |= dict.fromkeys(incident.subjects, latest)
        return [incident.so_far() for incident in over]


def _union(spans: Iterable[Interval]) -> tuple[Interval, ...]:
    joined: list[Interval] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return tuple(joined)


def _summary(findings: list[Finding]) -> str:
    """For each of the first few kinds, the first finding about its most suspect tag."""
    ranks = {tag: rank for rank, tag in enumerate(suspects(findings))}
    by_kind: dict[str, list[Finding]] = {}
    for finding in findings:
        by_kind.setdefault(finding.kind, []).append(finding)
    chosen = (
        min(own, key=lambda each: [ranks.get(tag, 0) for tag in each.related[:1]])
        for own in list(by_kind.values())[:_SUMMARY_SENTENCES]
    )
    sentences = [f"{finding.explanation.sentence}." for finding in chosen]
    if more := len(findings) - len(sentences):
        sentences.append(f"And {counted(more, 'more finding')}.")
    return " ".join(sentences)
