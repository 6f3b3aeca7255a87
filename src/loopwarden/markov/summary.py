"""A verification in words, for the terminal and the report alike."""

from collections.abc import Iterator
from dataclasses import dataclass

from loopwarden.base.text import counted, listed
from loopwarden.markov.advice import Advice
from loopwarden.markov.figures import Undefined
from loopwarden.markov.timed.threshold import Interval, RuleResult
from loopwarden.markov.verification import Exposure, Result, Verification
from loopwarden.markov.witnesses import Lookalike, Run

Row = tuple[str, str]

_CERTAINTY = {
    "always": "always detected",
    "sometimes": "sometimes detected",
    "never": "never detected with certainty",
    "unreachable": "cannot occur",
}


@dataclass(frozen=True)
class Section:
    """One part of a verification in words."""

    title: str
    headline: str
    concern: str
    """none, some or high: how likely it is to pass with no sign at all."""
    rows: list[Row]


def overview(verification: Verification) -> list[str]:
    model = verification.verifier.model
    lines = [
        f"The model has {counted(verification.model_states, 'state')}, its observer "
        f"{verification.observer_states:,} and its verifier {verification.verifier_states:,}."
    ]
    if not model.has_rates:
        lines.append("The model has no rates, so only logical verdicts are given.")
    elif model.dead_ends:
        lines.append(f"No jump leads out of {listed([repr(state) for state in model.dead_ends])}.")
    if not model.attacks and not model.sets:
        lines.append("It names no attacks. Name one with --attack NAME=STATE,... or --fault EVENT.")
    return lines


def sections(verification: Verification) -> list[Section]:
    titled = [(f"Attack {name}", result) for name, result in verification.attacks.items()]
    if len(titled) > 1 and isinstance(verification.any_attack, Result):
        titled.append(("Any attack", verification.any_attack))
    titled += [(f"Set {name}", result) for name, result in verification.sets.items()]
    has_rates = verification.verifier.model.has_rates
    return [_section(title, result, has_rates) for title, result in titled]


def likeliest(probabilities: dict[str, float], most: int = 12) -> str:
    """
    >>> likeliest({"low": 0.25, "high": 0.75, "burst": 0.0})
    'high (0.75) and low (0.25)'
    """
    ranked = sorted(probabilities.items(), key=lambda item: item[1], reverse=True)
    return listed([f"{state} ({shown(share)})" for state, share in ranked if share > 0], most)


def shown(figure: float | Interval | Undefined) -> str:
    """
    >>> shown(1 / 3), shown(0.99999), shown(Interval(0.5, 0.48, 0.52))
    ('0.3333', '0.99999', '0.5 (0.48 to 0.52)')
    """
    if isinstance(figure, Undefined):
        return f"{'infinite' if figure.infinite else 'none'}: {figure.reason}"
    if isinstance(figure, Interval):
        return f"{shown(figure.estimate)} ({shown(figure.low)} to {shown(figure.high)})"
    # "Almost always" must not be rounded to "always".
    texts = (f"{figure:.{digits}g}" for digits in range(4, 13))
    return next((text for text in texts if text != "1" or figure >= 1), "1")


def _section(title: str, result: Result, has_rates: bool) -> Section:
    headline, verdicts = _CERTAINTY[result.verdict], {result.verdict}
    if isinstance(result.exposure, Exposure):
        headline += f"; {result.exposure.verdict} exposed"
        verdicts.add(result.exposure.verdict)
    concern = (
        "none"
        if verdicts & {"always", "unreachable"}
        else "some"
        if "sometimes" in verdicts
        else "high"
    )
    if result.verdict == "unreachable":
        return Section(title, headline, concern, [])
    rows = [*(_figures(result) if has_rates else []), *_evidence(result)]
    if result.rule:
        rows += _rule(result.rule)
    if result.advice:
        rows += _advice(result.advice, has_rates)
    return Section(title, headline, concern, rows)


