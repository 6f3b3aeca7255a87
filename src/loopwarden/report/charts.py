"""The geometry of plots. Templates turn it into SVG."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.times import SECOND, moment
from loopwarden.core.incidents import Interval
from loopwarden.pipeline.traces import Plot

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 980, 150, 64, 970, 8, 128
_DAY = 86_400
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, _DAY)
_MOST_TIME_TICKS, _VALUE_TICKS = 8, 4
_THINNEST_BAR = 3.0


class AxisTick(NamedTuple):
    """A labelled position on an axis."""

    position: float
    label: str


class Bar(NamedTuple):
    """A stretch of an axis, in pixels."""

    start: float
    size: float


@dataclass(frozen=True)
class TimeAxis:
    """Places times across the width of a chart."""

    start: int
    end: int

    def position(self, time: int) -> float:
        share = (time - self.start) / max(self.end - self.start, 1)
        return round(LEFT + (RIGHT - LEFT) * min(max(share, 0), 1), 1)

    def ticks(self) -> list[AxisTick]:
        least = (self.end - self.start) / SECOND / _MOST_TIME_TICKS
        step = next((step for step in _TIME_STEPS if step >= least), math.ceil(least / _DAY) * _DAY)
        style = "%H:%M:%S" if step < 60 else "%Y-%m-%d" if step >= _DAY else "%H:%M"
        times = range(self.start + -self.start % (step * SECOND), self.end + 1, step * SECOND)
        ticks = (AxisTick(self.position(time), moment(time).strftime(style)) for time in times)
        return [tick for tick in ticks if tick.position < RIGHT - 24]

    def bars(self, spans: Iterable[Interval]) -> list[Bar]:
        """Wide enough to see, and joined where they would touch."""
        edges: list[list[float]] = []
        for start, end in spans:
            left = self.position(start)
            right = max(self.position(end), left + _THINNEST_BAR)
            if edges and left <= edges[-1][1]:
                edges[-1][1] = max(right, edges[-1][1])
            else:
                edges.append([left, right])
        return [Bar(left, round(right - left, 1)) for left, right in edges]


@dataclass(frozen=True)
class Chart:
    """A plot in pixels, ready for its template."""

    title: str
    usual: str
    line: str  # SVG paths.
    expected: str
    band: Bar
    alarms: list[Bar]
    marks: list[tuple[float, float]]
    time_ticks: list[AxisTick]
    value_ticks: list[AxisTick]


def chart(plot: Plot) -> Chart:
    axis, band = TimeAxis(plot.start, plot.end), plot.band
    rows = np.array([plot.low, plot.high, plot.written, plot.expected], float)
    low, high, written, expected = rows
    values = np.concatenate([low, high, written, band])
    lowest, highest = float(np.nanmin(values)), float(np.nanmax(values))
    reach = (highest / 2 - lowest / 2) or max(abs(highest) / 100, 1)
    middle = highest / 2 + lowest / 2

    def height(value: float) -> float:
        return round((TOP + BOTTOM) / 2 - (value - middle) / reach * (BOTTOM - TOP) / 2.2, 1)

    def across(bucket: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * (bucket + 0.5) / len(low), 1)

    def path(lows: Array, highs: Array) -> str:
        steps, previous, level = [], -math.inf, middle
        for bucket in np.flatnonzero(~np.isnan(lows)).tolist():
            near, far = sorted((lows[bucket], highs[bucket]), key=lambda each: abs(each - level))
            pen = "L" if bucket - previous <= plot.longest_pause else "M"
            steps.append(f"{pen}{across(bucket)} {height(near)}V{height(far)}")
            previous, level = bucket, far
        return "".join(steps)

    # A false input can put an expectation far off the chart.
    expected = np.clip(expected, middle - 1.1 * reach, middle + 1.1 * reach)
    marked = np.flatnonzero(~np.isnan(written)).tolist()
    top, bottom = height(band[1]), height(band[0])
    is_whole = bool(np.all(np.nan_to_num(values) % 1 == 0))
    return Chart(
        plot.title,
        plot.usual,
        path(low, high),
        path(expected, expected),
        Bar(top - 1, round(bottom - top + 2, 1)),
        axis.bars(plot.alarms),
        [(across(bucket), height(written[bucket])) for bucket in marked],
        axis.ticks(),
        [
            AxisTick(height(value), f"{value:.7g}")
            for value in _round_values(middle, reach, is_whole)
        ],
    )


def _round_values(middle: float, reach: float, is_whole: bool) -> list[float]:
    """
    >>> _round_values(650, 170, False)
    [500, 600, 700, 800]
    """
    least = max(reach / _VALUE_TICKS * 2, int(is_whole), abs(middle) * 1e-6)
    power = 10 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    first = math.ceil(middle / step - 1.1 * (reach / step))
    last = math.floor(middle / step + 1.1 * (reach / step))
    return [step * count for count in range(first, last + 1)]
