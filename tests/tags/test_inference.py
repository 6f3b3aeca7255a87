import numpy as np
import pytest

from loopwarden.core.plant import Kind
from tests.frames import Talk, float_words

SECONDS = 600


def columns(random, low_first):
    """For each sort of field: its words by second, its type and its kind."""
    time = np.arange(SECONDS)

    def wave(middle, swing, noise):
        return (
            middle + swing * np.sin(time / random.uniform(5, 30)) + random.normal(0, noise, SECONDS)
        )

    def floats(values):
        return np.array([float_words(value, low_first) for value in values])

    def words(values):
        return np.rint(values).astype(int)[:, None] % 65536

    long_counter = np.column_stack(np.divmod(500_000 + 300 * time, 65536))
    return [
        (floats(wave(650, 150, 0.4)), "float32", Kind.MEASUREMENT),
        (floats(wave(7.2, 0.1, 0.01)), "float32", Kind.MEASUREMENT),
        (floats(np.maximum(wave(0, 3, 0.02), 0)), "float32", Kind.MEASUREMENT),
        (floats(np.round(wave(-20, 2, 0.1), 1)), "float32", Kind.MEASUREMENT),
        (long_counter[:, :: -1 if low_first else 1], "uint32", Kind.COUNTER),
        (words(wave(17_000, 900, 8)), "uint16", Kind.MEASUREMENT),
        (words(wave(512, 1, 0.6)), "uint16", Kind.MEASUREMENT),
        (words(wave(0, 50, 2)), "int16", Kind.MEASUREMENT),
        (words(time // 70 % 3), "uint16", Kind.STATE),
        (words(time % 100), "uint16", Kind.COUNTER),
        (words(time * 0 + 7), "uint16", Kind.CONSTANT),
    ]


@pytest.mark.parametrize("low_first", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_types_and_kinds_in_a_random_layout(plant, seed, low_first):
    random = np.random.default_rng(seed)
    fields = columns(random, low_first)
    fields = [fields[number] for number in random.permutation(len(fields))]
    learned = plant.learn(Talk().poll(np.hstack([words for words, *_ in fields]))).model.plant
    found = [
        (tag.location.type, Kind(kind))
        for tag, kind in zip(learned.tags, learned.profiles["kind"], strict=True)
    ]
    assert found == [(value_type, kind) for _, value_type, kind in fields]
    orders = {tag.location.word_order for tag in learned.tags if tag.location.type.endswith("32")}
    assert orders == {"low_first" if low_first else "high_first"}


def test_neighbouring_integers_of_the_size_of_a_floats_high_word_stay_integers(plant):
    rows = np.random.default_rng(0).normal(17_000, 30, (SECONDS, 6))
    assert {tag.location.type for tag in plant.learn(Talk().poll(rows)).model.plant.tags} == {
        "uint16"
    }
