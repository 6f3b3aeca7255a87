from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import loopwarden
from loopwarden.base.text import listed, number
from loopwarden.cli import progress
from loopwarden.cli.options import Dates, Decimal, LaterSite, TimeZone, check_report
from loopwarden.cli.output import note, say, say_json
from loopwarden.cli.summaries import InputsArgument, ModelArgument, conclude, say_table

if TYPE_CHECKING:
    from loopwarden.assess.coverage.results import Coverage, Pair

_MOST_NAMED = 12


def coverage(
    model: ModelArgument,
    inputs: InputsArgument,
    as_json: Annotated[
        bool, typer.Option("--json", help="One tag and attack a line, as JSON.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a report with a heat map.")
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="The mean length of an attack. By default, three loop cycles."
        ),
    ] = None,
    trials: Annotated[int, typer.Option(metavar="N", help="For each tag and attack.")] = 200,
    seed: Annotated[
        int, typer.Option(metavar="N", help="The same seed gives the same trials.")
    ] = 0,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="NAME", help="Only this. May be repeated.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also show it in this monitor's console.")
    ] = None,
    site: LaterSite = None,
    time_zone: TimeZone = None,
    dates: Dates = None,
    decimal: Decimal = None,
) -> None:
    """Find which attacks would be missed. INPUT is normal data that the model has not seen."""
    from loopwarden.assess.coverage.results import CAVEAT
    from loopwarden.monitor.overview import show_coverage
    from loopwarden.monitor.store.database import Store

    check_report(report, model, inputs)
    store = Store(state) if state else None
    with progress.shown() as shown:
        result = loopwarden.coverage(
            model, inputs, duration=duration, trials=trials, seed=seed, tags=tags or (), site=site,
            progress=shown, time_zone=time_zone, dates=dates, decimal=decimal,
        )  # fmt: skip
    if report:
        loopwarden.write_coverage_report(result, report)
    if store:
        show_coverage(store, result.reading.source, list(result.records()))
        store.close()
    if as_json:
        for record in result.records():
            say_json(record)
    else:
        say_blind_spots(result)
        _say_shares(result)
    for loop, misfits in result.misfits.items():
        note(f"The model of the {loop} loop fits badly: {'; '.join(misfits)}.")
    note(f"{result.basis} {CAVEAT}")
    if report:
        note(f"Wrote {report}")
    conclude(result.reading)


def say_blind_spots(result: "Coverage") -> None:
    say(result.summary)
    by_cause = defaultdict(list)
    for pair in result.blind_spots:
        by_cause[pair.verdict, pair.reason, pair.remedy].append(pair)
    for (verdict, reason, remedy), pairs in by_cause.items():
        say()
        say(f"{str(verdict).upper()}  {_named(pairs)}")
        say(f"  {reason}")
        say(f"  {remedy}")
    for reason, pairs in result.unmeasured.items():
        say()
        say(f"NOT MEASURED  {_named(pairs)}")
        say(f"  {reason[0].upper()}{reason[1:]}.")


def _named(pairs: list["Pair"]) -> str:
    by_tag = groupby(pairs, lambda pair: pair.tag)
    names = [f"{tag} ({', '.join(pair.attack for pair in own)})" for tag, own in by_tag]
    return listed(names, _MOST_NAMED)


def _say_shares(result: "Coverage") -> None:
    """The worst first, as the table may be cut short."""
    from loopwarden.assess.coverage.attacks import Attack

    by_tag = [list(own) for _, own in groupby(result.pairs, lambda pair: pair.tag)]
    by_tag.sort(key=lambda own: min(_share(pair) for pair in own))
    say_table(
        ("Caught", *Attack, "Smallest offset"),
        ((own[0].tag, *map(_cell, own), "".join(map(_offset, own))) for own in by_tag),
    )


def _share(pair: "Pair") -> float:
    return pair.measured if isinstance(pair.measured, float) else 1.0


def _cell(pair: "Pair") -> str:
    if isinstance(pair.measured, float):
        return f"{int(round(100 * pair.measured, 6)):3}%"
    return "   ?" if pair.applies else "   -"


def _offset(pair: "Pair") -> str:
    size = pair.smallest_offset
    if not isinstance(size, float):
        return "none" if size else ""
    return f"{number(float(f'{size:.2g}'))} {pair.units}" if size else "any"
