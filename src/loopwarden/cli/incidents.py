import shutil
import sys
import textwrap
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

import typer

import loopwarden
from loopwarden.base.text import counted, duration, printable
from loopwarden.cli.options import DEFAULT_STATE, State
from loopwarden.cli.output import say, say_json

_COLOURS = {"medium": "yellow", "high": "red", "critical": "magenta"}
_WIDEST_LINE = 100


def incidents(
    state: State = DEFAULT_STATE,
    as_json: Annotated[bool, typer.Option("--json", help="One incident a line, as JSON.")] = False,
    excused: Annotated[
        bool, typer.Option("--excused", help="Print what was kept but not raised, instead.")
    ] = False,
) -> None:
    """List the monitor's stored incidents, open ones too."""
    count = 0
    for record in loopwarden.stored_incidents(state, excused=excused):
        (say_json if as_json else say_incident)(record)
        count += 1
    if not as_json:
        say(f"{counted(count, 'incident')} stored.")


def say_incident(record: Mapping[str, Any]) -> None:
    severity, start = record["severity"], record["start"]
    seconds = (
        datetime.fromisoformat(record["end"]) - datetime.fromisoformat(start)
    ).total_seconds()
    site = f"{printable(record['site'])}  " if "site" in record else ""
    typer.echo(
        f"{typer.style(severity.upper(), fg=_COLOURS.get(severity), bold=True)}  {start[:19]}Z  "
        f"{site}{duration(seconds) if seconds >= 0.1 else 'once'}  "
        f"{', '.join(record['detectors'])}  {record['id']}{'  open' if record.get('open') else ''}"
    )
    summary = printable(record["summary"])
    width = min(shutil.get_terminal_size().columns, _WIDEST_LINE) - 2
    lines = textwrap.wrap(summary, width, break_on_hyphens=False, break_long_words=False)
    for line in lines if sys.stdout.isatty() else [summary]:
        say(f"  {line}")
    say()
