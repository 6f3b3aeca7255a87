"""The arguments and the printed pieces that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopwarden.base.text import printable
from loopwarden.cli.output import INCOMPLETE, note, say

if TYPE_CHECKING:
    from loopwarden.pipeline.census import Conversation, Flow
    from loopwarden.pipeline.reading import Reading

InputsArgument = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Captures, historian exports or folders of them."),
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model from `learn`.")]
SiteOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A site file with tag names, types and ports.")
]

_MOST_ROWS = 40


def say_table(titles: Sequence[str], rows: Iterable[Sequence[str | int]]) -> None:
    body = list(rows)
    lines = [
        [f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row]
        for row in [titles, *body[:_MOST_ROWS]]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    say()
    for line in lines:
        cells = zip(line, widths, body[0], strict=True)
        padded = (
            text.rjust(width) if isinstance(first, int) else text.ljust(width)
            for text, width, first in cells
        )
        say("  ".join(padded).rstrip())
    if len(body) > _MOST_ROWS:
        say(f"and {len(body) - _MOST_ROWS:,} more, which --json lists")


def say_traffic(
    conversations: Sequence["Conversation"],
    flows: Sequence["Flow"],
    label: Callable[[str], str] = str,
) -> None:
    if talks := [
        each for each in conversations if each.requests or each.replies or each.unsolicited
    ]:
        say_table(
            ("Client", "Server", "Protocol", "Requests", "Writes", "Exceptions"),
            (
                (
                    label(each.client),
                    label(each.server),
                    each.protocol,
                    each.requests,
                    each.writes,
                    each.exceptions,
                )
                for each in talks
            ),
        )
    if operations := [
        (label(each.client), label(each.server), name, count)
        for each in conversations
        for name, count in each.operations.items()
    ]:
        say_table(("Client", "Server", "Operation", "Requests"), operations)
    if io := [each for each in conversations if each.io]:
        say_table(
            ("I/O from", "To", "Datagrams"),
            ((label(each.server), label(each.client), each.io) for each in io),
        )
    if flows:
        say_table(
            ("From", "To", "Other traffic", "Packets"),
            (
                (label(each.client), label(each.server), each.service, each.packets)
                for each in flows
            ),
        )


def conclude(reading: "Reading") -> None:
    """Say what was left out, and exit accordingly."""
    for line in reading.omissions():
        note(line)
    if reading.unreadable:
        raise typer.Exit(INCOMPLETE)
