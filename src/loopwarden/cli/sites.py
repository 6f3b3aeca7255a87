from pathlib import Path
from typing import Annotated

import typer

import loopwarden
from loopwarden.base.errors import InputError
from loopwarden.cli import progress
from loopwarden.cli.incidents import say_incident
from loopwarden.cli.options import check_report
from loopwarden.cli.output import INCOMPLETE, note, say, say_json


def sites(
    listing: Annotated[
        Path, typer.Argument(metavar="LIST.toml", help="Each site's name, model and inputs.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="One incident a line, as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write one report on all sites.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local processes; by default one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
    ] = None,
    tls_ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The cluster's certificate authority.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="Our certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    checkpoints: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where workers keep their places; by default by the list."
        ),
    ] = None,
) -> None:
    """Run `detect` for many sites, on all cores or on a Dask cluster."""
    check_report(report, listing, [listing])
    if (tls_ca_file or tls_cert or tls_key) and not (tls_ca_file and tls_cert):
        raise InputError("TLS needs both --tls-ca-file and --tls-cert")
    with progress.shown() as shown:
        fleet = loopwarden.detect_sites(
            listing,
            scheduler=scheduler,
            tls=loopwarden.Tls(tls_ca_file, tls_cert, tls_key)
            if tls_ca_file and tls_cert
            else None,
            workers=workers,
            checkpoints=checkpoints,
            progress=shown,
        )
    for record in fleet.records():
        (say_json if as_json else say_incident)(record)
    if not as_json:
        say(f"{fleet.verdict}.")
    for site in fleet.sites:
        if site.reading is None:
            note(f"{site.name}: Not judged: {site.verdict}")
        else:
            for line in (f"{site.verdict}. {site.coverage}", *site.reading.omissions()):
                note(f"{site.name}: {line}")
    if report:
        loopwarden.write_sites_report(fleet, report)
        note(f"Wrote {report}")
    if any(site.reading is None or site.reading.unreadable for site in fleet.sites):
        raise typer.Exit(INCOMPLETE)
