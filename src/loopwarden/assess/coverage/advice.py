"""Why an attack goes unseen, and what would close the gap.

The sentences do not name the tag, so that tags with one cause can be listed together.
"""

from enum import StrEnum
from typing import NamedTuple

from loopwarden.assess.coverage.attacks import range_of
from loopwarden.base.text import counted, duration, listed
from loopwarden.core.plant import Kind, Plant

BLIND_BELOW, COVERED_FROM = 0.5, 0.9
_ACCURACY, _NOISE = 0.005, 0.02  # Of a reading's size, and of its range.
_SLOW_INTERVAL = 1.5  # Windows. `physics` leaves out a tag that is read less often.
_FEW_READINGS = 20  # In the mean duration of an attack.


class Verdict(StrEnum):
    """How well the detectors cover one attack on one tag."""

    BLIND = "blind"
    DOUBTFUL = "doubtful"  # Caught by injection, but not by the loop's model in closed loop.
    PARTIAL = "partial"
    COVERED = "covered"


class Advice(NamedTuple):
    """Why an attack is missed, and what would catch it."""

    reason: str
    remedy: str


def verdict_on(measured: float | None, closed_loop: float | None) -> Verdict | None:
    if measured is not None and measured < BLIND_BELOW:
        return Verdict.BLIND
    if closed_loop is not None and closed_loop < BLIND_BELOW:
        return Verdict.DOUBTFUL
    if measured is None:
        return None
    return Verdict.PARTIAL if measured < COVERED_FROM else Verdict.COVERED


def in_closed_loop(plant: Plant, tag: int) -> Advice:
    if plant.profiles["kind"][tag] == Kind.STATE:
        return Advice(
            "If it is held in fact, the process follows and the loop still looks normal. Injection "
            "cannot show whether another detector would notice.",
            "Record the controller's command to it beside its reported position.",
        )
    return Advice(
        "If the controller acts on the false reading too, the loop still looks normal. Injection "
        "cannot show whether another detector would notice.",
        "Record a second sensor beside it that the controller does not use. This figure, which "
        "is the observer's alone, will not show the gain.",
    )


def advise(
    plant: Plant, tag: int, witnesses: list[int], windows: float, falsehood: float
) -> Advice:
    """`witnesses` share a relation or a loop with the tag.

    Attacks last `windows` on average, and a missed one is typically off by `falsehood`.
    """
    profile, seconds = plant.profiles[tag], plant.description.window_seconds
    kind, interval = Kind(profile["kind"]), float(profile["interval"])
    if kind == Kind.COUNTER:
        return Advice(
            "A counter is checked only for standing still longer than it ever did.",
            "If it totals a flow, record that flow. A heartbeat needs no more.",
        )
    if kind == Kind.SETTING:
        return Advice(
            "A setting may rest at any value in its usual range, and nothing else shows which.",
            "Writes to it are judged in captures. Watch the traffic of all that can write it.",
        )
    if kind == Kind.CONSTANT:
        return Advice(
            "It lies next to a counter, so a rise is taken for that counter's carry.",
            "In the site file, join the two as one uint32, or else ignore the counter.",
        )
    if falsehood < max(_ACCURACY * abs(profile["high"]), _NOISE * range_of(plant, tag)):
        return Advice(
            "The attacks that were missed typically stayed within a sensor's error of the truth.",
            "Nothing, unless so small an error could do harm.",
        )
    if interval > _SLOW_INTERVAL:
        return Advice(
            f"It is read only every {duration(interval * seconds)}, too seldom to be compared with "
            "other tags.",
            f"Poll it every {duration(seconds)}, as the others are.",
        )
    if windows < _FEW_READINGS:
        return Advice(
            f"An attack is over after about {counted(round(windows), 'reading')}, before enough "
            "evidence gathers.",
            f"Poll faster than every {duration(seconds)}.",
        )
    if not witnesses and not plant.has_rhythm[tag]:
        return Advice(
            "It changed too seldom in training to show what depends on it.",
            "Use learn --update on a period in which it changes more often, and on its own.",
        )
    record = (
        "Record the flow, pressure or motor current that it drives."
        if kind == Kind.STATE
        else "Record a second sensor beside it, or a tag that it drives."
    )
    if not witnesses:
        return Advice(
            "No tag was found to depend on it, so any course that it took before looks normal.",
            record,
        )
    names = listed([plant.tags[each].name for each in witnesses])
    return Advice(f"It is checked against {names}, but too loosely for this to show.", record)
