from pathlib import Path
from typing import Annotated

import typer

import loopwarden
from loopwarden.base.text import counted, duration
from loopwarden.cli.output import note, say_json
from loopwarden.cli.summaries import ModelArgument, say_table


def loops(
    model: ModelArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write each loop as TOML for `verify`."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One loop a line, as JSON.")] = False,
) -> None:
    """List the control loops that a model has learned."""
    found = loopwarden.loops(model, output)
    if not found:
        note("No control loop: no measurement switched a pump or valve often enough in training.")
        return
    if as_json:
        for loop in found:
            say_json(loop.record())
    else:
        say_table(
            ("Measurement", "Switches", "Also moved by", "Cycle", "States"),
            (
                (
                    loop.measurement,
                    ", ".join(loop.switches),
                    ", ".join(loop.moved_by),
                    duration(loop.cycle),
                    len(loop.model.states),
                )
                for loop in found
            ),
        )
    if output:
        note(f"Wrote {counted(len(found), 'file')} to {output}")
