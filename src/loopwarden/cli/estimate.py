"""`loopwarden estimate`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopwarden.base.errors import InputError
from loopwarden.cli.markov_model import Attacks, Faults, ModelFile, Sets, load_model

if TYPE_CHECKING:
    from loopwarden.markov import Estimates

# Probabilities held at once. This bounds memory however many events and states there are.
BATCH_CELLS = 2_000_000


def estimate(
    file: ModelFile,
    events_file: Annotated[
        Path,
        typer.Argument(
            metavar="EVENTS.csv",
            help="Rows of time,label. A row with no label asks for the estimate after a silence.",
        ),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Write a JSON record a line.")] = False,
    start: Annotated[
        float,
        typer.Option(metavar="T", help="The time at which the model is in its initial state."),
    ] = 0.0,
    states: Annotated[bool, typer.Option(help="Give the probabilities of states too.")] = True,
    attacks: Attacks = None,
    sets: Sets = None,
    faults: Faults = None,
) -> None:
    """Give the probability of each attack and state after each timed event."""
    from loopwarden import markov
    from loopwarden.markov.formats import estimates as formats
    from loopwarden.markov.formats.source import errors_in

    model = load_model(file, attacks, sets, faults)
    with errors_in(file):
        estimator = markov.Estimator(model, start, with_states=states)
    events = markov.read_events(events_file, model)
    writer = formats.JsonLines(model) if as_json else formats.Table(model, events)

    def write(estimates: "Estimates") -> None:
        sys.stdout.buffer.write(writer.render(estimates))

    batch = max(BATCH_CELLS // estimator.columns, 1)
    with errors_in(events_file):
        if not len(events):
            raise InputError("holds no events")
        estimator.check(events)
        try:
            for first in range(0, len(events), batch):
                write(estimator.update(events[first : first + batch]))
        except markov.ImpossibleEventError as error:
            write(error.before)
            raise
        finally:
            sys.stdout.buffer.flush()
