"""Maintenance windows, and which findings they or an engineer's acceptance excuse."""

from collections.abc import Iterable, Mapping

from loopwarden.base.errors import InputError
from loopwarden.core.acceptance import Acceptance
from loopwarden.core.incidents import Finding, Severity
from loopwarden.core.plant import Description, Plant
from loopwarden.site.file import Site

# Work on a pump is no reason for a stranger on the network, nor for anything critical.
_NEVER_EXCUSED = ("new_client", "scan", "program_upload")
ACCEPTED, _ACCEPTED_MARGIN = "accepted as normal", 0.25


def amended(description: Description, site: Site, options: Mapping[str, object]) -> Description:
    """With the site's maintenance windows added, and the conventions that it or `options` give."""
    conventions = description.conventions.with_those_of(dict(site)).with_those_of(options)
    windows = [window.placed_in(conventions.time_zone) for window in site.maintenance]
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
    maintenance = tuple(dict.fromkeys([*description.maintenance, *windows]))
    return description.model_copy(update={"conventions": conventions, "maintenance": maintenance})


class Excuses:
    """Says whether a finding is covered by an acceptance or a maintenance window."""

    def __init__(self, plant: Plant, accepted: Iterable[Acceptance] = ()) -> None:
        self._accepted = {
            (each.detector, each.kind, each.subject): each.score
            + _ACCEPTED_MARGIN * abs(each.score)
            for each in sorted(accepted, key=lambda each: each.score)
        }
        self._windows = []
        addresses = {name: address for address, name in plant.description.host_names.items()}
        for window, span in zip(
            plant.description.maintenance, plant.maintenance_intervals, strict=True
        ):
            devices = {addresses.get(device, device) for device in window.devices}
            tags = {*window.tags, *(tag.name for tag in plant.tags if tag.device in devices)}
            self._windows.append((window.name, span, devices | tags))

    def for_finding(self, finding: Finding) -> str | None:
        """The name of the window that covers it. No finding runs over the edge of one."""
        limit = self._accepted.get((finding.detector, finding.kind, finding.subject))
        if limit is not None and finding.score <= limit:
            return ACCEPTED
        if finding.severity < Severity.CRITICAL and finding.kind not in _NEVER_EXCUSED:
            for name, (start, end), covered in self._windows:
                if start <= finding.start <= end and not covered.isdisjoint(finding.links):
                    return name
        return None
