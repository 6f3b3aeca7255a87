"""The rules that accepting an incident makes. Each allows one thing, and only so far.

What a host did is allowed by itself. What the process showed is mostly an effect, and the same
effect could come from an attack. So only its cause is allowed by itself, and the rest only beside
that cause and for as long after it as it was seen to last.
"""

import sys
from collections.abc import Sequence

from loopwarden.base.records import Record
from loopwarden.base.text import duration
from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Finding, FindingKey, accepted_limit
from loopwarden.core.vocabulary import OPERATIONS

FROZEN = "frozen"
_GRACE_MARGIN = 1.25
_RULES = {
    **{
        kind: f"{{actor}} may send any {kind.replace('_', ' ')} request to {{subject}}"
        for kind in OPERATIONS.values()
    },
    "new_client": "{actor} may connect to {subject}",
    "new_server": "{actor} may connect to {subject}",
    "new_flow": "{actor} may send {subject}",
    "new_function": "{actor} may send {subject}",
    "new_range": "{actor} may read {subject}",
    "new_write": "{actor} may write {subject}",
    "rogue_write": "{actor} may write {subject}",
    "unusual_value": "{actor} may set {subject}",
    "new_mac": "{actor} may use the MAC address {subject}",
    "new_stream": "{actor} may send new I/O streams to {subject}",
    "scan": "{actor} may scan {subject}",
    "flood": "{actor} may flood {subject}",
    "write_burst": "{actor} may send bursts of writes to {subject}",
    "exceptions": "{actor} may be refused by {subject}",
    "malformed": "{actor} may exchange {subject}",
    "silence": "{subject} may be silent",
    "unit_silence": "{subject} may be silent or refuse",
    "stream_silence": "{subject} may be silent",
    FROZEN: "{subject} may stand still",
    "unusual_reading": "There may be readings of {subject}",
    "changed_constant": "There may be readings of {subject}",
    "sudden_change": "There may be jumps of {subject}",
    "broken_relation": "There may be readings of {subject}",
}


class Acceptance(Record):
    """One rule. It covers findings with this detector, kind, actor and subject."""

    incident: str
    detector: str
    kind: str
    actor: str
    subject: str
    blamed: str  # The tag, if it is about the process.
    limit: float  # The largest extent that it covers.
    # For an effect: for how long after its cause it is covered. None for a cause.
    grace_seconds: float | None
    text: str

    @property
    def key(self) -> FindingKey:
        return self.detector, self.kind, self.actor, self.subject


def rules_for(incident: str, findings: Sequence[Finding]) -> list[Acceptance]:
    """What accepting the incident with this id and these findings would allow."""
    causes = _causes(findings)
    last = max((each.end for each in causes), default=0)
    rules = []
    for finding in filter(lambda each: each.is_acceptable, findings):
        is_effect = finding.blamed and all(finding is not each for each in causes)
        grace = _GRACE_MARGIN * max(finding.end - last, 0) / SECOND if is_effect else None
        rules.append(
            Acceptance(
                incident=incident,
                detector=finding.detector,
                kind=finding.kind,
                actor=finding.actor,
                subject=finding.subject,
                blamed=finding.blamed,
                limit=min(accepted_limit(finding.extent, finding.score), sys.float_info.max),
                grace_seconds=grace,
                text=_text(finding, grace),
            )
        )
    return rules


def _causes(findings: Sequence[Finding]) -> list[Finding]:
    """What hosts did, and what came first or lasted. A standstill explains all else of its tag."""
    process = [each for each in findings if each.blamed]
    causes = [each for each in findings if not each.blamed]
    if not process:
        return causes
    start, end = min(each.start for each in findings), max(each.end for each in findings)
    first = [each for each in process if each.start == start]
    suspects = {each.blamed for each in first} | {each.blamed for each in process if each.is_still}
    if first and (
        frozen := [each for each in process if each.kind == FROZEN and each.blamed in suspects]
    ):
        return causes + frozen
    return causes + first + [each for each in process if 2 * (each.end - each.start) > end - start]


def _text(finding: Finding, grace: float | None) -> str:
    name = finding.kind.replace("_", " ")
    plain = "{actor} may cause a finding of" if finding.actor else "There may be a finding of"
    rule = _RULES.get(finding.kind, f"{plain} '{name}' on {{subject}}")
    text = rule.format(actor=finding.actor or "Many hosts at once", subject=finding.subject)
    parts = [text, finding.explanation.reach]
    if grace is not None:
        parts.append(
            "but only together with its cause"
            + f" or within {duration(grace)} after it" * (grace >= 1)
        )
    return ", ".join(filter(None, parts)) + "."
