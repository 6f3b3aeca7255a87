"""Decides when an incident's new facts are told. None is dropped, but some wait for company.

An urgent fact is told when its window closes. Others wait until some time has passed since the last
alert, and that time grows with each alert, so a scan or an upset that spreads is a few alerts and
not hundreds. After a long calm it is short again.
"""

from enum import IntEnum
from typing import Literal

from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Fact, FindingKey, News, Severity

_GROWTH = 4
_LONGEST_WAIT_WINDOWS = 300
_NEVER = 1 << 62


class Urgency(IntEnum):
    """How long a fact may wait."""

    ROUTINE = 0  # A minute or twelve windows, at first.
    PROMPT = 1  # One window, at first.
    URGENT = 2


class Pacer:
    """The news of one incident."""

    def __init__(self, window: int, lead: int) -> None:
        self._window, self._lead = window, lead
        self.first_wait = max(60 * SECOND, 12 * window)
        self._longest_wait = max(_LONGEST_WAIT_WINDOWS * window, self.first_wait)
        self.news: list[News] = []
        self.due = _NEVER
        self._facts: dict[FindingKey, Fact] = {}
        self._severity: Severity | None = None  # As people last heard it.
        self._told = -_NEVER
        self._waits: dict[Urgency, int] = {}
        self._urgency = Urgency.ROUTINE

    def add(self, fact: Fact, urgency: Urgency) -> None:
        start = fact.finding.start
        if start - self._told > self._longest_wait:
            self._waits = {Urgency.ROUTINE: self.first_wait, Urgency.PROMPT: self._window}
        closing = ((start + self._lead) // self._window + 1) * self._window - self._lead
        self.due = min(self.due, max(closing, self._told + self._waits.get(urgency, 0)))
        self._urgency = max(self._urgency, urgency)
        # What is worse before it was told at all is still new.
        reason = self._facts.get(fact.finding.key, fact).reason
        self._facts[fact.finding.key] = fact._replace(reason=reason)

    def release(self, time: int) -> None:
        """Make news of what waits, if it is due by `time`."""
        if not self._facts or time < self.due:
            return
        facts, before = tuple(self._facts.values()), self._severity
        self._severity = max(before or Severity.LOW, *(fact.finding.severity for fact in facts))
        if before is None:
            self.news.append(News("raised", self._severity, facts))
        else:
            change: Literal["escalated", "updated"] = (
                "escalated" if self._severity > before else "updated"
            )
            self.news.append(News(change, self._severity, facts))
        if self._urgency in self._waits:
            wait = _GROWTH * self._waits[self._urgency]
            self._waits[self._urgency] = min(wait, self._longest_wait)
        self._told, self.due, self._facts, self._urgency = self.due, _NEVER, {}, Urgency.ROUTINE
