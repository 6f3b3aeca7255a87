"""Lessons, and what becomes of those that are offered."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from loopwarden.base.records import Record
from loopwarden.base.times import SECOND, iso

VISIT_PAUSE = 300 * SECOND  # A longer one ends a visit.


class Reach(StrEnum):
    """How far a lesson carries. It gets the widest that normal operation allows."""

    ANY = "any"  # To its whole family, however slightly a column stands out.
    STRONG = "strong"  # To its whole family, where a column stands out about as far.
    SEEN = "seen"  # To windows like its own.


class Lesson(Record):
    """One way in which one visitor stood out from normal operation."""

    id: str
    source: str  # The file in which it began.
    visitor: str
    start: int
    end: int
    windows: int  # In which it stood out.
    peak: tuple[tuple[int, float], ...]  # The columns and amounts of the worst, its own first.
    seen: str  # What stood out, in the plant's terms.
    effect: str = ""  # What is reported because of it.
    reach: Reach = Reach.ANY
    approved: bool = False
    undone: bool = False
    held: bool = False  # The last `learn --update` would have made it normal.

    @property
    def status(self) -> Literal["approved", "unapproved", "undone"]:
        return "undone" if self.undone else "approved" if self.approved else "unapproved"

    def is_of_same_visit(self, other: "Lesson") -> bool:
        pause = max(self.start, other.start) - min(self.end, other.end)
        return self.visitor == other.visitor and pause <= VISIT_PAUSE

    def record(self) -> dict[str, object]:
        return {
            **self.model_dump(include={"id", "source", "visitor", "windows", "seen", "effect"}),
            "start": iso(self.start),
            "end": iso(self.end),
            "status": self.status,
        }


@dataclass(frozen=True)
class Outcome:
    """Whether a lesson that was offered was taken, and if not, why."""

    lesson: Lesson
    verdict: Literal["taught", "known", "refused"]
    reason: str = ""  # Unless it was taught.

    def record(self) -> dict[str, object]:
        record = self.lesson.record() | {"verdict": self.verdict, "reason": self.reason}
        return record if self.verdict == "taught" else record | {"status": None}
