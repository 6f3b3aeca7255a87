"""End to end on the built-in plant. `make accuracy` does the same for many seeds."""

import loopwarden
from benchmarks.accuracy import caused_by, delay_to_naming
from loopwarden.simulator.points import POINTS, address_of, controller
from loopwarden.simulator.scenario import ATTACKS


def test_every_attack_is_named(simulation):
    run, model = simulation
    incidents = loopwarden.detect(model, run.today).incidents
    assert sorted(attack.name for attack in run.attacks) == sorted(ATTACKS)
    assert [each.name for each in run.attacks if delay_to_naming(each, incidents) is None] == []
    explained = {each.id for attack in run.attacks for each in caused_by(attack, incidents)}
    assert len(incidents) - len(explained) <= 1


def test_without_a_site_file_types_are_inferred_and_a_clean_day_is_quiet(simulation, tmp_path):
    run, _ = simulation
    plant = loopwarden.learn(run.normal, tmp_path / "model").model.plant
    assert {tag.name: tag.location.type for tag in plant.tags} == {
        f"{controller(point.stage)}/1/{point.block[0]}/{address_of(point)}": point.type
        for point in POINTS
    }
    day = loopwarden.simulate(tmp_path, seed=3, normal_hours=0.1, hours=24, attacks=())
    assert len(loopwarden.detect(tmp_path / "model", day.today).incidents) <= 1
