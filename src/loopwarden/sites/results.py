"""What was found at all the sites, merged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from loopwarden.base.text import counted
from loopwarden.core.incidents import Incident
from loopwarden.sites.task import SiteOutcome

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Fleet:
    """The result of `detect_sites`."""

    sites: list[SiteOutcome]  # In the order of the list.

    @property
    def incidents(self) -> list[tuple[str, Incident]]:
        """Each with the name of its site, in order of their start."""
        named = ((site.name, incident) for site in self.sites for incident in site.incidents)
        return sorted(named, key=lambda pair: pair[1].start)

    @property
    def failed(self) -> list[SiteOutcome]:
        return [site for site in self.sites if site.reading is None]

    @property
    def verdict(self) -> str:
        total, failed = counted(len(self.sites), "site"), len(self.failed)
        if count := sum(len(site.incidents) for site in self.sites):
            troubled = sum(bool(site.incidents) for site in self.sites)
            found = f"{counted(count, 'incident')} at {troubled:,} of {total}"
        elif all(site.verdict.startswith("No incidents") for site in self.sites):
            is_excused = any(site.excused for site in self.sites)
            found = f"No incidents{' outside maintenance' * is_excused} at {total}"
        else:
            found = f"Only part of the {total} could be judged; that part is quiet"
        return f"{found}; {counted(failed, 'site')} not judged" if failed else found

    def records(self) -> list[dict[str, object]]:
        return [{"site": name} | incident.record() for name, incident in self.incidents]

    def incidents_frame(self) -> "pl.DataFrame":
        from loopwarden.pipeline.frames import INCIDENTS, frame_of

        return frame_of(self.records(), {"site": str, **INCIDENTS})
