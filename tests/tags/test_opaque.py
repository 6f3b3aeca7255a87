import struct

import numpy as np
import pytest

from benchmarks.fields import verdicts
from tests.cip import CipTalk, reply, request, stream, symbol

STEPS = np.arange(600)
WAVE = np.sin(STEPS / 40) + np.random.default_rng(0).normal(0, 0.01, len(STEPS))
COLUMNS = [
    ("uint8", STEPS % 256),
    ("float32", 50 + 20 * WAVE),
    ("bool", STEPS // 50 % 2 * 4 + STEPS // 70 % 2 * 32),
    ("int16", 900 * WAVE),
    ("uint32", 65_000 + 3 * STEPS),
    ("uint16", 20_000 + 3000 * WAVE),
]
BLOCKS = [
    struct.pack("<BfBhIH", *(value if kind == "float32" else int(value) for kind, value in row))
    for row in ([(kind, values[step]) for kind, values in COLUMNS] for step in STEPS)
]


def structure():
    talk = CipTalk()
    for step, block in enumerate(BLOCKS):
        talk.at(step).ask(request(0x4C, symbol("Pump"), b"\1\0"), reply(0x4C, b"\xa0\2id" + block))
    return talk


@pytest.mark.parametrize("talk", [stream(BLOCKS, period=1), structure()], ids=["I/O", "structure"])
def test_a_packed_block(plant, talk):
    learned = plant.learn(talk).model.plant
    changing = [
        (tag.location.address, tag.location.bit, tag.location.type)
        for tag, profile in zip(learned.tags, learned.profiles, strict=True)
        if profile["changed"]
    ]
    assert changing == [
        (0, None, "uint8"), (1, None, "float32"), (5, 2, "bool"), (5, 5, "bool"),
        (6, None, "int16"), (8, None, "uint32"), (12, None, "uint16"),
    ]  # fmt: skip


def test_random_layouts_of_the_built_in_plant(tmp_path):
    found = [true == inferred for seed in (1, 2) for true, inferred in verdicts(tmp_path, seed, 1)]
    assert len(found) > 80
    assert np.mean(found) >= 0.9
