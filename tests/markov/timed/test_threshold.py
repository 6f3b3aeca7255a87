import math

import numpy as np
import pytest

from loopwarden.base.errors import InputError
from loopwarden.markov import Estimator, Events, Rule, simulate, verify
from tests.markov.checks import assert_nulls_have_reasons
from tests.markov.models import heartbeat, model_of, paper


def rule_result(model, attack, threshold, **settings):
    return verify(model, rule=Rule(threshold, **settings)).attacks[attack].rule


def assert_near(interval, truth, slack=0.0):
    """Within twice the 95% interval, which fails once in 10,000 seeds."""
    assert abs(interval.estimate - truth) <= interval.high - interval.low + slack * truth


def test_a_rare_permanent_jam_against_the_formulas():
    # The rule comes to a time-out: alarm once `timeout` has passed since the last beat.
    beat, start, threshold = 2.0, 1e-7, 1e-6
    timeout = math.log(1 + threshold / (1 - threshold) * (beat + start) / start) / (beat + start)
    overdue = math.exp(-beat * timeout)
    result = rule_result(heartbeat(beat, start, end=0), "jam", threshold, trials=4000)
    assert result.detection_probability.estimate == 1
    assert_near(result.delay_if_detected, timeout - (1 - overdue) / beat)
    assert_near(result.false_alarm_rate, beat * overdue)
    assert_near(result.false_alarm_share, overdue)
    assert result.false_alarm_rate.high < 1.05 * result.false_alarm_rate.low


def test_against_one_long_run_polled_on_a_fine_grid():
    model, threshold = paper(), 0.7
    run = simulate(model, 150_000, seed=5)
    grid = np.arange(0, run.times[-1], 0.05)
    times = np.concatenate([run.times, grid])
    order = np.argsort(times, kind="stable")
    times, labels = times[order], np.append(run.labels, np.full(len(grid), -1))[order]
    estimates = Estimator(model, with_states=False).update(Events(times, labels))
    alarm = estimates.any_attack >= threshold
    inside = model.under_attack[run.states[np.searchsorted(run.times, times, "right") - 1]]
    episode = np.cumsum(np.diff(inside, prepend=False) & inside)
    caught, first_alarm = np.unique(episode[inside & alarm], return_index=True)
    began = times[np.searchsorted(episode, caught)]
    free_time = np.diff(times) * ~inside[:-1]
    raised = (alarm[1:] & ~alarm[:-1] & ~inside[1:]).sum()

    result = verify(model, rule=Rule(threshold, trials=8000)).any_attack.rule
    assert_near(result.detection_probability, len(caught) / episode[-1], slack=0.01)
    assert_near(
        result.delay_if_detected, (times[inside & alarm][first_alarm] - began).mean(), slack=0.1
    )
    assert_near(result.false_alarm_rate, raised / free_time.sum(), slack=0.1)
    assert_near(result.false_alarm_share, free_time @ alarm[:-1] / free_time.sum(), slack=0.1)


def test_a_threshold_of_one_is_the_logical_decision():
    model = model_of("ok a 1e-6, a b 3 x, a ok 1, b ok 1 y, ok ok 1 y", "ok", A="a b")
    result = rule_result(model, "A", 1)
    assert_near(result.detection_probability, 3 / 4)
    assert_near(result.delay_if_detected, 1 / 4)
    assert result.false_alarm_rate.estimate == 0 < result.false_alarm_rate.high


def biased_coin(bias, switching):
    """Long attacks that only bias a coin. A monitor that has just been switched on suspects one."""
    coin = f"ok ok 1 x, ok ok 1 y, a a {1 + bias} x, a a {1 - bias} y"
    return model_of(f"{coin}, ok a {switching}, a ok {switching}", "ok", A="a")


def test_a_monitor_that_forgets_slowly_gets_a_longer_history():
    model = biased_coin(0.2, 1e-4)
    run = simulate(model, 3_000_000, seed=1)
    estimates = Estimator(model, with_states=False).update(Events(run.times, run.labels))
    free_time = np.diff(run.times) * ~model.under_attack[run.states[:-1]]
    share = free_time @ (estimates.any_attack[:-1] >= 0.5) / free_time.sum()

    settled, hasty = (
        rule_result(model, "A", 0.5, trials=400, **limit) for limit in ({}, {"max_history": 20})
    )
    assert (settled.history_suffices, hasty.history_suffices) == (True, False)
    assert settled.trials == 400
    assert settled.false_alarm_share.low < share < settled.false_alarm_share.high
    assert share < hasty.false_alarm_share.low


def test_faint_evidence_is_not_taken_for_a_short_memory():
    result = rule_result(biased_coin(1e-3, 1e-9), "A", 0.9, trials=2, max_history=800)
    assert not result.history_suffices


def test_no_silence_is_long_enough_for_certainty():
    assert rule_result(heartbeat(end=0), "jam", 1, trials=50).detection_probability.estimate == 0


def test_trials_that_are_cut_short_widen_the_interval():
    model = model_of("ok ok 1 x, ok a 1e-9, a a 1 x, a ok 1e-9", "ok", A="a")
    result = rule_result(model, "A", 0.9, trials=10)
    assert result.undecided_trials == 10
    assert (result.detection_probability.low, result.detection_probability.high) == (0, 1)


@pytest.mark.parametrize(
    ("jumps", "initial"),
    [("ok a 1, a rest 1 x", "ok"), ("a a 1 x, ok a 1", "a"), ("ok ok 1 x, a ok 1", "ok")],
    ids=["comes to rest", "always attacked", "never attacked"],
)
def test_missing_figures_have_reasons(jumps, initial):
    result = verify(model_of(jumps, initial, A="a"), rule=Rule(0.5, trials=20)).to_json()
    assert None in result["attacks"]["A"]["rule"].values()
    assert_nulls_have_reasons(result)


@pytest.mark.parametrize("threshold", [0, 1.5, math.nan])
def test_a_threshold_is_a_probability(threshold):
    with pytest.raises(InputError, match="above 0 and at most 1"):
        Rule(threshold)
