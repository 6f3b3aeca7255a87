import numpy as np
import pytest

from loopwarden.capture.captures import Captures
from loopwarden.windows.timeline import Timeline
from loopwarden.windows.traffic import Count
from tests.frames import Talk
from tests.scripted import seconds, tank
from tests.support import batches_of


def test_the_features_of_a_window(plant):
    talk = Talk().poll([[10], [14], [14], [12]], period=0.25).poll([[12]], start=2)
    learned = plant.learn(talk, site="window = 1").model.plant
    blocks = list(Timeline(learned).blocks(batches_of(Captures(plant.folder / "normal.pcap"))))
    cells = np.concatenate([block.cells for block in blocks])[:, 0]
    assert [seconds(time) for block in blocks for time in block.windows["time"]] == [0, 1, 2]
    assert cells[
        ["value", "mean", "variation", "trend", "samples", "changes", "quiet"]
    ].tolist() == [
        (12, 12.5, 4, 0, 4, 2, 0),
        (12, 12, 0, 0, 0, 0, 0),
        (12, 12, 0, -0.5, 1, 0, 1),
    ]
    counts = np.concatenate([block.traffic["counts"] for block in blocks])[:, 0]
    assert counts[:, Count.PACKETS].tolist() == counts[:, Count.REPLIES].tolist() == [4, 0, 1]


@pytest.mark.parametrize(("period", "window"), [(0.1, 1), (1, 1), (2, 2), (4, 5), (120, 120)])
def test_windows_are_longer_where_polling_is_slower(plant, period, window):
    learned = plant.learn(Talk().poll(tank(100), period=period))
    assert learned.model.plant.description.window_seconds == window
