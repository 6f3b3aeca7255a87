"""Maintenance windows, and which findings they or an engineer's acceptance excuse."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE
from loopwarden.base.errors import InputError
from loopwarden.base.times import SECOND
from loopwarden.core.acceptance import FROZEN, Acceptance
from loopwarden.core.incidents import Finding, FindingKey, Severity
from loopwarden.core.plant import Description, Edges, Plant
from loopwarden.site.file import Site

# Work on a pump is no reason for a stranger on the network, nor for anything critical.
_NEVER_EXCUSED = ("new_client", "scan", "program_upload")
_ABSENCES = "silence", "stream_silence"  # Work on the host that asks explains these too.
ACCEPTED = "accepted as normal"
_PERIOD_WINDOWS = 16  # The time since an accepted cause is counted in periods of this length.


def amended(
    description: Description, site: Site | None, options: Mapping[str, object]
) -> Description:
    """With the maintenance windows of `site`, if one is given, and the conventions given."""
    conventions = description.conventions.with_those_of(dict(site or {})).with_those_of(options)
    if site is None:
        return description.model_copy(update={"conventions": conventions})
    windows = tuple(window.placed_in(conventions.time_zone) for window in site.maintenance)
    known_tags = {tag.name for tag in description.tags}
    known_devices = {
        *description.devices,
        *description.clients,
        *description.host_names.values(),
        *(tag.device for tag in description.tags),
    }
    for window in windows:
        for name in [*set(window.tags) - known_tags, *set(window.devices) - known_devices]:
            raise InputError(
                f"the maintenance window from {window.start:%Y-%m-%d %H:%M} names {name!r}, "
                "which the model does not know; `learn --json` lists its tags and devices"
            )
    return description.model_copy(update={"conventions": conventions, "maintenance": windows})


class _Window(NamedTuple):
    name: str
    start: int
    end: int
    devices: set[str]
    tags: set[str]


class Excuses:
    """Says whether a finding is covered by an acceptance or a maintenance window."""

    def __init__(self, plant: Plant, accepted: Iterable[Acceptance] = ()) -> None:
        self._period = _PERIOD_WINDOWS * plant.window
        self._causes: dict[str, tuple[int, int]] = {}  # By incident, the last lap and period.
        self._raised: dict[FindingKey, tuple[int, int]] = {}  # Effects that came before a cause.
        self.revise(plant, accepted)

    def revise(self, plant: Plant, accepted: Iterable[Acceptance]) -> None:
        self._rules: dict[FindingKey, list[Acceptance]] = {}
        self._standstills: dict[str, list[Acceptance]] = {}  # By tag.
        for rule in accepted:
            self._rules.setdefault(rule.key, []).append(rule)
            if rule.kind == FROZEN and rule.grace_seconds is None and rule.subject == rule.blamed:
                self._standstills.setdefault(rule.blamed, []).append(rule)
        self._known = {*plant.devices, *plant.description.clients, *plant.description.host_names}
        self._windows = []
        addresses = {name: address for address, name in plant.description.host_names.items()}
        for each, (start, end) in zip(
            plant.description.maintenance, plant.maintenance_intervals, strict=True
        ):
            devices = {addresses.get(device, device) for device in each.devices}
            tags = {*each.tags, *(tag.name for tag in plant.tags if tag.device in devices)}
            self._windows.append(_Window(each.name, start, end, devices, tags))

    def mark(self, edges: Edges) -> None:
        """Tell the detectors where findings must be divided."""
        rules = [rule for own in self._rules.values() for rule in own]
        times = [edge for each in self._windows for edge in (each.start, each.end + 1)]
        edges.times = np.array(sorted(times), np.int64)
        edges.extents = np.unique([rule.limit for rule in rules])
        edges.period = self._period * any(rule.blamed for rule in rules)

    def for_finding(self, finding: Finding) -> str | None:
        """The name of what excuses it. Give findings in order of their start."""
        if finding.is_acceptable and self._is_accepted(finding):
            return ACCEPTED
        is_stranger = finding.actor and finding.actor not in self._known
        if finding.severity == Severity.CRITICAL or finding.kind in _NEVER_EXCUSED or is_stranger:
            return None
        devices = finding.devices if finding.kind in _ABSENCES else finding.devices[:1]
        for each in self._windows:
            is_own = finding.blamed in each.tags or not each.devices.isdisjoint(devices)
            if is_own and each.start <= finding.start <= each.end:
                return each.name
        return None

    def _is_accepted(self, finding: Finding) -> bool:
        now = finding.lap, finding.start // self._period
        rules = [each for each in self._rules.get(finding.key, ()) if finding.extent <= each.limit]
        if causes := [each.incident for each in rules if each.grace_seconds is None]:
            self._causes |= dict.fromkeys(causes, now)
            return True
        graces = [(each.incident, each.grace_seconds or 0) for each in rules]
        if finding.kind != FROZEN and finding.blamed in self._standstills:
            if finding.is_still:
                return True
            graces += [(each.incident, 0) for each in self._standstills[finding.blamed]]
        if not graces or self._raised.get(finding.key) == now:
            return False
        for incident, grace in graces:
            lap, period = self._causes.get(incident, (NONE, 0))
            if lap == finding.lap and now[1] - period <= 1 + grace * SECOND / self._period:
                return True
        self._raised[finding.key] = now
        return False
