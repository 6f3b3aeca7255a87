import math
import re

import pytest

from loopwarden.base.errors import InputError
from loopwarden.markov import Jump, Model, verify
from tests.markov.models import model_of

LOOP = Jump("a", "a", 1.0)


@pytest.mark.parametrize(
    ("rate", "cause"),
    [
        (-2.0, "the rate -2.0 is negative"),
        (math.nan, "the rate nan is not a number"),
        (math.inf, "the rate inf is outside the limits"),
        ("3", "the rate '3' is not a number"),
        (True, "the rate True is not a number"),
        (None, "has no rate"),
    ],
)
def test_a_bad_rate_is_named_with_its_jump(rate, cause):
    with pytest.raises(InputError, match=re.escape(f"jump 2 (from 'a' to 'b'): {cause}")):
        Model([LOOP, Jump("a", "b", rate)], "a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"initial": "z"}, "initial: unknown state 'z'"),
        ({"initial": {"a": 0.9}}, "add up to 0.9"),
        ({"initial": {"a": -1}}, "not a probability"),
        ({"initial": []}, "add up to 0"),
        ({"attacks": {"X": ["z"]}}, "attack 'X': unknown state 'z'"),
        ({"attacks": {"X": []}}, "attack 'X': has no states"),
        ({"attacks": {"X": "a"}}, "expected a list"),
        ({"attacks": {"X": ["a"]}, "sets": {"X": ["a"]}}, "both an attack and a set"),
        ({"states": ["b"]}, r"jump 1 .*: unknown state 'a'"),
    ],
)
def test_bad_names(arguments, message):
    with pytest.raises(InputError, match=message):
        Model([LOOP], **{"initial": "a"} | arguments)


def test_a_jump_of_rate_zero_never_happens():
    model = model_of("ok ok 1 x, ok a 0, a a 1 y", "ok", A="a")
    assert verify(model).attacks["A"].verdict == "unreachable"


def test_a_model_whose_only_rate_is_zero_still_has_rates():
    assert model_of("ok a 0", "ok").with_sets({"A": ["a"]}, {}).has_rates


def test_splitting_by_a_fault():
    jumps = [
        Jump("1", "1", None, "tick"),
        Jump("1", "2", event="leak"),
        Jump("2", "1", None, "drip"),
    ]
    leak = verify(Model(jumps, "1").split_by("leak")).attacks["leak"]
    assert (leak.verdict, leak.shortest_proof) == ("always", ["drip"])
