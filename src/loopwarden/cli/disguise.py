from pathlib import Path
from typing import Annotated

import typer

import loopwarden
from loopwarden.base.text import counted
from loopwarden.cli.output import say
from loopwarden.cli.summaries import ModelArgument


def disguise(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The look-alike.")],
) -> None:
    """Make a look-alike of the plant that is safe to put on a decoy's exposed host."""
    made = loopwarden.disguise(model, output)
    say(
        f"Wrote {output}, with {counted(made.devices, 'device')} and "
        f"{counted(len(made.points), 'tag')}. The way back to the plant stays in {model}."
    )
