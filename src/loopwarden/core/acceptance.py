"""Findings that an engineer has accepted as normal."""

from loopwarden.base.records import Record


class Acceptance(Record):
    """Covers findings of one kind on one subject, up to a little beyond the one that was seen."""

    incident: str
    detector: str
    kind: str
    subject: str
    score: float
