"""UMDES `.fsm` files: the number of states, then each state followed by its transitions."""

from collections.abc import Iterator

from loopwarden.base.errors import InputError
from loopwarden.markov.formats.source import Line, filled_lines, whole_number
from loopwarden.markov.model import Jump, Model

_STATE = "a state: NAME MARKED TRANSITIONS"
_TRANSITION = "a transition: EVENT TARGET c|uc o|uo"


def parse(text: str) -> Model:
    lines = iter(filled_lines(text))
    number, (count,) = _fields(lines, 1, "the number of states")
    states: dict[str, None] = {}
    jumps: list[tuple[int, Jump]] = []
    for _ in range(whole_number(count, "the number of states", number)):
        number, (state, _, transitions) = _fields(lines, 3, _STATE)
        if state in states:
            raise InputError(f"line {number}: the state {state!r} is listed twice")
        states[state] = None
        for _ in range(whole_number(transitions, "a number of transitions", number)):
            number, (event, target, _, seen) = _fields(lines, 4, _TRANSITION)
            if seen.lower() not in ("o", "uo"):
                raise InputError(f"line {number}: expected o or uo, found {seen!r}")
            label = event if seen.lower() == "o" else None
            jumps.append((number, Jump(state, target, None, label, event)))

    # UMDES may list events that no transition uses at the end. They change nothing here.
    number, rest = next(lines, (0, "EVENTS"))
    if rest.upper() != "EVENTS":
        raise InputError(f"line {number}: more follows the {count} states that the file declares")
    for number, jump in jumps:
        if jump.target not in states:
            raise InputError(f"line {number}: unknown state {jump.target!r}")
    return Model([jump for _, jump in jumps], initial=list(states)[:1], states=states)


def _fields(lines: Iterator[Line], count: int, what: str) -> tuple[int, list[str]]:
    number, line = next(lines, (0, ""))
    if not line:
        raise InputError(f"the file ends where {what} should follow")
    fields = line.split()
    if len(fields) != count:  # Names may hold spaces where tabs separate them.
        fields = [field.strip() for field in line.split("\t") if field.strip()]
    if len(fields) != count:
        raise InputError(f"line {number}: expected {what}, found {line[:60]!r}")
    return number, fields
