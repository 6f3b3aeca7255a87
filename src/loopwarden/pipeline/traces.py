"""The data around an incident, at the resolution of a plot."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.text import duration
from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Incident, Interval
from loopwarden.core.plant import Kind
from loopwarden.core.tables import Access
from loopwarden.detectors import baseline, physics
from loopwarden.model.contents import Model
from loopwarden.windows.timeline import Block
from loopwarden.windows.traffic import Count

BUCKETS = 450  # One for every two pixels.
_TRACES_EACH = 4
# Shown before an incident, in windows: enough to see what the process usually does.
TAG_LEAD, _TRAFFIC_LEAD, _ROWS_LEAD = 900, 120, 72
_SLOW_WINDOW = 600 * SECOND
_COUNTERS = {"write_burst": Count.WRITES, "exceptions": Count.EXCEPTIONS, "silence": Count.REPLIES}
_MOST_ALARMS = 2000


class Digest(NamedTuple):
    """What plots need of a block. Values are NaN where there is none."""

    windows: Array
    values: Array  # By window and tag.
    expected: Array  # By window and relation.
    counts: Array  # By window, device and counter.
    writes: Array  # Samples.
    write_stamps: Array


class Subject(NamedTuple):
    """A tag, perhaps with a relation that predicts it, or a device's traffic."""

    tag: int = NONE
    relation: int = NONE
    device: int = NONE
    counter: Count = Count.PACKETS


class Plot(NamedTuple):
    """Equal slices of a stretch of time. It can be stored as JSON."""

    title: str
    usual: str
    start: int
    end: int
    low: list[float | None]
    high: list[float | None]
    written: list[float | None]
    expected: list[float | None]
    band: tuple[float, float]  # The range in training.
    longest_pause: float  # In slices. The line is broken at a longer one.
    alarms: list[Interval]


class Trace:
    """One subject's values over a stretch of time, in a fixed number of slices."""

    def __init__(self, subject: Subject, lap: int, start: int, end: int) -> None:
        self.subject, self.lap, self.start, self.end = subject, lap, start, end
        self.low, self.high, self.written, self.expected = (
            np.full(BUCKETS, np.nan) for _ in range(4)
        )

    def reach(self, time: int) -> None:
        """Halve the resolution until `time` is inside."""
        while self.end <= time:
            self.end += self.end - self.start
            rows = self.low, self.high, self.written, self.expected
            for row, join in zip(rows, (np.fmin, np.fmax, np.fmax, np.fmax), strict=True):
                row[:] = np.append(join(row[::2], row[1::2]), np.full(BUCKETS // 2, np.nan))

    def observe(self, digest: Digest) -> None:
        tag, relation, device, counter = self.subject
        seen = digest.counts[:, device, counter] if tag == NONE else digest.values[:, tag]
        buckets, values = self._inside(digest.windows, seen)
        np.fmin.at(self.low, buckets, values)
        np.fmax.at(self.high, buckets, values)
        if relation != NONE:
            buckets, values = self._inside(digest.windows, digest.expected[:, relation])
            self.expected[buckets] = values
        own = digest.writes["tag"] == tag
        buckets, values = self._inside(digest.write_stamps[own], digest.writes["value"][own])
        self.written[buckets] = values

    def _inside(self, stamps: Array, values: Array) -> tuple[Array, Array]:
        times = stamps["time"]
        inside = (stamps["lap"] == self.lap) & (self.start <= times) & (times < self.end)
        inside &= np.isfinite(values)
        buckets = (times[inside] - self.start) / (self.end - self.start) * BUCKETS
        return np.minimum(buckets.astype(np.int64), BUCKETS - 1), values[inside]


class Tracer:
    """Chooses what to plot for an incident, and takes that out of each block."""

    def __init__(self, model: Model) -> None:
        self._plant, self._baseline = model.plant, model.states.get(baseline.NAME, {})
        self._physics = physics.PhysicsScorer(model.plant, model.relations)
        self._numbers = {tag.name: number for number, tag in enumerate(model.plant.tags)}

    def digest(self, block: Block) -> Digest:
        """Give it every block, in order."""
        writes = block.samples[block.samples["access"] == Access.WRITE.value]
        return Digest(
            block.windows,
            np.where(block.cells["samples"], block.cells["value"], np.nan),
            self._physics.expected(block),
            block.traffic["counts"],
            writes,
            block.stamps[writes["record"]],
        )

    def subjects(self, incident: Incident) -> list[Subject]:
        devices = self._plant.devices
        traffic = {
            Subject(device=devices.index(address), counter=counter): None
            for finding in incident.findings
            if self._numbers.keys().isdisjoint(finding.explanation.tags)
            or finding.kind in _COUNTERS
            for counter in [_COUNTERS.get(finding.kind, Count.PACKETS)]
            for address in finding.devices
            if address in devices and self._baseline
        }
        broken = [each for each in incident.findings if each.kind == physics.BROKEN]
        relations = dict(
            map(self._physics.equation_of, sorted(broken, key=lambda each: each.count))
        )
        # A client may write to a named tag that the model does not have.
        tags = [self._numbers[name] for name in incident.tags if name in self._numbers]
        tags[1:] = sorted(tags[1:], key=lambda tag: tag not in relations)
        shown = (Subject(tag, relations.get(tag, NONE)) for tag in tags)
        return [*list(shown)[: _TRACES_EACH - bool(traffic)], *traffic][:_TRACES_EACH]

    def lead(self, subject: Subject) -> int:
        window = self._plant.window
        if window >= _SLOW_WINDOW:
            return _ROWS_LEAD * window
        return (_TRAFFIC_LEAD if subject.tag == NONE else TAG_LEAD) * window

    def traces(self, incident: Incident, lap: Interval) -> Iterator[Trace]:
        """Empty ones for an incident that is over, within the time that its lap covered."""
        for subject in self.subjects(incident):
            lead = max(self.lead(subject), incident.end - incident.start)
            end = min(incident.end + lead // 2, lap[1]) + self._plant.window
            yield Trace(subject, incident.lap, max(incident.start - lead, lap[0]), end)

    def plot(self, incident: Incident, trace: Trace) -> Plot:
        plant, (number, _, device, counter) = self._plant, trace.subject
        if number == NONE:
            address, period = plant.devices[device], float(plant.window)
            peak = baseline.peak(self._baseline, device, counter)
            what = f"{counter.name.lower()} in {duration(period / SECOND)}"
            title = f"{plant.host_label(address)}: {what}"
            usual, band = f"at most {peak:,}", (0.0, float(peak))
            findings = [each for each in incident.findings if address in each.devices]
        else:
            tag, profile = plant.tags[number], plant.profiles[number]
            period = float(profile["interval"] * plant.window)
            band = float(profile["low"]), float(profile["high"])
            title, usual = tag.name, tag.show_range(*band)
            if plant.has_rhythm[number] and profile["kind"] != Kind.STATE:
                usual += f", changing every {duration(plant.seconds_between_changes(number))}"
            findings = [each for each in incident.findings if tag.name in each.explanation.tags]
        alarms = sorted(span for finding in findings for span in finding.alarms)
        rows = trace.low, trace.high, trace.written, trace.expected
        low, high, written, expected = (listed_values(row) for row in rows)
        pause = 1 + 3 * period / (trace.end - trace.start) * BUCKETS
        alarms = alarms[:: len(alarms) // _MOST_ALARMS + 1]
        return Plot(
            title, usual, trace.start, trace.end, low, high, written, expected, band, pause, alarms
        )


def listed_values(values: Array) -> list[float | None]:
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in values.tolist()]
