"""`loopwarden verify`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopwarden.base.errors import InputError
from loopwarden.cli.markov_model import Attacks, Faults, ModelFile, Sets, load_model
from loopwarden.cli.output import note, say, say_json

if TYPE_CHECKING:
    from loopwarden.markov import Verification, Verifier


def _option(name: str, metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, **limits)


def verify(
    file: ModelFile,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON object.")] = False,
    attacks: Attacks = None,
    sets: Sets = None,
    faults: Faults = None,
    deadlines: Annotated[
        list[float] | None,
        _option("--deadline", "T", "The probability of detection within T. May be repeated."),
    ] = None,
    times: Annotated[
        list[float] | None,
        _option("--time", "T", "State probabilities at the time T. May be repeated."),
    ] = None,
    advise: Annotated[
        bool, typer.Option("--advise", help="Find the silent event that is best to observe.")
    ] = False,
    threshold: Annotated[
        float | None,
        _option(
            "--threshold", "P", "Simulate an alarm that is on from an attack probability of P."
        ),
    ] = None,
    trials: Annotated[int, _option("--trials", "N", "Trials for each simulated figure.")] = 2_000,
    max_history: Annotated[
        int, _option("--max-history", "N", "The most jumps to simulate before each trial.")
    ] = 12_800,
    seed: Annotated[int, _option("--seed", "N", "Seed of the simulations.", min=0)] = 0,
    report: Annotated[Path | None, _option("--report", "FILE.html", "Write a report.")] = None,
    graphs: Annotated[
        Path | None,
        _option("--graphs", "DIR", "Write model, observer and verifier as DOT and SVG."),
    ] = None,
    prism: Annotated[
        Path | None, _option("--prism", "STEM", "Write the verifier as STEM.tra, .lab and .sta.")
    ] = None,
    events: Annotated[
        Path | None, _option("--simulate", "FILE.csv", "Write the events of one random run.")
    ] = None,
    jumps: Annotated[int, _option("--jumps", "N", "The length of that run.")] = 1_000,
    max_states: Annotated[
        int, _option("--max-states", "N", "Refuse a larger verifier.")
    ] = 4_000_000,
) -> None:
    """Find which attacks in a Markov model can be detected, and how soon."""
    from loopwarden import markov
    from loopwarden.markov.formats.source import errors_in

    rule = None if threshold is None else markov.Rule(threshold, trials, max_history, seed)
    outputs = [report, events, prism and Path(f"{str(prism).removesuffix('.tra')}.tra")]
    inputs = {file.resolve(), file.with_suffix(".tra").resolve() if file.suffix == ".lab" else None}
    for output in filter(None, outputs):
        if output.resolve() in inputs:
            raise InputError(f"{output}: is the model itself; name another file to write")
    model = load_model(file, attacks, sets, faults)
    with errors_in(file):
        run = markov.simulate(model, jumps, seed) if events else None
        verification = markov.verify(
            model,
            deadlines=deadlines or (),
            times=times or (),
            rule=rule,
            advice=advise,
            max_states=max_states,
            progress=_progress,
        )
        _progress("")
        if prism:
            markov.write_prism(verification.verifier, prism)
    if run and events:
        markov.write_events(run.events, model, events)
    if graphs:
        _write_graphs(verification.verifier, graphs)
    if report:
        from loopwarden.report.verification import write_verification_report

        write_verification_report(verification, file.name, report)
    if as_json:
        say_json(verification.to_json())
    else:
        _print(verification)


def _progress(step: str) -> None:
    """One line that each step overwrites, on a terminal only."""
    from loopwarden.base.text import printable

    if sys.stderr.isatty():
        print(f"\x1b[K{printable(step)[:79]}", end="\r", file=sys.stderr, flush=True)


def _write_graphs(verifier: "Verifier", folder: Path) -> None:
    from loopwarden.base.files import replacing
    from loopwarden.markov import Undefined, pictures

    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in (
        ("model", pictures.model_picture(verifier.model)),
        ("observer", pictures.observer_picture(verifier.observer)),
        ("verifier", pictures.verifier_picture(verifier)),
    ):
        for path, content in (
            (folder / f"{name}.dot", picture.dot().encode()),
            (folder / f"{name}.svg", picture.svg()),
        ):
            if isinstance(content, Undefined):
                note(f"{path} was not written: {content.reason}")
            else:
                with replacing(path) as file:
                    file.write(content)


def _print(verification: "Verification") -> None:
    from loopwarden.markov import summary

    for line in summary.overview(verification):
        say(line)
    sections = summary.sections(verification)
    width = max((len(name) for section in sections for name, _ in section.rows), default=0)
    for section in sections:
        say()
        say(f"{section.title}: {section.headline}")
        for name, value in section.rows:
            say(f"  {name:{width}}  {value}")
    for moment in verification.at_times or []:
        say()
        say(f"States at time {moment.time:g}: {summary.likeliest(moment.states)}")
