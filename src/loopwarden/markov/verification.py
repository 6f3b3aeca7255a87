"""Everything that can be said of a model, gathered into one result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from loopwarden.base.errors import InputError
from loopwarden.markov import witnesses
from loopwarden.markov.advice import Advice, advise
from loopwarden.markov.arrays import Floats, Mask
from loopwarden.markov.chains import probabilities_at
from loopwarden.markov.detection import Detection, Verdict, Weighting
from loopwarden.markov.exposure import AttackFreeWatch, FirstAttack
from loopwarden.markov.figures import NO_RATES, Figure, Undefined, as_json
from loopwarden.markov.model import Model
from loopwarden.markov.observer import MAX_STATES
from loopwarden.markov.timed.threshold import Rule, RuleResult, RuleSimulation
from loopwarden.markov.verifier import Verifier, build_verifier
from loopwarden.markov.witnesses import Lookalike, Run


@dataclass(frozen=True)
class Deadline:
    """The probability that an attack is detected within some time."""

    deadline: float
    probability: Figure


@dataclass(frozen=True)
class Moment:
    """The probabilities, at one time, that a set of states holds and that this is detected."""

    time: float
    probability: float
    """Of E: the plant is in the set."""
    detected: float
    """Of F: the observer is certain of it."""


@dataclass(frozen=True)
class Exposure:
    """Whether the labels come to fit no attack-free run before the first such attack ends."""

    verdict: Verdict
    probability: Figure
    delay_if_exposed: Figure
    run: Run | Undefined
    within: list[Deadline] | None


@dataclass(frozen=True)
class Result:
    """For one attack or set of states. `Detection` defines the figures."""

    verdict: Verdict
    verifier_states: dict[str, int]
    """The sizes of E, F and H."""
    time_share: Figure
    undetected_time_share: Figure
    detectability: Figure
    mean_detection_delay: Figure
    weighting: Weighting | Undefined
    detection_probability: Figure
    undetected_probability: Figure
    delay_if_detected: Figure
    shortest_proof: list[str] | Undefined
    detection_within: list[Deadline] | None
    at_times: list[Moment] | None
    # Only attacks have the rest, and only undetectable ones have lookalikes.
    exposure: Exposure | Undefined | None = None
    attack_free_lookalike: Lookalike | Undefined | None = None
    alibi: Lookalike | None = None
    rule: RuleResult | None = None
    advice: Advice | None = None


@dataclass(frozen=True)
class Snapshot:
    """The probability of each state at one time."""

    time: float
    states: dict[str, float]


@dataclass(frozen=True)
class Verification:
    """The result of `verify`."""

    verifier: Verifier = field(repr=False)
    model_states: int
    observer_states: int
    verifier_states: int
    attacks: dict[str, Result]
    any_attack: Result | Undefined
    sets: dict[str, Result]
    long_run: dict[str, float] | Undefined
    at_times: list[Snapshot] | None

    def to_json(self) -> dict[str, Any]:
        return dict(as_json(self))


def verify(
    model: Model,
    *,
    deadlines: Sequence[float] = (),
    times: Sequence[float] = (),
    rule: Rule | None = None,
    advice: bool = False,
    max_states: int = MAX_STATES,
    progress: Callable[[str], None] = lambda step: None,
) -> Verification:
    """Which of the model's attacks can be detected, and how soon.

    >>> from loopwarden.markov import Jump
    >>> jumps = [
    ...     Jump("ok", "forged", 0.1),
    ...     Jump("forged", "caught", 3.0, "glitch"),
    ...     Jump("forged", "ok", 1.0),
    ...     Jump("caught", "ok", 1.0, "reset"),
    ... ]
    >>> model = Model(jumps, "ok", attacks={"forgery": ["forged", "caught"]})
    >>> forgery = verify(model).attacks["forgery"]
    >>> forgery.detection_probability, forgery.delay_if_detected, forgery.shortest_proof
    (0.75, 0.25, ['glitch'])
    """
    for kind, values in (("deadline", deadlines), ("time", times)):
        for value in values:
            model.require_rates(f"a {kind}")
            if not 0 <= value < math.inf:
                raise InputError(f"a {kind} must be a finite number from 0 up, not {value}")
    simulation = RuleSimulation(model, rule) if rule else None
    progress("building the verifier")
    verifier = build_verifier(model, max_states)
    moments = {time: probabilities_at(verifier.chain, time) for time in times}
    watch = AttackFreeWatch(model, max_states)

    targets = {f"attack {name}": model.mask(states) for name, states in model.attacks.items()}
    if len(targets) > 1:
        targets["any attack"] = model.under_attack
    results = []
    for title, attacked in targets.items():
        progress(f"analysing {title}")
        result = _result(verifier, attacked, deadlines, moments)
        result = _with_exposure(result, watch.first_attack(attacked), attacked, deadlines)
        if simulation:
            progress(f"simulating the threshold for {title}")
            result = replace(result, rule=simulation.result(attacked))
        results.append(result)
    if advice and targets:
        advised = advise(model, list(targets.values()), max_states, progress)
        results = [
            replace(result, advice=each) for result, each in zip(results, advised, strict=True)
        ]

    return Verification(
        verifier,
        model_states=len(model.states),
        observer_states=len(verifier.observer),
        verifier_states=len(verifier),
        attacks=dict(zip(model.attacks, results, strict=False)),
        any_attack=results[-1] if results else Undefined("the model names no attacks"),
        sets={
            name: _result(verifier, model.mask(states), deadlines, moments)
            for name, states in model.sets.items()
        },
        long_run=verifier.by_plant_state(verifier.chain.long_run) if model.has_rates else NO_RATES,
        at_times=[Snapshot(time, verifier.by_plant_state(moments[time])) for time in moments]
        or None,
    )


def _result(
    verifier: Verifier, states: Mask, deadlines: Sequence[float], moments: dict[float, Floats]
) -> Result:
    regions = verifier.regions(states)
    detection, timed = Detection(verifier.chain, regions), verifier.model.has_rates
    sizes = {"E": regions.inside, "F": regions.detected, "H": regions.hidden}
    at_times = [
        Moment(time, *(min(float(probabilities[region].sum()), 1.0) for region in regions))
        for time, probabilities in moments.items()
    ]
    return Result(
        verdict=detection.verdict,
        verifier_states={name: int(region.sum()) for name, region in sizes.items()},
        time_share=detection.time_share if timed else NO_RATES,
        undetected_time_share=detection.undetected_time_share if timed else NO_RATES,
        detectability=detection.detectability if timed else NO_RATES,
        mean_detection_delay=detection.mean_detection_delay if timed else NO_RATES,
        weighting=detection.weighting if timed else NO_RATES,
        detection_probability=detection.detection_probability if timed else NO_RATES,
        undetected_probability=detection.undetected_probability if timed else NO_RATES,
        delay_if_detected=detection.delay_if_detected if timed else NO_RATES,
        shortest_proof=witnesses.shortest_proof(verifier.observer, states),
        detection_within=_within(detection, deadlines),
        at_times=at_times or None,
    )


def _with_exposure(
    result: Result, first: FirstAttack | Undefined, attacked: Mask, deadlines: Sequence[float]
) -> Result:
    undetectable = result.verdict == "never"
    if isinstance(first, Undefined):
        return replace(
            result, exposure=first, attack_free_lookalike=first if undetectable else None
        )
    model, detection, run = first.pairs.model, first.exposure(), witnesses.exposing_run(first)
    exposure = Exposure(
        verdict=detection.verdict,
        probability=detection.detection_probability if model.has_rates else NO_RATES,
        delay_if_exposed=detection.delay_if_detected if model.has_rates else NO_RATES,
        run=run,
        within=_within(detection, deadlines),
    )
    if not undetectable:
        return replace(result, exposure=exposure)
    return replace(
        result,
        exposure=exposure,
        attack_free_lookalike=witnesses.attack_free_lookalike(first),
        alibi=witnesses.alibi(model, run, attacked) if isinstance(run, Run) else None,
    )


def _within(detection: Detection, deadlines: Sequence[float]) -> list[Deadline] | None:
    return [Deadline(limit, detection.probability_within(limit)) for limit in deadlines] or None
