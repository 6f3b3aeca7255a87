import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import loopwarden
from loopwarden.base.text import duration, listed
from loopwarden.base.times import iso_seconds
from loopwarden.cli import progress
from loopwarden.cli.coverage import say_blind_spots
from loopwarden.cli.incidents import say_incident
from loopwarden.cli.learn import say_learned
from loopwarden.cli.output import say
from loopwarden.cli.signals import stop_on_signals
from loopwarden.cli.summaries import say_table
from loopwarden.cli.teach import say_taught

if TYPE_CHECKING:
    from loopwarden.assess.coverage.results import Coverage
    from loopwarden.demo.scores import Score
    from loopwarden.demo.tour import Tour


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for its files.")
    ] = Path("demo-output"),
    seed: Annotated[int, typer.Option(help="Another seed gives other attacks.")] = 0,
) -> None:
    """Simulate a water treatment plant, learn it, attack it, teach it, and watch it live."""
    from loopwarden.demo.tour import Tour

    tour = Tour(output, seed)
    capture = _show_detection(tour)
    _show_decoy(tour)
    _show_console(tour, capture, _show_coverage(tour))


def _show_detection(tour: "Tour") -> Path:
    from loopwarden.base.times import SECOND

    say(f"$ loopwarden simulate -o {tour.folder} --seed {tour.seed}")
    with progress.shown() as shown:
        run = tour.simulate(shown)
    say_table(
        ("Attack", "Target", "Start", "Lasts"),
        (
            (
                each.name,
                each.target,
                iso_seconds(each.start * SECOND),
                duration(each.end - each.start),
            )
            for each in run.attacks
        ),
    )

    _prompt(f"learn {run.normal} --site {run.site} -o {tour.model}")
    with progress.shown() as shown:
        learned = tour.learn(run, shown)
    say_learned(learned)

    _prompt(f"detect {tour.model} {run.today} --report {tour.report}")
    with progress.shown() as shown:
        detection = tour.detect(run, shown)
    for incident in detection.incidents:
        say_incident(incident.record())
    say(f"{detection.verdict}. {detection.coverage}")
    return run.today


def _show_decoy(tour: "Tour") -> None:
    _prompt(f"disguise {tour.model} -o {tour.like}")
    names = [point.name for point in tour.disguise().points]
    say(f"The look-alike has the tags {listed(names)}.")

    _prompt(f"decoy --like {tour.like} --spool {tour.spool}")
    say("A Modbus client on this machine misuses the decoy in five ways.")
    for visit in tour.visit_decoy():
        say(f"{visit.visitor}: {visit.summary}")

    with progress.shown() as shown:
        run = tour.simulate_misuse(shown)
        before = tour.score(run, shown)
    _prompt(f"teach {tour.model} {tour.spool}")
    say_taught(loopwarden.teach(tour.model, tour.spool))

    _prompt(f"detect {tour.model} {run.today}")
    say("The five again, on the plant from the HMI's own address, with other timing and values.")
    say("Precision and recall are those of the incremental SVM alone, by window.")
    with progress.shown() as shown:
        after = tour.score(run, shown)
    say_table(
        ("Misuse", "Before teaching", "After teaching", "Also found by"),
        (
            (name, _worded(before[name]), _worded(score), listed(score.others) or "nothing else")
            for name, score in after.items()
        ),
    )


def _show_coverage(tour: "Tour") -> "Coverage":
    from loopwarden.demo.tour import TRIALS

    _prompt(f"coverage {tour.model} {tour.folder / 'clean/today.pcap'} --trials {TRIALS}")
    with progress.shown() as shown:
        coverage = tour.cover(shown)
    say_blind_spots(coverage)
    return coverage


def _show_console(tour: "Tour", capture: Path, coverage: "Coverage") -> None:
    from loopwarden.demo.live import SPEED, running

    live_folder = tour.folder / "live"
    state = f"--state {live_folder / 'state'}"
    _prompt(f"watch {tour.model} --follow {live_folder / 'captures'} --spool {tour.spool} {state}")
    say(f"$ loopwarden console {state}")
    with running(tour, capture, coverage) as live:
        say(f"Plant and attacks run at {SPEED} times real time for {duration(live.seconds)}.")
        say(f"The decoy speaks Modbus on port {live.decoy.modbus_port} of this machine.")
        say()
        say(f"Report:  {tour.report.resolve().as_uri()}")
        if sys.stdout.isatty():
            say(f"Token:   {live.token}")
            say(f"Console: {live.address}  (Ctrl-C ends the demo)")
            stop_on_signals().wait()
        else:
            say(f"Console: {live.address}  (ended now, since there is no terminal)")


def _prompt(command: str) -> None:
    say()
    say(f"$ loopwarden {command}")


def _worded(score: "Score") -> str:
    if score.precision is None:
        return "silent"
    return f"precision {score.precision:.2f}, recall {score.recall:.2f}"
