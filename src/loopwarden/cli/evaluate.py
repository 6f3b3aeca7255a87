from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import loopwarden
from loopwarden.base.text import counted, duration, listed
from loopwarden.cli import progress
from loopwarden.cli.options import Dates, Decimal, LaterSite, TimeZone
from loopwarden.cli.output import note, say, say_json
from loopwarden.cli.summaries import InputsArgument, ModelArgument, conclude, say_table

if TYPE_CHECKING:
    from loopwarden.assess.scores import AttackOutcome, Scores

_TITLES = (
    "Detector", "Precision", "Recall", "Specificity", "Accuracy", "F1", "S", "Found",
    "False incidents", "Normal in alarm",
)  # fmt: skip


def evaluate(
    model: ModelArgument,
    inputs: InputsArgument,
    attacks: Annotated[
        Path, typer.Option(metavar="FILE", help="A timetable with start, end and name.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    site: LaterSite = None,
    time_zone: TimeZone = None,
    dates: Dates = None,
    decimal: Decimal = None,
) -> None:
    """Score the detectors against a timetable of attacks."""
    with progress.shown() as shown:
        result = loopwarden.evaluate(
            model, inputs, attacks, site=site, progress=shown,
            time_zone=time_zone, dates=dates, decimal=decimal,
        )  # fmt: skip
    if as_json:
        say_json(result.record())
    else:
        whole = result.whole
        attacked = whole.true_positives + whole.false_negatives
        say(f"{counted(result.rows, 'row')}, {attacked:,} of them under attack.")
        say_table(_TITLES, (_row(*each) for each in {**result.detectors, "all": whole}.items()))
        if whole.attacks:
            say_table(("Attack", "Found"), ((each.name, _when(each)) for each in whole.attacks))
    note(result.detection.coverage)
    if result.outside:
        note(f"Note: not scored, because the input has no row in them: {listed(result.outside)}")
    conclude(result.detection.reading)


def _row(name: str, scores: "Scores") -> tuple[str | int, ...]:
    shares = (
        scores.precision,
        scores.recall,
        scores.specificity,
        scores.accuracy,
        scores.f1,
        scores.s,
    )
    return (
        name,
        *("-" if share is None else f"{share:.3f}" for share in shares),
        f"{scores.attacks_found} of {scores.attacks_total}",
        scores.false_incidents,
        "-" if scores.normal_in_alarm is None else f"{scores.normal_in_alarm:.2%}",
    )


def _when(outcome: "AttackOutcome") -> str:
    if outcome.time_to_detect is None:
        return "no"
    if outcome.already_in_alarm:
        return "the alarm was already on"
    return f"after {duration(outcome.time_to_detect)}" if outcome.time_to_detect else "at once"
