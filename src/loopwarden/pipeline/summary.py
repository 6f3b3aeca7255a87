"""Incidents and their news in words."""

from collections import Counter
from collections.abc import Sequence

from loopwarden.base.text import counted
from loopwarden.core.incidents import SYMPTOMS, Fact, Finding

_SUMMARY_SENTENCES, _NEWS_SENTENCES = 3, 5
_OPENINGS = {"new": "", "again": "Again: ", "worse": "Worse: "}


def _precedence(finding: Finding) -> tuple[int, int, bool]:
    """What a host did comes first, the gravest first. Then what the process showed, in order."""
    return -finding.severity if finding.actor else 1, finding.start, finding.kind in SYMPTOMS


def summary(findings: Sequence[Finding], start: int) -> str:
    """What came first, and the next few other kinds of finding."""
    firsts: dict[str, Finding] = {}
    for finding in sorted(findings, key=_precedence):
        firsts.setdefault(finding.kind, finding)
    sentences = [each.sentence(start) for each in firsts.values()]
    return _joined(sentences[:_SUMMARY_SENTENCES], len(findings))


def alert_text(facts: Sequence[Fact]) -> str:
    """What an alert says: a sentence for each kind and tag, as far as there is room."""
    start = min(fact.finding.start for fact in facts)
    firsts: dict[tuple[str, str], Fact] = {}
    for fact in sorted(facts, key=lambda fact: _precedence(fact.finding)):
        firsts.setdefault((fact.finding.blamed, fact.finding.kind), fact)
    ordered, named = list(firsts.values()), Counter[str]()
    # A second sentence on one tag must not crowd out the first on another.
    turns = []
    for fact in ordered:
        turns.append(named[fact.finding.blamed])
        named[fact.finding.blamed] += bool(fact.finding.blamed)
    chosen = sorted(sorted(range(len(ordered)), key=turns.__getitem__)[:_NEWS_SENTENCES])
    sentences = [
        _OPENINGS[ordered[at].reason] + ordered[at].finding.sentence(start) for at in chosen
    ]
    return _joined(sentences, len(facts))


def _joined(sentences: list[str], findings: int) -> str:
    more = findings - len(sentences)
    return " ".join([*sentences, *[f"And {counted(more, 'more finding')}."] * bool(more)])
