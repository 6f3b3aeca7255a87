from pathlib import Path
from typing import Annotated

import typer

import loopwarden
from loopwarden.base.text import counted, listed
from loopwarden.base.times import iso_seconds
from loopwarden.cli import progress
from loopwarden.cli.options import Dates, Decimal, TimeZone
from loopwarden.cli.output import say, say_json
from loopwarden.cli.summaries import InputsArgument, SiteOption, conclude, say_traffic


def _file(purpose: str) -> object:
    return typer.Option(metavar="FILE", help=purpose)


def decode(
    inputs: InputsArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    messages: Annotated[Path | None, _file("Write the messages as .csv or .parquet.")] = None,
    samples: Annotated[Path | None, _file("Write the samples as .csv or .parquet.")] = None,
    site: SiteOption = None,
    model: Annotated[Path | None, _file("Take tags and ports from this model.")] = None,
    time_zone: TimeZone = None,
    dates: Dates = None,
    decimal: Decimal = None,
) -> None:
    """Summarise the input, and export its messages and samples."""
    with progress.shown() as shown:
        decoded = loopwarden.decode(
            inputs,
            messages=messages,
            samples=samples,
            site=site,
            model=model,
            progress=shown,
            time_zone=time_zone,
            dates=dates,
            decimal=decimal,
        )
    reading = decoded.reading
    if as_json:
        say_json(decoded.record())
    elif decoded.tags is not None:
        say(
            f"{counted(reading.rows, 'row')}, {counted(decoded.samples, 'sample')}, "
            f"{counted(len(decoded.tags), 'tag')}: {listed(decoded.tags, 12)}"
        )
    else:
        say(
            f"{counted(reading.packets, 'packet')}, {counted(reading.messages, 'message')}, "
            f"{counted(decoded.samples, 'sample')}, "
            f"{counted(decoded.unanswered, 'unanswered request')}"
        )
    if not as_json and reading.start is not None and reading.end is not None:
        say(f"From {iso_seconds(reading.start)} to {iso_seconds(reading.end)}")
        say_traffic(decoded.conversations, decoded.flows)
    conclude(reading)
