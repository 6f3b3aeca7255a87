"""The options of every command that reads historian exports, or writes a report."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from loopwarden.base.errors import InputError
from loopwarden.base.files import list_files, refuse_to_overwrite

TimeZone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Of an export's local times, such as Europe/Berlin."),
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option(help="How to read 03/04/2026, where an export does not show it."),
]
Decimal = Annotated[
    Literal["comma", "point"] | None,
    typer.Option(help="An export's decimal mark, where it does not show it."),
]
LaterSite = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Take maintenance windows and the time zone from this file."),
]


def check_report(report: Path | None, model: Path, inputs: list[Path]) -> None:
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report}: a report's name must end in .html")
        refuse_to_overwrite(report, [model, *list_files(inputs)])


DEFAULT_STATE = Path("loopwarden-state")
State = Annotated[
    Path, typer.Option(metavar="DIR", envvar="LOOPWARDEN_STATE", help="The monitor's state folder.")
]
