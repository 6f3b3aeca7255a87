"""One cause is one incident and few alerts, and two causes are two."""

import numpy as np
import pytest

import loopwarden
from loopwarden.base.times import SECOND
from loopwarden.simulator import simulation as simulator
from loopwarden.simulator.points import COLUMN, POINTS
from loopwarden.simulator.scenario import Attack
from tests.support import shared


def test_tennessee_eastman_faults(tmp_path):
    folder, model = shared("data/tep"), tmp_path / "model"
    loopwarden.learn(next(folder.glob("normal.*")), model)
    faults = [loopwarden.detect(model, path).incidents for path in folder.glob("fault*")]
    assert all(faults)
    assert np.mean([len(own) for own in faults]) <= 2
    assert np.mean([sum(len(each.news) for each in own) for own in faults]) <= 6


def test_a_takeover_hides_no_write_and_a_blackout_is_not_quiet(tmp_path):
    folder, model = shared("data/cases/captures"), tmp_path / "model"
    loopwarden.learn(folder / "hosts.train.pcap.gz", model)
    first, second = loopwarden.detect(model, folder / "hosts.failover-then-write.pcap.gz").incidents
    assert ".51" in first.summary
    assert ".66" in second.summary
    assert [own.news[0].change for own in (first, second)] == ["raised"] * 2
    assert (
        "could not be judged" in loopwarden.detect(model, folder / "hosts.blackout.pcap.gz").verdict
    )


def played(monkeypatch, folder, *attacks):
    """An hour of the built-in plant, with these (name, target, amount) from 900 s to 1500 s."""
    plan = simulator.plan

    def with_attacks(seconds, names, random):
        scenario = plan(seconds, (), random)
        scenario.writes.clear()
        scenario.attacks += [
            Attack(name, 900, 1500, target, POINTS[COLUMN[target]].stage, amount=amount)
            for name, target, amount in attacks * (seconds == 3600)
        ]
        return scenario

    monkeypatch.setattr(simulator, "plan", with_attacks)
    return loopwarden.simulate(folder, seed=5, normal_hours=0.1, hours=1, attacks=())


@pytest.mark.parametrize(
    "attacks",
    [
        (("frozen", "LIT101", 0), ("offset", "LIT401", 150)),
        (("offset", "LIT101", -200), ("offset", "AIT202", 0.8)),
        (("ramp", "AIT202", 0.01), ("frozen", "LIT401", 0)),
    ],
)
def test_two_attacks_at_once_on_unrelated_stages(simulation, monkeypatch, tmp_path, attacks):
    incidents = loopwarden.detect(
        simulation[1], played(monkeypatch, tmp_path, *attacks).today
    ).incidents
    assert sorted(each.tags[0] for each in incidents) == sorted(each[1] for each in attacks)


def test_a_ramp_is_headed_by_itself_and_not_by_its_end(simulation, monkeypatch, tmp_path):
    run = played(monkeypatch, tmp_path, ("ramp", "LIT101", 2.0))
    (incident,) = loopwarden.detect(simulation[1], run.today).incidents
    lead = next(
        each
        for each in incident.findings
        if incident.summary.startswith(each.sentence(incident.start))
    )
    assert lead.blamed == "LIT101"
    assert run.attacks[0].start <= lead.at / SECOND < run.attacks[0].end - 1
