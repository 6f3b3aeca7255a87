"""The part of a detector that concerns one tag raises the same alarms as the whole does."""

from dataclasses import replace

import numpy as np
import pytest

from loopwarden.base.progress import unseen
from loopwarden.detectors import DETECTORS, PROCESS_DETECTORS
from loopwarden.pipeline.detection import prepare
from loopwarden.pipeline.intake import Feed


@pytest.fixture(scope="module")
def day(simulation):
    run, path = simulation
    model, source = prepare(path, run.today.with_suffix(".csv"), None, {}, unseen)
    blocks = Feed(model.plant, source).blocks(unseen, "")
    return model, max(blocks, key=lambda block: len(block.windows))


@pytest.mark.parametrize("name", PROCESS_DETECTORS)
def test_the_parts_add_up_to_the_findings(day, name):
    (model, block), detector = day, PROCESS_DETECTORS[name]
    plant, state = model.plant, model.states[name]
    alarms = np.zeros(len(block.windows), bool)
    for tag in range(len(plant.tags)):
        tags, own = detector.focus(plant, state, tag)
        if len(tags):
            cells = block.cells.take(tags, axis=1)
            alarms |= detector.scorer(plant.only(tags), own).in_alarm(replace(block, cells=cells))

    times, found = block.windows["time"], np.zeros_like(alarms)
    for finding in DETECTORS[name].scorer(plant, state).score(block):
        for start, end in finding.alarms:
            found |= (start <= times) & (times <= end)
    assert 100 < np.count_nonzero(found) < len(found) / 2
    assert alarms[found.argmax()] and not alarms[~found].any()
    assert np.count_nonzero(alarms) > 0.9 * np.count_nonzero(found)  # A span bridges slow polls.
