from pathlib import Path
from typing import Annotated, Literal

import typer

import loopwarden
from loopwarden.base.text import counted
from loopwarden.cli import progress
from loopwarden.cli.output import say


def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder.")],
    protocol: Annotated[
        Literal["modbus", "enip"], typer.Option(help="Modbus/TCP, or EtherNet/IP with an I/O ring.")
    ] = "modbus",
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    normal_hours: Annotated[float, typer.Option(help="The length of normal.pcap.")] = 12,
    hours: Annotated[float, typer.Option(help="The length of today.pcap.")] = 12,
    attacks: Annotated[
        str,
        typer.Option(
            metavar="NAMES",
            help="all, none, or a list with commas from: frozen, offset, ramp, replay, actuator, "
            "setpoint, rogue_client, scan, write_burst, flood.",
        ),
    ] = "all",
    redundant_sensor: Annotated[
        bool, typer.Option("--redundant-sensor", help="Wire up AIT102 beside AIT101.")
    ] = False,
) -> None:
    """Write captures of the built-in water treatment plant, with and without attacks."""
    from loopwarden.simulator.scenario import ATTACKS

    named = [name.strip() for name in attacks.split(",")]
    with progress.shown() as shown:
        run = loopwarden.simulate(
            output,
            protocol=protocol,
            seed=seed,
            normal_hours=normal_hours,
            hours=hours,
            attacks={"all": ATTACKS, "none": ()}.get(attacks, named),
            redundant_sensor=redundant_sensor,
            progress=shown,
        )
    say(f"{run.normal}: {normal_hours:g} h of normal operation")
    say(f"{run.today}: {hours:g} h with {counted(len(run.attacks), 'attack')}")
    say(f"{run.normal.with_suffix('.csv')}, {run.today.with_suffix('.csv')}: historian exports")
    say(f"{run.site}: the site file")
    say(f"{run.timetable}: the timetable of the attacks")
