import pytest

from loopwarden.base.errors import InputError
from loopwarden.markov import Edit, Jump, Tampering, compose, read_model, verify
from tests.markov.models import EXAMPLES, model_of, paper


@pytest.fixture
def plant():
    return model_of("low high 2 on, high low 3 off", "low")


def jumps_of(model):
    return {(jump.source, jump.target, jump.rate, jump.label) for jump in model.jumps}


def test_the_short_form_of_the_papers_example_is_the_long_one():
    short = read_model(EXAMPLES / "lefebvre-2020-short.toml")
    number = {state: str(position) for position, state in enumerate(short.states, start=1)}
    renamed = {(number[source], number[target], *rest) for source, target, *rest in jumps_of(short)}
    assert renamed == jumps_of(paper())


def test_delete_insert_and_switch(plant):
    attacks = {
        "X": Tampering(start=0.1, delete=["on"], switch={"Y": [Jump("low", "high", 0.2)]}),
        "Y": Tampering(end=0.3, insert={"off": 4.0}),
    }
    assert jumps_of(compose(plant, attacks)) - jumps_of(plant) == {
        ("low", "X:low", 0.1, None),
        ("high", "X:high", 0.1, None),
        ("X:low", "X:high", 2, None),
        ("X:high", "X:low", 3, "off"),
        ("X:low", "Y:high", 0.2, None),
        ("Y:low", "Y:high", 2, "on"),
        ("Y:high", "Y:low", 3, "off"),
        ("Y:low", "Y:low", 4, "off"),
        ("Y:high", "Y:high", 4, "off"),
        ("Y:low", "low", 0.3, None),
        ("Y:high", "high", 0.3, None),
    }


def test_tampering_leaves_the_process_alone(plant):
    model = compose(
        plant.with_sets({}, {"full": ["high"]}), {"X": Tampering(0.1, 0.7, delete=["on"])}
    )
    assert verify(model).sets["full"].time_share == pytest.approx(2 / 5)


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (Tampering(delete=["of"]), "attack 'X': unknown label 'of'"),
        (Tampering(replace={"on": "off"}, delete=["on"]), "both replaced and deleted"),
        (Tampering(start=-1), "attack 'X', start: the rate -1 is negative"),
        (Tampering(insert={"on": -1}), "insert 'on': the rate -1 is negative"),
        (Tampering(end=[Jump("low", "mid", 1)]), "attack 'X', end: unknown state 'mid'"),
        (Tampering(switch={"Z": 1}), "'Z' is not another attack"),
        (Tampering(edits=[Edit("low", "high", "off", None)]), "no jump from 'low' to 'high'"),
    ],
)
def test_mistakes_are_named(plant, attack, message):
    with pytest.raises(InputError, match=message):
        compose(plant, {"X": attack})
