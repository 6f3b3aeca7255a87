from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import loopwarden
from loopwarden.base.text import counted, duration, listed
from loopwarden.cli import progress
from loopwarden.cli.options import Dates, Decimal, TimeZone
from loopwarden.cli.output import note, say, say_json
from loopwarden.cli.summaries import InputsArgument, SiteOption, conclude, say_traffic

if TYPE_CHECKING:
    from loopwarden.pipeline.learning import Learned

_SHORT_SECONDS = 3600


def learn(
    inputs: InputsArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model.")],
    site: SiteOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all it found as JSON.")] = False,
    update: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Add the input to what this model counts as normal."),
    ] = None,
    time_zone: TimeZone = None,
    dates: Dates = None,
    decimal: Decimal = None,
) -> None:
    """Learn a plant from its normal operation."""
    with progress.shown() as shown:
        learned = loopwarden.learn(
            inputs,
            output,
            site,
            update=update,
            progress=shown,
            time_zone=time_zone,
            dates=dates,
            decimal=decimal,
        )
    if as_json:
        say_json(learned.record())
    else:
        say_learned(learned)
        say(f"Wrote {output}")
    if learned.seconds < _SHORT_SECONDS:
        note("Note: this is little to learn from. Use at least a full cycle of the process.")
    if learned.unseen_tags:
        note(f"Note: in the site file but never in the input: {listed(learned.unseen_tags)}")
    conclude(learned.reading)


def say_learned(learned: "Learned") -> None:
    from loopwarden.core.tables import DANGEROUS
    from loopwarden.core.vocabulary import OPERATIONS

    plant = learned.model.plant
    reading, relations = learned.reading, learned.model.states["physics"]["relations"]
    devices = [counted(len(plant.devices), "device")] if plant.has_traffic else []
    found = [*devices, counted(len(plant.tags), "tag"), counted(len(relations), "relation")]
    read = counted(reading.rows, "row") if reading.rows else counted(reading.packets, "packet")
    say(
        f"Learned {listed(found)} from {read}. The model covers {duration(learned.seconds)}, "
        f"in windows of {duration(plant.description.window_seconds)}."
    )
    if learned.loops:
        say(f"Control loops, by their measurement: {listed(learned.loops, 8)}.")
    kinds = [
        f"{count:,} ignored" if kind == "ignored" else counted(count, kind)
        for kind, count in learned.kinds.items()
    ]
    floats = sum(tag.location.type.startswith("float") for tag in plant.tags)
    if not plant.has_traffic:
        held = sum(tag.held for tag in plant.tags)
        say(f"Tags: {', '.join(kinds)}." + f" Stored on change: {held:,}." * bool(held))
        return
    if kinds:
        say(f"Tags: {', '.join(kinds)}. Floats among them: {floats:,}.")
    say_traffic(learned.conversations, learned.flows, plant.host_label)

    written = defaultdict(list)
    for each in learned.conversations:
        if each.writes:
            written[each.client].append(plant.host_label(each.server))
    say()
    say("All of this now counts as normal. Check that you know every client above.")
    for client, servers in written.items():
        say(f"{plant.host_label(client)} writes to {listed(servers)}.")
    if not written:
        say("No client writes.")
    dangers = {OPERATIONS[action] for action in DANGEROUS}
    if seen := [name for each in learned.conversations for name in dangers & {*each.operations}]:
        say(f"These still alert unless the site file allows them: {listed(sorted({*seen}))}.")
