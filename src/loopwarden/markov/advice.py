"""Which one silent event, if it were observed, would help most?

The new sensor is taken to be beyond the attacker's reach: every jump of the event shows it, beside
whatever label the jump showed before.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from loopwarden.markov.arrays import Mask
from loopwarden.markov.detection import Detection, Verdict
from loopwarden.markov.exposure import AttackFreeWatch
from loopwarden.markov.figures import NO_RATES, Figure, Undefined
from loopwarden.markov.model import Model
from loopwarden.markov.observer import TooLargeError
from loopwarden.markov.verifier import build_verifier

_VERDICT_RANK = {"unreachable": 0, "never": 0, "sometimes": 1, "always": 2}

# Figures that differ only beyond this many digits are a tie.
DIGITS = 8


@dataclass(frozen=True)
class Prospect:
    """How one attack would fare."""

    verdict: Verdict
    detection_probability: Figure
    delay_if_detected: Figure
    exposure_verdict: Verdict | Undefined
    exposure_probability: Figure
    delay_if_exposed: Figure

    def merit(self) -> tuple[float, ...]:
        """Higher is better: first certainty, then exposure, then the speed of each."""
        figures = (
            _number(self.detection_probability),
            _VERDICT_RANK[self.verdict],
            _number(self.exposure_probability),
            _VERDICT_RANK.get(str(self.exposure_verdict), 0),
            -_number(self.delay_if_detected),
            -_number(self.delay_if_exposed),
        )
        return tuple(float(f"{figure:.{DIGITS}g}") for figure in figures)


@dataclass(frozen=True)
class Sensor:
    """A silent event that could be observed, and what detection would then achieve."""

    event: str
    attackers_move: bool
    """The event starts, ends or switches an attack, which a sensor on the plant may never see."""
    result: Prospect


@dataclass(frozen=True)
class Advice:
    """The sensors that would help, and the best of them."""

    best: Sensor | Undefined
    helpful: list[Sensor]
    """The best first, and the plant's own events before the attacker's moves."""
    too_large: list[str]
    """Events that were not judged, as the verifier would pass its limit."""


def advise(
    model: Model, targets: Sequence[Mask], max_states: int, progress: Callable[[str], None]
) -> list[Advice]:
    """Advice for each of `targets`, which are attacks or unions of attacks."""
    events = list(dict.fromkeys(jump.event_name for jump in model.jumps if not jump.label))
    prospects: dict[str, list[Prospect]] = {}
    for position, event in enumerate(events, start=1):
        progress(f"trying a sensor on {event} ({position} of {len(events)})")
        try:
            prospects[event] = _prospects(observing(model, event), targets, max_states)
        except TooLargeError:
            continue
    moves = _attackers_moves(model)
    too_large = [event for event in events if event not in prospects]
    advice = []
    for target, present in enumerate(_prospects(model, targets, max_states)):
        sensors = (Sensor(event, event in moves, prospects[event][target]) for event in prospects)
        helpful = [sensor for sensor in sensors if sensor.result.merit() > present.merit()]
        helpful.sort(
            key=lambda sensor: (not sensor.attackers_move, sensor.result.merit()), reverse=True
        )
        best = helpful[0] if helpful else Undefined("no one silent event would help")
        advice.append(Advice(best, helpful, too_large))
    return advice


def observing(model: Model, event: str) -> Model:
    """The model with a sensor on `event`."""
    mark = f"+{event}"
    while any(label.endswith(mark) for label in model.labels):
        mark += "'"
    jumps = (
        replace(jump, label=(jump.label or "") + mark) if jump.event_name == event else jump
        for jump in model.jumps
    )
    return Model(jumps, model.initial, model.attacks, model.sets, model.states)


def _prospects(model: Model, targets: Sequence[Mask], max_states: int) -> list[Prospect]:
    verifier, watch = build_verifier(model, max_states), AttackFreeWatch(model, max_states)

    def outcome(detection: Detection) -> tuple[Verdict, Figure, Figure]:
        if not model.has_rates:
            return detection.verdict, NO_RATES, NO_RATES
        return detection.verdict, detection.detection_probability, detection.delay_if_detected

    prospects = []
    for target in targets:
        certainty = outcome(Detection(verifier.chain, verifier.regions(target)))
        first = watch.first_attack(target)
        if isinstance(first, Undefined):
            prospects.append(Prospect(*certainty, first, first, first))
        else:
            prospects.append(Prospect(*certainty, *outcome(first.exposure())))
    return prospects


def _attackers_moves(model: Model) -> set[str]:
    table, moves = model.table, set()
    for attacked in map(model.mask, model.attacks.values()):
        crossing = (attacked[table.source] != attacked[table.target]).nonzero()[0]
        moves |= {model.jumps[jump].event_name for jump in crossing}
    return moves


def _number(figure: Figure) -> float:
    return 0.0 if isinstance(figure, Undefined) else figure
