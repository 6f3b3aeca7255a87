"""An incident while it grows: its findings so far, and which of them are news.

Detectors give a finding in parts, as blocks come. The parts of one subject are joined until there
is a long pause. A subject that is new, is back after such a pause, or is much worse is a fact.
"""

import hashlib
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from loopwarden.base.times import SECOND, iso_seconds
from loopwarden.core.acceptance import FROZEN
from loopwarden.core.incidents import (
    Fact,
    Finding,
    FindingKey,
    Incident,
    Interval,
    Reason,
    Severity,
    quiet_time,
    union,
)
from loopwarden.core.tables import DANGEROUS
from loopwarden.core.vocabulary import OPERATIONS
from loopwarden.detectors.episodes import levels
from loopwarden.pipeline.pacing import Pacer, Urgency
from loopwarden.pipeline.summary import summary

MAX_FINDINGS = 500  # In one incident. Further ones open another.
_KEPT_EPISODES = 4  # Of one subject. Earlier ones are joined to its first.
_KEPT_INTERVALS = 64
# Levels by which a score must rise to be news: from double to fourfold, and twice that.
_WORSE_DEED, _WORSE_READING = 3, 5
# A noisy reading dips into its range all the time. After this many windows, it had recovered.
_RECOVERED_WINDOWS = 24
_THAW_WINDOWS = 10  # In which a frozen reading jumps to the truth.
# These are faults of an instrument, which no upset elsewhere explains.
_OWN_FAULTS = FROZEN, "changed_constant", "not_a_number"
# One fault breaks many of these rules at once, so on one tag they are told as one.
_RULE_KINDS = "broken_relation", "missed_switching", "impossible_order"
_JUMP, _OUT_OF_RANGE = "sudden_change", "unusual_reading"
_UNBROKEN = FROZEN, "silence", "stream_silence"  # Any pause in their alarm was a recovery.
# Each of these upsets a controller anew, unless it is part of the same attempt.
_COMMANDS, _COMMAND_PAUSE = tuple(OPERATIONS[each] for each in DANGEROUS), 60 * SECOND
# Their scores are lengths or counts, which grow merely because they go on.
_GROWING = FROZEN, "overdue", "silence", "stream_silence", "unit_silence", "scan"


class _Entry:
    """The parts of one finding so far."""

    def __init__(self, finding: Finding) -> None:
        self.worst, self.count = finding, finding.count
        self.alarms = list(finding.alarms)
        self.outline: list[Interval] = []  # Roughly, the alarms that were retired.

    @property
    def end(self) -> int:
        return self.alarms[-1][1]

    def extend(self, finding: Finding, window: int, lead: int) -> None:
        """Parts come in order of their start, and may overlap."""
        place = max(bisect_left(self.alarms, (finding.start,)) - 1, 0)
        following = sorted([*self.alarms[place:], *finding.alarms])
        self.alarms[place:] = following[:1]
        for start, end in following[1:]:
            first, last = self.alarms[-1]
            pause = (start + lead) // window - (last + lead) // window
            if pause <= finding.hold and start - last <= quiet_time(window):
                self.alarms[-1] = first, max(last, end)
            else:
                self.alarms.append((start, end))
        self._count(finding, finding.count)

    def absorb(self, later: "_Entry") -> None:
        self.alarms += later.alarms
        self.outline += later.outline
        self._count(later.worst, later.count)

    def _count(self, finding: Finding, count: int) -> None:
        self.count += count
        if (finding.score, -finding.at) > (self.worst.score, -self.worst.at):
            self.worst = finding

    def covers(self, time: int, slack: int) -> bool:
        place = bisect_left(self.alarms, (time + 1,))
        return place > 0 and time <= self.alarms[place - 1][1] + slack

    def retire(self, before: int) -> list[Interval]:
        """Give up the older of many alarms, but for the first and an outline."""
        end = min(bisect_left(self.alarms, (before,)), len(self.alarms)) - 1
        if end <= _KEPT_INTERVALS:
            return []
        retired, self.alarms[1:end] = self.alarms[1:end], []
        self.outline = _coarse(sorted([*self.outline, *retired]))
        return retired

    def whole(self) -> Finding:
        alarms = union([*self.alarms, *self.outline]) if self.outline else tuple(self.alarms)
        return replace(self.worst, alarms=alarms, count=self.count)


def _coarse(intervals: list[Interval]) -> list[Interval]:
    """Only the widest gaps are left open."""
    starts, ends = np.array(intervals).T
    gaps = np.sort(np.argsort(starts[1:] - ends[:-1], kind="stable")[1 - _KEPT_INTERVALS :])
    firsts, lasts = np.append(0, gaps + 1), np.append(gaps, len(starts) - 1)
    return list(zip(starts[firsts].tolist(), ends[lasts].tolist(), strict=True))


def _topic(finding: Finding) -> tuple[str, ...]:
    return (finding.kind, finding.blamed) if finding.kind in _RULE_KINDS else finding.key


@dataclass
class _Suspect:
    """A tag that the incident blames."""

    since: int  # When its present trouble began.
    end: int
    returns: int = 0


