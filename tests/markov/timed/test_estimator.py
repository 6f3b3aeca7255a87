import math
from decimal import Decimal

import numpy as np
import pytest

from loopwarden.base.errors import InputError
from loopwarden.markov import Estimator, Events, ImpossibleEventError, Jump, Model, simulate
from tests.markov.models import heartbeat, model_of, paper, random_model


def follow(model, *timed_labels):
    return Estimator(model).update(Events.of(model, timed_labels))


def table(estimates):
    return np.column_stack(list(estimates.states.values()))


def reference(model, events):
    """The filter in dense matrices of 28-digit decimals, which do not underflow."""
    size = len(model.states)
    matrices = np.full((len(model.labels) + 1, size, size), Decimal(0))
    for source, target, label, rate in zip(*model.table[1:], strict=True):
        matrices[label, source, target] += Decimal(rate)
        matrices[-1, source, source] -= Decimal(rate)
    belief, rows = np.array([Decimal(share) for share in model.start]), []
    for silence, label in zip(np.diff(events.times, prepend=0), events.labels, strict=True):
        halvings = 12 + max(math.frexp(silence * 300)[1], 0)
        small = matrices[-1] * Decimal(silence) / 2**halvings
        step = term = np.eye(size, dtype=int).astype(object)
        for order in range(1, 9):
            term = term @ small / order
            step = step + term
        for _ in range(halvings):
            step = step @ step
            step /= step.max()
        belief = belief @ step @ matrices[label]
        belief /= belief.sum()
        rows.append(belief.astype(float))
    return np.array(rows)


@pytest.mark.parametrize("seed", range(12))
def test_random_runs_against_decimal_arithmetic(seed):
    model = random_model(seed, exponents=(-4, 2), plant_states=(2, 4))
    events = simulate(model, 14, seed).events
    estimated = table(Estimator(model).update(events))
    assert estimated == pytest.approx(reference(model, events), rel=1e-9, abs=1e-250)


def test_silence_raises_the_probability_of_jamming():
    beat, start, silence = 2.0, 0.01, 3.0
    ok = math.exp(-(beat + start) * silence)
    jammed = start / (beat + start) * (1 - ok)
    estimates = follow(heartbeat(beat, start, end=0), (silence, None), (silence, "beat"))
    assert estimates.attacks["jam"] == pytest.approx([jammed / (jammed + ok), 0], rel=1e-12)


def test_a_label_brings_back_states_that_a_long_silence_made_unthinkable():
    jumps = "slow slow 1 x, p p 9 x, p p 1 y, q q 7 x, q q 3 y"
    model = model_of(jumps, {"slow": 0.5, "p": 0.25, "q": 0.25}, Q="q")
    assert follow(model, (1e4, None), (1e4, "y")).attacks["Q"] == pytest.approx([0, 0.75], rel=1e-9)


def test_evidence_can_swing_back_from_beyond_underflow():
    model = model_of("p p 9 x, p p 1 y, q q 1 x, q q 9 y", ["p", "q"], Q="q")
    timed_labels = enumerate(["x"] * 1000 + ["y"] * 1000)
    assert follow(model, *timed_labels).attacks["Q"][[999, -1]] == pytest.approx([0, 0.5], rel=1e-9)


def test_slow_rates_keep_their_digits_beside_fast_ones():
    model = model_of("p p 1e-6 x, q q 2e-6 x, fast fast 100 x", ["p", "q", "fast"], Q="q")
    assert follow(model, (3e6, None)).attacks["Q"] == pytest.approx(
        1 / (1 + math.exp(3)), rel=1e-12
    )


def test_results_do_not_depend_on_batches():
    model = paper()
    events, estimator = simulate(model, 300).events, Estimator(model)
    parts = [
        table(estimator.update(events[first:last]))
        for first, last in [(0, 1), (1, 1), (1, 90), (90, None)]
    ]
    assert np.array_equal(np.concatenate(parts), table(Estimator(model).update(events)))


def test_asking_changes_nothing():
    asked = follow(paper(), (0.2, None), (0.7, None), (1.0, "b"), (1.5, "c"))
    assert table(asked)[-1] == pytest.approx(table(follow(paper(), (1.0, "b"), (1.5, "c")))[-1])


def test_an_impossible_label_leaves_the_estimator_usable():
    model = paper()
    estimator = Estimator(model)
    with pytest.raises(ImpossibleEventError, match=r"event 2: 'c' at time 2\.0 .* '2'") as caught:
        estimator.update(Events.of(model, [(1, "a"), (2, "c")]))
    assert caught.value.before.states["2"].tolist() == [1]
    assert estimator.update(Events.of(model, [(3, "b")])).states["3"].tolist() == [1]


def test_restarting_from_given_probabilities():
    model = heartbeat(end=0)
    estimator = Estimator(model)
    estimator.restart(100, [0.25, 0.75])
    assert estimator.update(Events.of(model, [(100, None)])).attacks["jam"].tolist() == [0.75]


@pytest.mark.parametrize(
    ("timed_labels", "message"),
    [
        ([(2, "a"), (1, "b")], "event 2: time runs backwards, from 2.0 to 1.0"),
        ([(1, "z")], "event 1: unknown label 'z'"),
        ([(1e300, None)], "event 1: the silence .* limit"),
        ([(math.nan, None)], "event 1: the silence"),
        ([(0, "b")], "needs a silent jump first"),
    ],
)
def test_bad_events(timed_labels, message):
    with pytest.raises(InputError, match=message):
        follow(paper(), *timed_labels)


def test_too_many_silently_joined_states_are_refused():
    ring = [Jump(str(state), str((state + 1) % 2000), 1.0) for state in range(2000)]
    with pytest.raises(InputError, match="about 400"):
        Estimator(Model(ring, "0"))
