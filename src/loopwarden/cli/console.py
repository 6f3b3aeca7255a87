import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import loopwarden
from loopwarden.base.times import iso_seconds
from loopwarden.cli.options import DEFAULT_STATE, State
from loopwarden.cli.output import note, say
from loopwarden.cli.signals import stop_on_signals
from loopwarden.cli.summaries import say_table

token = typer.Typer(help="Make, list and revoke the console's tokens.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose it is, for the audit trail.")]


def console(
    state: State = DEFAULT_STATE,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 for any.")] = 8450,
    listen: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs TLS.")
    ] = "127.0.0.1",
    host_name: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which browsers reach it.")
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For TLS, as PEM.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's key.")] = None,
) -> None:
    """Serve the web console."""
    from loopwarden.monitor.store.database import Store
    from loopwarden.monitor.store.tokens import issued

    stop = stop_on_signals()
    with loopwarden.run_console(
        state,
        listen=listen,
        port=port,
        host_names=host_name or (),
        certificate=certificate,
        key=key,
    ) as address:
        with Store(state) as store:
            if all(each["revoked"] for each in issued(store)):
                note(f"To sign in, first run: loopwarden token add NAME --state {state}")
        say(address)
        sys.stdout.flush()
        stop.wait()


@token.command()
def add(
    name: Name,
    role: Annotated[
        Literal["viewer", "operator", "engineer"],
        typer.Option(help="An operator acknowledges and comments; an engineer changes the model."),
    ] = "operator",
    state: State = DEFAULT_STATE,
) -> None:
    """Print a new token. It cannot be shown again."""
    from loopwarden.monitor.store.database import Store
    from loopwarden.monitor.store.tokens import issue

    with Store(state, create=True) as store:
        say(issue(store, name, role))


@token.command("list")
def list_tokens(state: State = DEFAULT_STATE) -> None:
    """List who has a token."""
    from loopwarden.monitor.store.database import Store
    from loopwarden.monitor.store.tokens import issued

    with Store(state) as store:
        say_table(
            ("Name", "Role", "Made", "Revoked"),
            (
                (name, role, iso_seconds(made), iso_seconds(revoked) if revoked else "")
                for name, role, made, revoked in issued(store)
            ),
        )


@token.command()
def revoke(name: Name, state: State = DEFAULT_STATE) -> None:
    """End a token, and every session that began with it."""
    from loopwarden.monitor.store import tokens
    from loopwarden.monitor.store.database import Store

    with Store(state) as store:
        tokens.revoke(store, name)
