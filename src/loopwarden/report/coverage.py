"""The report of `coverage`: blind spots, a heat map, and the loops' verified figures."""

from pathlib import Path

from loopwarden.assess.coverage.results import CAVEAT, Coverage
from loopwarden.base.files import PathName
from loopwarden.report.page import write_page


def write_coverage_report(coverage: Coverage, output: PathName) -> None:
    """Write one HTML file that needs no network."""
    write_page(
        Path(output), "coverage.html", caveat=CAVEAT, coverage=coverage, records=coverage.records()
    )