class OpenIncident:
    """One incident that may still gain findings."""

    def __init__(self, first: Finding, window: int, lead: int) -> None:
        # To the second, since two captures of one packet differ in their finest digits.
        identity = repr((first.lap, iso_seconds(first.start), first.key))
        self.id = hashlib.sha256(identity.encode()).hexdigest()[:12]
        self.lap, self.start, self.end = first.lap, first.start, first.end
        self.severity = first.severity
        self.pacer = Pacer(window, lead)
        self.suspects: dict[str, _Suspect] = {}
        self._window, self._lead = window, lead
        self._entries: dict[FindingKey, list[_Entry]] = {}
        self._kinds: set[str] = set()
        self._levels: dict[tuple[str, ...], int] = {}  # That was last told, of each topic.
        self._frozen: dict[str, _Entry] = {}  # The latest standstill of each tag.
        self.size = 0  # Rises with each finding that it gains, and each that gets worse.

    def __contains__(self, finding: Finding) -> bool:
        return finding.key in self._entries

    @property
    def is_full(self) -> bool:
        return len(self._entries) >= MAX_FINDINGS

    def add(self, finding: Finding) -> None:
        self.pacer.release(finding.start)
        own = self._entries.setdefault(finding.key, [])
        reason = self._reason(finding, own[-1].end if own else None)
        if own and reason != "again":
            own[-1].extend(finding, self._window, self._lead)
        else:
            own.append(_Entry(finding))
            self.size += 1
            if len(own) > _KEPT_EPISODES:
                own[0].absorb(own.pop(1))
        if reason:
            self.size += reason == "worse"
            self._levels[_topic(finding)] = int(levels(finding.score))
            if not self._is_told(finding, reason):
                self.pacer.add(Fact(reason, finding), self._urgency(finding))
        self._note(finding, own[-1], reason is not None)

    def _reason(self, finding: Finding, last_alarm: int | None) -> Reason | None:
        """Why a finding is a fact, if it is one."""
        told = self._levels.get(_topic(finding))
        if told is None:
            return "new"
        if self._is_back(finding, last_alarm):
            return "again"
        least = told + (_WORSE_READING if finding.blamed else _WORSE_DEED)
        is_measured = finding.kind not in _GROWING and finding.score > 0
        return "worse" if is_measured and levels(finding.score) >= least else None

    def _is_back(self, finding: Finding, last_alarm: int | None) -> bool:
        quiet = quiet_time(self._window)
        pause = 0 if last_alarm is None else finding.start - last_alarm
        if finding.kind in _UNBROKEN and (not finding.blamed or self._is_own_fault(finding)):
            return pause > min((finding.hold + 2) * self._window, quiet)
        if not finding.blamed or self._is_own_fault(finding):
            return pause > (_COMMAND_PAUSE if finding.kind in _COMMANDS else quiet)
        suspect = self.suspects[finding.blamed]
        recovery = max(quiet, _RECOVERED_WINDOWS * self._window)
        if (finding.kind == _JUMP and pause > recovery) or finding.start - pause < suspect.since:
            return True
        return finding.start - suspect.end > (recovery if suspect.returns else quiet)

    def _is_told(self, finding: Finding, reason: Reason) -> bool:
        """Whether it is only another view of what people have just been told of its tag."""
        suspect = self.suspects.get(finding.blamed)
        if not suspect or self._is_own_fault(finding) or finding.severity > self.severity:
            return False
        if finding.kind == _OUT_OF_RANGE:
            return False
        if self._is_frozen(finding):
            return True
        is_with_first = self.pacer.due - finding.start <= self._window  # It costs no alert more.
        is_soon = finding.start - suspect.since <= self.pacer.first_wait and reason != "worse"
        return (
            is_soon
            and not is_with_first
            and finding.start - suspect.end <= quiet_time(self._window)
        )

    def _is_frozen(self, finding: Finding) -> bool:
        frozen = self._frozen.get(finding.blamed)
        return bool(frozen and frozen.covers(finding.start, _THAW_WINDOWS * self._window))

    def _is_own_fault(self, finding: Finding) -> bool:
        """A pump that stays on because of an upset is not at fault, but a reading would be."""
        return finding.kind in _OWN_FAULTS and (finding.kind != FROZEN or finding.is_still)

    def _urgency(self, finding: Finding) -> Urgency:
        if not self._kinds or finding.severity > self.severity:
            return Urgency.URGENT
        is_grave = finding.severity >= min(self.severity, Severity.HIGH)
        if self._is_own_fault(finding) or (is_grave and not finding.blamed):
            return Urgency.PROMPT if finding.kind in self._kinds else Urgency.URGENT
        return Urgency.ROUTINE

    def _note(self, finding: Finding, entry: _Entry, is_fact: bool) -> None:
        self.end, self.severity = max(self.end, finding.end), max(self.severity, finding.severity)
        self._kinds.add(finding.kind)
        if not finding.blamed:
            return
        suspect = self.suspects.setdefault(finding.blamed, _Suspect(finding.start, finding.end))
        if is_fact and finding.start - suspect.end > quiet_time(self._window):
            suspect.since, suspect.returns = finding.start, suspect.returns + 1
        suspect.end = max(suspect.end, finding.end)
        if finding.kind == FROZEN and finding.is_still:
            self._frozen[finding.blamed] = entry

    def retire(self, before: int) -> list[Interval]:
        """Forget the news so far, and give up alarms that ended long before some time."""
        self.pacer.news = []
        before -= quiet_time(self._window)
        entries = (entry for own in self._entries.values() for entry in own)
        return list(union(interval for entry in entries for interval in entry.retire(before)))

    def so_far(self) -> Incident:
        entries = [entry for own in self._entries.values() for entry in own]
        findings = sorted(
            (each.whole() for each in entries), key=lambda each: (-each.severity, each.start)
        )
        alarms = union(interval for entry in entries for interval in entry.alarms)
        words = summary(findings, self.start)
        news = tuple(self.pacer.news)
        return Incident(self.id, self.lap, alarms, self.severity, tuple(findings), words, news=news)
