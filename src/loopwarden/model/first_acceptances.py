"""Reads the acceptances of version 1 as rules, each in its narrowest sense.

Those kept a detector, a kind, a subject of numbers and a score, but neither a side nor a number of
addresses. The finding's sentence has both. So where its incident is still stored, the rule is
what accepting it now would make. Where it is not, only the kinds that need no sentence are read,
and the others stay listed but cover nothing.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from ipaddress import IPv4Address
from typing import Any

from loopwarden.base.arrays import NONE
from loopwarden.base.text import number
from loopwarden.base.times import nanoseconds
from loopwarden.core.acceptance import Acceptance, rules_for
from loopwarden.core.incidents import Explanation, Finding, Severity, accepted_limit
from loopwarden.core.plant import RANGE_SIDES
from loopwarden.detectors.physics.scorer import relation_subject

Old = Mapping[str, Any]

_NUMBER = r"(-?[\d.]+(?:e[-+]\d+)?)"
_SERVER = r"(?:.*? \()?{server}\)?"  # With or without its name.
# In each kind's sentence: the words of its subject, and what joins them to the server's address.
_WORDS = {
    "new_flow": r" sent (.*?) traffic( to ){server}, a flow",
    "new_function": r" sent (.* to (?:(?:unit|slot) \d+ of )?)(){server}, which it never",
    "new_range": r" read (.*?)( of ){server}, beyond",
    "new_write": r" wrote (?:\S+ )?to (.*?)( of ){server}[ ,]",
    "rogue_write": r" wrote (?:\S+ )?to (.*?)( of ){server}[ ,]",
    "scan": r"it has tried [\d,]+ (.*)() that it never",
    "malformed": r" exchanged ([^,]*?)()(?:,.*)?\.$",
}
_JOINTS = {"scan": " of ", "malformed": " with "}
_OF_STREAMS = "two_senders", "sequence", "packet_rate", "lost_datagrams", "stream_silence"
_ON_A_SERVER = (
    "new_client", "new_server", "new_stream", "flood", "write_burst", "exceptions", "silence",
    "restart", "listen_only", "stop", "reset", "mode_change", "program_download", "program_upload",
    "tag_listing", "identity_scan",
)  # fmt: skip


def rules_of_version_1(
    incident: str, olds: Sequence[Old], records: Sequence[Old | None]
) -> list[dict[str, Any]]:
    """`olds` are one incident's acceptances, and `records` their findings as `--json` gave them."""
    findings = [_finding(old, record or {}) for old, record in zip(olds, records, strict=True)]
    rules = rules_for(incident, [each for each in findings if each])
    for old in (old for old, each in zip(olds, findings, strict=True) if not each):
        text = (
            f"A finding of '{old['kind']}' was accepted too vaguely to go on, and covers nothing."
        )
        fields = {"detector": old["detector"], "kind": old["kind"], "actor": "", "subject": ""}
        rules.append(
            Acceptance(
                incident=incident, **fields, blamed="", limit=0, grace_seconds=None, text=text
            )
        )
    return [rule.model_dump() for rule in rules]


def _finding(old: Old, record: Old) -> Finding | None:
    start, end = (
        nanoseconds(datetime.fromisoformat(record[key])) if record else 0
        for key in ("start", "end")
    )
    finding = Finding(
        old["detector"], old["kind"], old["subject"], Severity.LOW, (), 0, ((start, end),), 1, 1,
        old["score"], Explanation(""), extent=old["score"],
    )  # fmt: skip
    if finding.detector == "incremental":
        return finding
    try:
        read = _of_traffic if finding.detector == "baseline" else _of_process
        return read(finding, record.get("summary", ""), record)
    except (LookupError, ValueError):
        return None


def _found(pattern: str, sentence: str) -> re.Match[str]:
    if match := re.search(pattern, sentence, re.DOTALL):
        return match
    raise LookupError(pattern)


