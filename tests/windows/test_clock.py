import numpy as np
import pytest

from loopwarden.base.arrays import NONE
from loopwarden.base.times import SECOND
from loopwarden.windows.clock import Clock


@pytest.mark.parametrize(
    ("times", "trusted", "windows", "counts"),
    [
        pytest.param([100.5, 100.9, 101, 104], None, [0, 0, 1, 4], (0, 0, 0), id="plain"),
        pytest.param([100, 9e6, 101], [100, 100, 101], [0, 0, 1], (0, 1, 0), id="stray ahead"),
        pytest.param([100, 130, 101], [100, 100, 101], [0, 0, 1], (0, 1, 0), id="near stray"),
        pytest.param([100, 0, 101], [100, 100, 101], [0, 0, 1], (0, 1, 0), id="stray behind"),
        pytest.param([0, 100, 101], None, [0, 1, 2], (0, 0, 1), id="stray first"),
        pytest.param([100, 101, 9e6], [100, 101, 101], [0, 1, 1], (0, 1, 0), id="stray last"),
        pytest.param([100, 101, 9e6, 9e6 + 1], None, [0, 1, 2, 3], (0, 0, 1), id="jump ahead"),
        pytest.param([100, 101, 5, 6], None, [0, 1, 2, 3], (0, 0, 1), id="jump back"),
        pytest.param(
            [100, 101, 102, 100, 102],
            [100, 101, 102, 102, 102],
            [0, 1, 2, 2, 2],
            (1, 0, 0),
            id="late",
        ),
    ],
)
def test_times(times, trusted, windows, counts):
    clock = Clock(SECOND)
    stamps = clock.stamp(np.rint(np.array(times) * SECOND).astype(np.int64), NONE)
    report = clock.report()
    assert (stamps["time"] / SECOND).tolist() == (trusted or times)
    assert stamps["window"].tolist() == windows
    assert (report.late, report.strays, report.jump_count) == counts
