"""Trials falsify windows and run parts of detectors. `detect` must agree on a falsified file."""

import numpy as np
import pytest

import loopwarden
from loopwarden.assess.coverage.attacks import OFFSET_SHARE, RAMP_SHARE, Attack
from loopwarden.assess.coverage.injection import Forgery, Reel, forge
from loopwarden.assess.coverage.measurement import Bench
from loopwarden.assess.coverage.recording import record
from loopwarden.assess.coverage.trials import LEAD_IN, TRIAL, draw, room_in
from loopwarden.base.progress import unseen
from loopwarden.base.times import SECOND
from loopwarden.detectors import PROCESS_DETECTORS
from loopwarden.pipeline.detection import prepare
from loopwarden.windows.cells import CELL
from tests.tanks import export, falsified, tank

DURATION = 150
CASES = [
    *(("level", attack) for attack in Attack if attack != Attack.ACTUATOR),
    *(("pump", attack) for attack in (Attack.FROZEN, Attack.REPLAY, Attack.ACTUATOR)),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tank")
    loopwarden.learn(export(tank(8000), folder / "normal.csv"), folder / "model")
    return folder / "model"


def recorded(model, path):
    loaded, source = prepare(model, path, None, {}, unseen)
    return loaded, record(loaded.plant, source, np.arange(3), 10_000, unseen)


def attacked(table, column, attack, trial, span):
    (start, length, sign, source), true = trial.tolist(), table[column].to_numpy()
    rows = slice(start, start + length)
    values = {
        Attack.FROZEN: true[start - 1],
        Attack.OFFSET: true[rows] + sign * OFFSET_SHARE * span,
        Attack.RAMP: true[rows] + sign * RAMP_SHARE * span * np.arange(1, length + 1) / DURATION,
        Attack.REPLAY: true[source : source + length],
        Attack.ACTUATOR: 1 - true[start - 1],
    }
    return falsified(table, column, rows, values[attack])[: start + length]


@pytest.mark.parametrize(("column", "attack"), CASES)
def test_detect_raises_the_alarm_when_the_trial_does(model, tmp_path, column, attack):
    table = tank(2500, seed=1)
    loaded, recording = recorded(model, export(table, tmp_path / "held-out.csv"))
    tag = [each.name for each in loaded.plant.tags].index(column)
    focuses = {
        name: detector.focus(loaded.plant, loaded.states[name], tag)
        for name, detector in PROCESS_DETECTORS.items()
    }
    bench, profile = Bench(tag, focuses, recording, DURATION), loaded.plant.profiles[tag]
    trials = bench.draw(attack, 8, np.random.default_rng(0))
    delays = []
    for trial in trials:
        false = attacked(table, column, attack, trial, profile["high"] - profile["low"])
        incidents = loopwarden.detect(model, export(false, tmp_path / "false.csv")).incidents
        start = recording.windows["time"][trial["start"]]
        delays.append((incidents[0].start - start) / SECOND + 1 if incidents else np.inf)
    assert bench.measure(attack, trials).delays.tolist() == delays
    assert np.isfinite(delays).any()


@pytest.mark.parametrize("attack", [Attack.FROZEN, Attack.OFFSET])
def test_forged_windows_are_those_of_a_falsified_file_with_slow_polls(model, tmp_path, attack):
    def cells(table):
        sparse = falsified(table, "level", np.arange(len(table)) % 3 == 0, np.nan).fill_nan(None)
        loaded, recording = recorded(model, export(sparse, tmp_path / "day.csv"))
        return recording.cells[[each.name for each in loaded.plant.tags].index("level")]

    table, trials = tank(400, seed=1), np.array([(200, 100, -1, 0)], TRIAL)
    true, reel = cells(table), Reel.of(trials, 1000)
    shown, expected = true[reel.row], cells(attacked(table, "level", attack, trials[0], 20))
    forge(shown, true, trials, reel, Forgery(attack, 20 * OFFSET_SHARE))
    for name in ("value", "mean", "trend", "quiet", "changes"):
        assert shown[name] == pytest.approx(expected[name][reel.row], abs=1e-4), name


def test_trials_keep_clear_of_what_is_unusable():
    is_usable = np.arange(6000) % 1500 != 700
    cells = np.ones(len(is_usable), CELL)
    trials = draw(cells, room_in(is_usable), Attack.REPLAY, 400, 500, np.random.default_rng(0))
    for start, length, _, source in trials.tolist():
        assert start >= LEAD_IN and max(start, source) + length <= len(is_usable)
        assert is_usable[start - LEAD_IN : start + length].all()
        assert is_usable[source : source + length].all()
    assert trials["length"].mean() == pytest.approx(400, rel=0.15)
