"""One page for all the sites: which need attention, and the gravest incidents among them."""

from pathlib import Path

from loopwarden.base.files import PathName
from loopwarden.core.incidents import Incident
from loopwarden.report import charts
from loopwarden.report.detection import MAX_LISTED
from loopwarden.report.page import write_page
from loopwarden.sites.results import Fleet
from loopwarden.sites.task import SiteOutcome


def write_sites_report(fleet: Fleet, output: PathName) -> None:
    """Write one HTML file that needs no network."""
    incidents = fleet.incidents
    gravest = sorted(range(len(incidents)), key=lambda number: -incidents[number][1].severity)
    listed = [incidents[number] for number in sorted(gravest[:MAX_LISTED])]
    by_site: dict[str, list[Incident]] = {site.name: [] for site in fleet.sites}
    for name, incident in listed:
        by_site[name].append(incident)
    starts, ends = zip(*(lap for site in fleet.sites for lap in site.laps), strict=True)
    write_page(
        Path(output),
        "sites.html",
        fleet=fleet,
        sites=sorted(fleet.sites, key=_urgency),
        total=len(incidents),
        listed=listed,
        by_site=by_site,
        axis=charts.TimeAxis(min(starts), max(ends)),
        frame=charts,
    )


def _urgency(site: SiteOutcome) -> tuple[bool, int, int]:
    """A site that nobody has looked at comes first."""
    return site.reading is not None, -(site.severity or 0), -len(site.incidents)