def _figures(result: Result) -> Iterator[Row]:
    yield "Share of time", shown(result.time_share)
    yield "Detectability (eq. 7)", shown(result.detectability)
    yield "Mean detection delay (eq. 8)", shown(result.mean_detection_delay)
    first = " (of its first occurrence)" if result.weighting == "first entry" else ""
    yield "Detection probability", shown(result.detection_probability) + first
    yield "Goes undetected", shown(result.undetected_probability)
    if not isinstance(result.delay_if_detected, Undefined):
        yield "Delay if detected", shown(result.delay_if_detected)
    for within in result.detection_within or []:
        yield f"Detected within {within.deadline:g}", shown(within.probability)
    for moment in result.at_times or []:
        both = f"{shown(moment.probability)}; and detected: {shown(moment.detected)}"
        yield f"Holds at time {moment.time:g}", both
    if isinstance(exposure := result.exposure, Exposure):
        yield "Exposure probability", shown(exposure.probability)
        if not isinstance(exposure.delay_if_exposed, Undefined):
            yield "Delay if exposed", shown(exposure.delay_if_exposed)
        for within in exposure.within or []:
            yield f"Exposed within {within.deadline:g}", shown(within.probability)


def _evidence(result: Result) -> Iterator[Row]:
    if not isinstance(result.shortest_proof, Undefined):
        yield "Shortest proof", _observation(result.shortest_proof)
    if isinstance(result.exposure, Undefined):
        yield "Exposure", shown(result.exposure)
    elif result.exposure and isinstance(result.exposure.run, Run):
        yield "Exposed by", _observation(result.exposure.run.observation)
    if result.alibi:
        yield "  which also fits", _run(result.alibi.other_run)
    if isinstance(lookalike := result.attack_free_lookalike, Lookalike):
        yield "The attack's run", _run(lookalike.attack_run)
        yield "  looks like the attack-free", _run(lookalike.other_run)


def _rule(rule: RuleResult) -> Iterator[Row]:
    undecided = f", {rule.undecided_trials:,} cut short" if rule.undecided_trials else ""
    yield (
        f"Alarm at probability {rule.threshold}",
        f"{counted(rule.trials, 'trial')}{undecided}; 95% intervals",
    )
    if not rule.history_suffices:
        yield "  caution", "a monitor that had watched for longer would differ; raise --max-history"
    yield "  detection probability", shown(rule.detection_probability)
    yield "  delay if detected", shown(rule.delay_if_detected)
    yield "  false alarms per unit time", shown(rule.false_alarm_rate)
    yield "  attack-free time in alarm", shown(rule.false_alarm_share)


def _advice(advice: Advice, has_rates: bool) -> Iterator[Row]:
    if isinstance(advice.best, Undefined):
        yield "Best event to observe", shown(advice.best)
    else:
        caveat = " (the attacker's own move)" if advice.best.attackers_move else ""
        yield "Best event to observe", advice.best.event + caveat
        then = advice.best.result
        for name, verdict, probability, delay in (
            ("detected", then.verdict, then.detection_probability, then.delay_if_detected),
            ("exposed", then.exposure_verdict, then.exposure_probability, then.delay_if_exposed),
        ):
            if not isinstance(verdict, Undefined):
                figures = f"with probability {shown(probability)}, after {shown(delay)}"
                yield f"  then {name}", figures if has_rates and verdict != "never" else verdict
    if advice.too_large:
        yield "  too large to try", listed(advice.too_large)


def _observation(labels: list[str]) -> str:
    return ", ".join(labels) or "no label is needed"


def _run(run: Run) -> str:
    """
    >>> _run(Run(["1", "4", "5"], ["", "b"]))
    '1 --> 4 -b-> 5'
    """
    steps = (
        f" -{label}-> {state}" for label, state in zip(run.labels, run.states[1:], strict=True)
    )
    return run.states[0] + "".join(steps)