def _of_traffic(finding: Finding, sentence: str, record: Old) -> Finding:
    kind, keys = finding.kind, [int(each) for each in finding.subject.split()[:2]]
    if NONE in keys and kind not in _OF_STREAMS:
        raise LookupError("it stood for any number of hosts")
    if record:
        server, client = record["devices"][0], record["devices"][-1]
    else:
        client, server = (str(IPv4Address(key)) for key in keys)
    finding = replace(finding, actor="" if kind == "silence" else client)
    if kind in _ON_A_SERVER:
        seconds = kind == "silence" and _seconds(sentence)
        return replace(finding, subject=server, **_sized(seconds or finding.score))
    if kind in _OF_STREAMS:
        path = _found(r"I/O stream (\S+) of", sentence)[1]
        actor = client * ("second sender:" in sentence)
        return replace(finding, subject=f"I/O stream {path} of {server}", actor=actor)
    if kind == "new_mac":
        return replace(finding, subject=_found(r"new MAC address, (\S+);", sentence)[1])
    if kind == "unusual_value":
        return _with_side(
            finding, record["tags"][0], _found(rf" wrote {_NUMBER}", sentence), sentence
        )
    words = _found(
        _WORDS[kind].replace("{server}", _SERVER.format(server=re.escape(server))), sentence
    )
    return replace(finding, subject=f"{words[1]}{_JOINTS.get(kind, words[2])}{server}")


def _seconds(sentence: str) -> float:
    amount, unit = _found(r"not answered for ([\d.,]+) (\w+)", sentence).groups()
    return float(amount.replace(",", "")) * {"s": 1, "min": 60, "h": 3600, "days": 86_400}[unit]


def _sized(size: float) -> dict[str, Any]:
    return {"score": size, "extent": size}


def _with_side(finding: Finding, tag: str, seen: re.Match[str], sentence: str) -> Finding:
    value = float(seen[1])
    side = 1 if value > float(_found(rf"it was (?:between|always) {_NUMBER}", sentence)[1]) else -1
    limit = side * accepted_limit(side * value, finding.score)
    reach = Explanation("", reach=f"{'up' if side > 0 else 'down'} to {number(limit)}")
    subject = tag + RANGE_SIDES[side > 0]
    return replace(finding, subject=subject, extent=side * value, explanation=reach)


def _of_process(finding: Finding, sentence: str, record: Old) -> Finding:
    kind, tags = finding.kind, tuple(record["tags"])
    finding, tag = replace(finding, related=tags), tags[0]
    if kind in ("unusual_reading", "changed_constant"):
        return _with_side(finding, tag, _found(rf" reads {_NUMBER}", sentence), sentence)
    if kind == "sudden_change":
        has_risen = sentence.startswith(f"{tag} rose")
        return replace(finding, subject=f"{tag} {'upward' if has_risen else 'downward'}")
    if kind == "frozen":
        if "it normally changes" in sentence:
            return replace(finding, is_still=True)
        is_low = re.search(r" has read (0|off|false|closed?|stop\w*) for", sentence, re.IGNORECASE)
        return replace(finding, subject=f"{tag} when {'low' if is_low else 'high'}")
    if finding.detector == "observer":
        if switched := re.match(r"(.*) switched o(?:n|ff) with", sentence):
            subject = f"the switching of {switched[1]} in the loop of {tag}"
            return replace(finding, subject=subject, related=(switched[1], *tags))
        return replace(finding, subject=f"the course of {tag}")
    if finding.detector == "physics":
        target = next(
            each for each in sorted(tags, key=len, reverse=True) if f"{each} reads " in sentence
        )
        if kind == "missed_switching":
            is_high = "when that rose" in sentence
        else:
            seen, expected = _found(rf" reads {_NUMBER}.*? where {_NUMBER}", sentence).groups()
            is_high = float(seen) > float(expected)
        return replace(finding, subject=relation_subject(target, tags, is_high, False))
    return finding
