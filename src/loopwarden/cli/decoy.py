import logging
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import loopwarden
from loopwarden.base.text import counted
from loopwarden.cli.output import note, say, say_json

if TYPE_CHECKING:
    from loopwarden.decoy.server import Decoy

_FAILED = 1


def decoy(
    spool: Annotated[Path, typer.Option(metavar="DIR", help="The folder for its captures.")],
    like: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A file from `disguise`. Else the built-in plant."),
    ] = None,
    listen: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS...", help="An address for each device. [default: 127.0.0.1]"),
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    modbus_port: Annotated[
        int, typer.Option(metavar="N", min=0, max=0xFFFF, help="0 takes a free port.")
    ] = 502,
    enip_port: Annotated[
        int, typer.Option(metavar="N", min=0, max=0xFFFF, help="0 takes a free port.")
    ] = 44818,
    spool_megabytes: Annotated[
        int, typer.Option(metavar="N", min=1, help="Beyond this, the oldest captures are deleted.")
    ] = 1024,
    as_json: Annotated[bool, typer.Option("--json", help="Say where it listens as JSON.")] = False,
) -> None:
    """Run a honeypot that speaks Modbus/TCP and EtherNet/IP, until it is stopped."""
    from loopwarden.decoy.limits import Limits

    if more and not listen:
        raise loopwarden.InputError(
            f"{more[0]}: an address goes after --listen, a file after --like"
        )
    logging.basicConfig(format="%(message)s")
    logging.getLogger("loopwarden").setLevel(logging.INFO)
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:  # As by nohup.
            signal.signal(stop, signal.default_int_handler)
    with loopwarden.run_decoy(
        spool,
        like,
        listen=[*(listen or ["127.0.0.1"]), *(more or [])],
        modbus_port=modbus_port,
        enip_port=enip_port,
        limits=Limits(spool_bytes=spool_megabytes << 20),
    ) as running:
        try:
            _announce(running, as_json)
            running.thread.join()
            raise typer.Exit(_FAILED)
        except KeyboardInterrupt:
            pass
    counts, files = running.visitors.counts, running.visitors.spool
    counts.update({"files deleted": files.deleted_files, "bytes not kept": files.lost_bytes})
    note(", ".join(["Stopped", *(f"{what}: {count:,}" for what, count in (+counts).items())]) + ".")


def _announce(running: "Decoy", as_json: bool) -> None:
    if as_json:
        ports = {"modbus_port": running.modbus_port, "enip_port": running.enip_port}
        say_json({"addresses": running.addresses, **ports, "disguise": running.lookalike.id})
    else:
        for address, controller in zip(running.addresses, running.controllers, strict=True):
            last = max(controller.units.keys() - {255})
            say(
                f"{address} is a {controller.identity.product_name} with "
                f"{counted(len(controller.points), 'tag')}: Modbus on port {running.modbus_port} "
                f"({f'units 1 to {last}' if last > 1 else 'unit 1'}), "
                f"EtherNet/IP on port {running.enip_port}."
            )
    print(end="", flush=True)
