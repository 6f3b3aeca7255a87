"""The arguments that `verify` and `estimate` share: a model file, and attacks to name in it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopwarden.base.errors import InputError

if TYPE_CHECKING:
    from loopwarden.markov import Model

ModelFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A model: .toml, PRISM .tra or .pexp, UMDES .fsm or libFAUDES .gen."
    ),
]
Attacks = Annotated[
    list[str] | None,
    typer.Option(
        "--attack",
        metavar="NAME=STATE,...",
        help="An attack and its states, in place of the file's attacks. May be repeated.",
    ),
]
Sets = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=STATE,...", help="A further set of states. May be repeated."
    ),
]
Faults = Annotated[
    list[str] | None,
    typer.Option(
        "--fault",
        metavar="EVENT",
        help="Count all that follows this event as an attack. May be repeated.",
    ),
]


def load_model(
    path: Path, attacks: list[str] | None, sets: list[str] | None, faults: list[str] | None
) -> "Model":
    from loopwarden.markov import read_model
    from loopwarden.markov.formats.source import errors_in

    model = read_model(path)
    with errors_in(path):
        if attacks or sets:
            named = _groups(model, attacks or [], "--attack") or model.attacks
            kept = {name: states for name, states in model.sets.items() if name not in named}
            model = model.with_sets(named, kept | _groups(model, sets or [], "--set"))
        for event in faults or []:
            model = model.split_by(event)
    return model


def _groups(model: "Model", options: list[str], option: str) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in options:
        name, _, states = map(str.strip, text.partition("="))
        if not name or not states:
            raise InputError(f"{option} {text}: expected NAME=STATE,...")
        # A state's own name may hold a comma. Such states are given one to an option.
        listed = [states] if states in model.states else map(str.strip, states.split(","))
        groups.setdefault(name, []).extend(listed)
    return groups
