"""Gathers the findings of all detectors into incidents (Reis et al. 2020, figure 1).

Findings come in order of their start. All that one host does is one incident. Trouble in the
process joins the oldest incident that could have caused it: one that wrote to or blames the same
tag, a tag that shares a learned relation with it, or the same device. An incident waits a while
after its last alarm for the same tags to show trouble again, as they do when an attack ends.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Finding, Incident, quiet_time
from loopwarden.core.tables import DANGEROUS
from loopwarden.core.vocabulary import OPERATIONS
from loopwarden.pipeline.open_incident import OpenIncident

END = 1 << 62, 0  # The horizon at the end of the input.
# For how many quiet times trouble with a tag may pause: at first, and once it has kept returning.
_LINGERING, _RECURRING, _RETURNS_TO_RECUR = 4, 16, 2
_CROWD = 10  # With more new actors than this in a quiet time, they share an incident.
# Where windows are long, it may pause for as long as a plant takes to settle.
_SETTLING_WINDOWS, _SETTLING_TIME = 100, 6 * 3600 * SECOND
# What can upset the process of a device. A read or a ping cannot.
_INTERVENTIONS = (
    "rogue_write", "new_write", "unusual_value", "write_burst", "flood", "new_mac", "two_senders",
    *(OPERATIONS[each] for each in DANGEROUS),
)  # fmt: skip


@dataclass(eq=False)
class _Scope:
    """An open incident, and what may join it."""

    incident: OpenIncident
    returns: int  # The incidents on its tag that came in a row, shortly before it.
    is_crowd: bool
    actors: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    commanded: set[str] = field(default_factory=set)  # The devices that a host intervened in.
    affected: set[str] = field(default_factory=set)  # The tags that it may upset.
    is_unplaced: bool = False  # Nothing is known of what its first tag has to do with others.


class Correlator:
    """Gathers findings into incidents, and closes those that have gone quiet."""

    def __init__(
        self,
        window: int,
        neighbours: Mapping[str, set[str]] | None = None,
        lead: int = 0,
        devices: Mapping[str, str] | None = None,
    ) -> None:
        """`neighbours` has, for a tag, those with which it shares a learned relation.

        `devices` has the device of each tag.
        """
        self._window, self._lead, self._quiet = window, lead, quiet_time(window)
        self._neighbours, self._devices = neighbours or {}, devices or {}
        self._settling = min(_SETTLING_WINDOWS * window, _SETTLING_TIME)
        self._open: list[_Scope] = []
        self._latest: dict[str, tuple[int, int, int]] = {}  # By tag: lap, end and returns.

    @property
    def open(self) -> list[OpenIncident]:
        return [scope.incident for scope in self._open]

    def advance(self, findings: Iterable[Finding], horizon: tuple[int, int]) -> list[Incident]:
        """Take in all findings that start before `horizon`, in order. Returns what has closed."""
        closed = []
        for _, same in groupby(
            findings, lambda each: (each.lap, (each.start + self._lead) // self._window)
        ):
            together = list(same)
            closed += self._close_before(together[0].lap, together[0].start)
            is_crowd = self._is_crowd(together)
            for finding in together:
                closed += self._close_before(finding.lap, finding.start)
                self._add(self._home_of(finding, is_crowd), finding)
        closed += self._close_before(*horizon)
        for incident in self.open:
            incident.pacer.release(horizon[1])
        return closed

    def close(self, ids: Collection[str]) -> list[Incident]:
        return self._close([each for each in self._open if each.incident.id in ids])

    def _add(self, scope: _Scope, finding: Finding) -> None:
        is_known = finding in scope.incident
        scope.incident.add(finding)
        if is_known:
            return
        scope.actors.update(filter(None, [finding.actor]))
        scope.devices.update(finding.devices)
        scope.is_unplaced |= self._is_unplaced(finding) and len(scope.incident.suspects) == 1
        if finding.kind in _INTERVENTIONS:
            scope.commanded.update(finding.devices[:1])
        # The tags that a burst names depend on its worst window, which may be yet to come.
        tags = finding.related or finding.explanation.tags * (finding.kind in _INTERVENTIONS[:3])
        scope.affected.update(tags, *(self._neighbours.get(tag, ()) for tag in tags[:1]))

    def _is_crowd(self, findings: list[Finding]) -> bool:
        """Whether the actors of one window and those shortly before are too many to keep apart."""
        if not (actors := {each.actor for each in findings if each.actor}):
            return False
        actors = actors.difference(*(each.actors for each in self._open))
        recent = (
            each for each in self._open if findings[0].start - each.incident.start <= self._quiet
        )
        return len(actors) + sum(bool(each.actors) for each in recent) > _CROWD

    def _home_of(self, finding: Finding, is_crowd: bool) -> _Scope:
        for scope in self._open:
            if finding in scope.incident:
                return scope
        roomy = [scope for scope in self._open if not scope.incident.is_full]
        for scope in roomy:
            if finding.blamed in scope.incident.suspects or finding.actor in scope.actors:
                return scope
        # A command that was just given is a likelier cause than older trouble nearby.
        for scope in sorted(roomy, key=lambda each: not each.commanded):
            if self._explains(scope, finding) or (scope.is_crowd and finding.actor):
                return scope
        incident = OpenIncident(finding, self._window, self._lead)
        self._open.append(
            _Scope(incident, self._returns_of(finding), is_crowd and bool(finding.actor))
        )
        return self._open[-1]

    def _explains(self, scope: _Scope, finding: Finding) -> bool:
        is_active = finding.start <= scope.incident.end + self._quiet
        if finding.actor:
            return False
        if not finding.blamed:
            return is_active and not scope.devices.isdisjoint(finding.devices)
        if not scope.affected.isdisjoint(
            [*finding.related, *self._neighbours.get(finding.blamed, ())]
        ):
            return True
        if not scope.commanded.isdisjoint(map(self._devices.get, finding.related)):
            return is_active
        if finding.devices:
            return is_active and not (scope.actors or scope.devices.isdisjoint(finding.devices))
        # An export does not say where its tags are, so coming together has to speak for itself.
        is_wide = 2 * len(scope.affected) > len(self._neighbours) > 0
        return is_wide or (is_active and (scope.is_unplaced or self._is_unplaced(finding)))

    def _is_unplaced(self, finding: Finding) -> bool:
        has_relation = len(self._neighbours.get(finding.blamed, ())) > 1
        return bool(finding.blamed) and not (finding.devices or has_relation)

    def _returns_of(self, finding: Finding) -> int:
        if finding.blamed not in self._latest:
            return 0
        lap, end, returns = self._latest[finding.blamed]
        is_return = finding.start - end <= _RECURRING * self._quiet
        return returns + 1 if is_return and lap == finding.lap else 0

    def _closing(self, scope: _Scope) -> int:
        quiet_times = _RECURRING if scope.returns >= _RETURNS_TO_RECUR else _LINGERING
        incident, patience = scope.incident, max(quiet_times * self._quiet, self._settling)
        ends = (each.end + patience for each in incident.suspects.values())
        return max([incident.end + self._quiet, *ends])

    def _close_before(self, lap: int, time: int) -> list[Incident]:
        quiet = (
            each
            for each in self._open
            if (each.incident.lap, each.incident.end + self._quiet) < (lap, time)
        )
        over = [each for each in quiet if (each.incident.lap, self._closing(each)) < (lap, time)]
        return self._close(sorted(over, key=self._closing))

    def _close(self, scopes: list[_Scope]) -> list[Incident]:
        for scope in scopes:
            self._open.remove(scope)
            incident = scope.incident
            incident.pacer.release(incident.pacer.due)
            self._latest |= dict.fromkeys(
                incident.suspects, (incident.lap, incident.end, scope.returns)
            )
        return [scope.incident.so_far() for scope in scopes]
