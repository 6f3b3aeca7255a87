from typing import TYPE_CHECKING, Annotated

import typer

import loopwarden
from loopwarden.base.text import counted
from loopwarden.base.times import iso_seconds
from loopwarden.cli import progress
from loopwarden.cli.output import say, say_json
from loopwarden.cli.summaries import InputsArgument, ModelArgument, conclude

if TYPE_CHECKING:
    from loopwarden.detectors.incremental.lessons import Lesson
    from loopwarden.teaching.teach import Taught

_MOST_REFUSALS = 10


def teach(
    model: ModelArgument,
    inputs: InputsArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print each lesson as JSON.")] = False,
) -> None:
    """Teach the model's incremental SVM from a decoy's spool, or from other hostile traffic."""
    with progress.shown() as shown:
        taught = loopwarden.teach(model, inputs, progress=shown)
    if as_json:
        say_json(taught.record())
    else:
        say_taught(taught)
    conclude(taught.reading)


def say_taught(taught: "Taught") -> None:
    if not taught.outcomes:
        say(
            f"Nothing in {counted(taught.windows, 'window')} stands out from normal operation, "
            "so the model is unchanged."
        )
        return
    new, known, refused = (
        [each for each in taught.outcomes if each.verdict == verdict]
        for verdict in ("taught", "known", "refused")
    )
    for each in new + refused[:_MOST_REFUSALS]:
        _say_lesson(each.verdict, each.lesson, each.reason)
    say(
        f"{counted(len(new), 'lesson')} taught from {counted(taught.windows, 'window')}; "
        f"{len(known):,} known already, {len(refused):,} refused."
    )


def _say_lesson(status: str, lesson: "Lesson", reason: str = "") -> None:
    say(f"{lesson.id}  {status}  {iso_seconds(lesson.start)}  {lesson.visitor}  {lesson.source}")
    upshot = f"Refused, as {reason}" if reason else lesson.effect
    say(f"  Seen in {counted(lesson.windows, 'window')}: {lesson.seen}. {upshot}.")


def lessons(
    model: ModelArgument,
    undo: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Take a lesson back. Can be repeated.")
    ] = None,
    approve: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Put a lesson in full force.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one lesson a line.")] = False,
) -> None:
    """List what the model was taught, or undo or approve a lesson."""
    found = loopwarden.lessons(model, undone=undo or (), approved=approve or ())
    for lesson in found:
        if as_json:
            say_json(lesson.record())
        else:
            _say_lesson(lesson.status, lesson)
    if not found and not as_json:
        say("No lessons.")
