import numpy as np
import polars as pl
import pytest

import loopwarden
from loopwarden.assess.coverage.attacks import Attack
from loopwarden.assess.coverage.composition import Builder, switchings_of
from loopwarden.assess.coverage.setpoints import at_each_setpoint
from loopwarden.assess.coverage.verification import TagVerifier
from loopwarden.detectors.observer.dynamics import dynamics_of
from loopwarden.detectors.observer.loops import actuators
from loopwarden.model.file import load_model
from tests.tanks import export, tank

DURATION = 500


def loop_of(table, folder):
    loopwarden.learn(export(table, folder / "normal.csv"), folder / "model")
    (loop,) = dynamics_of(load_model(folder / "model").states["observer"])
    return loop


def verified(loop, place, attack, closed_loop):
    return TagVerifier([loop], loop.loop["tags"][place], DURATION).verify(attack, closed_loop)


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    return loop_of(tank(8000), tmp_path_factory.mktemp("tank"))


@pytest.mark.parametrize(("midway", "mean"), [(False, 100), (True, 62.5)])
def test_a_rest_keeps_its_mean_and_has_less_left_midway(loop, midway, mean):
    built = Builder(loop, loop.symbols[0, :2])
    built.begin(loop.symbols[0, 0], (0,), np.ones(1))
    built.jump((0,), (1,), np.array(0.01), ends_rest=1)
    chain = built.finish(midway).chain
    assert loop.phases == 4
    resting = chain.rates.sum(axis=1) > 0
    assert chain.stay_in(resting).occupation(chain.start).sum() == pytest.approx(mean)


def test_a_setpoint_that_was_moved_is_drawn_once(loop, tmp_path):
    assert at_each_setpoint(loop) == [(loop, 1)]
    moved = loop_of(pl.concat([tank(4000), tank(4000, 1, low=45, high=65)]), tmp_path)
    steady, shares = zip(*at_each_setpoint(moved), strict=True)
    assert sum(shares) == pytest.approx(1)
    levels = [each.shares.sum(axis=0) @ np.arange(each.size) for each in steady]
    phase = moved.loop["band_width"] / moved.phases
    assert np.ptp(levels) * phase == pytest.approx(5, abs=1)


def test_a_ramp_in_closed_loop_is_caught_when_the_tank_runs_dry(loop, tmp_path):
    assert verified(loop, 0, Attack.RAMP, True).probability < 0.02
    shallow = loop_of(tank(8000, low=5, high=25)[300:], tmp_path)
    ramp = verified(shallow, 0, Attack.RAMP, True)
    assert 0.15 < ramp.probability < 0.5  # Only those that go up.
    assert ramp.delay > 5 / (10 / DURATION)


def test_a_freeze_that_hides_a_stop_waits_for_its_end(loop, tmp_path):
    stopping = loop_of(tank(8000, stopped=range(4000, 4400)), tmp_path)
    without, with_stop = (verified(each, 1, Attack.FROZEN, False) for each in (loop, stopping))
    assert with_stop.probability < without.probability
    assert with_stop.delay > without.delay + 1


def test_every_switching_in_training_can_start_a_freeze(simulation):
    for loop in dynamics_of(load_model(simulation[1]).states["observer"]):
        for bit in range(len(actuators(loop.loop))):
            *_, flow = switchings_of(loop, bit)
            assert flow.sum() * loop.time.sum() == pytest.approx(loop.statistics["switchings"][bit])
