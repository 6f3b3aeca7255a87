import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import loopwarden
from loopwarden.cli.options import DEFAULT_STATE, Dates, Decimal, State, TimeZone
from loopwarden.cli.output import INCOMPLETE, note, say, say_json
from loopwarden.cli.signals import stop_on_signals
from loopwarden.cli.summaries import ModelArgument


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


def watch(
    model: ModelArgument,
    interface: Annotated[str | None, _option("NAME", "Read this Linux interface.")] = None,
    follow: Annotated[Path | None, _option("DIR", "Follow the captures or exports here.")] = None,
    spool: Annotated[Path | None, _option("DIR", "Take lessons from this decoy's spool.")] = None,
    state: State = DEFAULT_STATE,
    site: Annotated[Path | None, _option("FILE", "Take outputs and maintenance from it.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print events as ECS lines.")] = False,
    jsonl: Annotated[str | None, _option("FILE", "Append events to it, as ECS lines.")] = None,
    syslog: Annotated[str | None, _option("URL", "tcp://, tls:// or udp://HOST:PORT.")] = None,
    cef: Annotated[bool, typer.Option("--cef", help="Send CEF over syslog.")] = False,
    webhook: Annotated[str | None, _option("URL", "Post each event to it.")] = None,
    mail: Annotated[str | None, _option("URL", "Mail alerts through smtp://HOST:PORT.")] = None,
    mail_to: Annotated[list[str] | None, _option("ADDRESS", "Who gets that mail.")] = None,
    metrics: Annotated[str | None, _option("FILE", "Keep Prometheus metrics in it.")] = None,
    keep_days: Annotated[float, _option("N", "How long things stay stored.")] = 365,
    max_gigabytes: Annotated[float, _option("N", "The most that the store may hold.")] = 2,
    overdue: Annotated[
        float | None, _option("SECONDS", "Alert after this long without data.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Stop when the folder is read.")] = False,
    time_zone: TimeZone = None,
    dates: Dates = None,
    decimal: Decimal = None,
) -> None:
    """Monitor an interface or a folder, store its incidents, and send alerts."""
    # Large tables are used sparsely, and huge pages would make all of them count as memory.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    from loopwarden.site.file import Outputs

    def show(event: dict[str, Any]) -> None:
        with suppress(OSError):  # Nobody may be reading, and that must not stop the monitor.
            if as_json:
                say_json(event)
            elif event["event"]["action"] != "heartbeat":
                words = event["@timestamp"][:19] + "Z", event["log"]["level"].upper()
                say("  ".join([*words, event["event"]["action"], event["message"]]))
            sys.stdout.flush()

    troubles = loopwarden.watch(
        model,
        state,
        interface=interface,
        follow=follow,
        spool=spool,
        site=site,
        outputs=Outputs(
            jsonl=jsonl,
            syslog=syslog,
            cef=cef,
            webhook=webhook,
            mail=mail,
            mail_to=tuple(mail_to or ()),
            metrics=metrics,
        ),
        keep_days=keep_days,
        max_gigabytes=max_gigabytes,
        overdue=overdue,
        once=once,
        stop=stop_on_signals(),
        listener=show,
        on_ready=lambda source: note(f"Watching {source}, with its state in {state}"),
        time_zone=time_zone,
        dates=dates,
        decimal=decimal,
    )
    if once and troubles:
        for trouble in troubles:
            note(trouble)
        raise typer.Exit(INCOMPLETE)
