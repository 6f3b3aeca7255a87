"""I/O streams that are new, have two senders, break their sequence, change pace or fall silent."""

from collections.abc import Callable, Iterator

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.text import duration, number
from loopwarden.base.times import SECOND
from loopwarden.core.hosts import mac_text
from loopwarden.core.incidents import Explanation, Finding, Severity
from loopwarden.core.plant import Plant
from loopwarden.core.tables import Fault
from loopwarden.detectors.baseline.cadence import Breach, Cadence
from loopwarden.detectors.baseline.reporter import Reporter
from loopwarden.detectors.contract import State
from loopwarden.windows.timeline import Block

_SHORTEST_TIMEOUT, _HEADROOM = 2 * SECOND, 3  # A timeout is that many of the longest pause.
_RATE_MARGIN = 1.25  # A capture can delay a datagram by a fifth of a stretch.
_REGULAR_DATAGRAMS = 10
# Training cannot know the timeouts yet. Until a rate is learned, none is judged.
_TRAINING_TIMEOUT = 60 * SECOND

STREAM_TIMING = np.dtype(
    [
        ("datagrams", "i8"),
        ("longest_pause", "i8"),
        ("fastest", "f8"),  # Of the intervals that lasted for two stretches, or NaN.
        ("slowest", "f8"),
    ]
)


class StreamsLearner:
    """Notes each I/O stream's rate and longest pause."""

    def __init__(self, plant: Plant, earlier: State | None) -> None:
        streams = len(plant.description.streams)
        self._timings = np.zeros(streams, STREAM_TIMING)
        self._timings["fastest"] = self._timings["slowest"] = np.nan
        if earlier:
            self._timings[: len(earlier["streams"])] = earlier["streams"]
        self._cadence = Cadence(plant, np.full(streams, _TRAINING_TIMEOUT))
        self._datagrams, self._longest = np.zeros((2, streams), np.int64)

    def observe(self, block: Block) -> None:
        datagrams, silences = self._cadence.advance(block)
        datagrams = datagrams.take(np.flatnonzero(datagrams["stream"] != NONE))
        streams = np.ascontiguousarray(datagrams["stream"])
        self._datagrams += np.bincount(streams, minlength=len(self._datagrams))
        self._longest = np.maximum(self._longest, silences.max(axis=0, initial=0))
        np.maximum.at(self._longest, streams, np.ascontiguousarray(datagrams["pause"]))
        ends = datagrams.take(np.flatnonzero(datagrams["sent_interval"]))
        np.fmin.at(self._timings["fastest"], ends["stream"], ends["intervals"].max(axis=1))
        np.fmax.at(self._timings["slowest"], ends["stream"], ends["intervals"].min(axis=1))

    def finish(self) -> State:
        timings = self._timings
        # A capture that lacks a stream altogether says nothing of how long it may pause.
        longest = self._longest * (self._datagrams > 0)
        timings["longest_pause"] = np.maximum(timings["longest_pause"], longest)
        timings["datagrams"] += self._datagrams
        return {"streams": timings}


class StreamScorer:
    """Reports I/O streams that are new, or that do not behave as in training."""

    def __init__(self, plant: Plant, state: State, reporter: Reporter) -> None:
        self._plant, self._timings, self._reporter = plant, state["streams"], reporter
        self._timeouts = np.maximum(_HEADROOM * self._timings["longest_pause"], _SHORTEST_TIMEOUT)
        self._cadence = Cadence(plant, self._timeouts)
        streams, key = plant.description.streams, plant.hosts.key
        consumers = (each.consumer for each in streams)
        self._producers = np.array([key(each.producer) for each in streams], np.int64)
        self._consumers = np.array([key(at) if at else NONE for at in consumers], np.int64)
        self._devices = plant.device_table.find(self._producers)

    def score(self, block: Block) -> Iterator[Finding]:
        datagrams, silences = self._cadence.advance(block)
        if len(datagrams):
            yield from self._strangers(block, datagrams)
            yield from self._breaches(block, datagrams.take(np.flatnonzero(datagrams["breach"])))
            yield from self._rates(
                block, datagrams.take(np.flatnonzero(datagrams["sent_interval"]))
            )
        yield from self._silences(block, silences)

    def _name(self, stream: int) -> str:
        path = self._plant.description.streams[stream].path
        return f"I/O stream {path} of {self._reporter.label(self._producers[stream])}"

    def _subject(self, stream: int) -> str:
        own = self._plant.description.streams[stream]
        return f"I/O stream {own.path} of {own.producer}"

    def _report(
        self,
        kind: str,
        severity: Severity,
        stamps: Array,
        streams: Array,
        deed: Callable[[int], str],
        scores: Array | None = None,
    ) -> Iterator[Finding]:
        def explain(row: int) -> Explanation:
            return Explanation(f"The {self._name(streams[row])} {deed(row)}")

        subject = self._consumers[streams], self._producers[streams], streams
        return self._reporter.findings(
            kind,
            severity,
            stamps,
            subject,
            explain,
            scores,
            name=lambda row, server: self._subject(streams[row]),
            client_acts=False,
        )

    def _strangers(self, block: Block, datagrams: Array) -> Iterator[Finding]:
        rows = datagrams["packet"][(datagrams["stream"] == NONE) & (datagrams["breach"] == 0)]
        packets, label = block.batch.packets, self._reporter.label
        # One that the capture cut short cannot be told from a known one.
        rows = rows[np.isin(packets["fault"][rows], (Fault.NONE, Fault.UNTRACKED))]
        producers, consumers = packets["server"][rows], packets["client"][rows]

        def explain(row: int) -> Explanation:
            return Explanation(
                f"{label(producers[row])} sent I/O to {label(consumers[row])} "
                "in a stream that training never showed"
            )

        return self._reporter.findings(
            "new_stream", Severity.HIGH, block.stamps[rows], (producers, consumers, 0), explain
        )

    def _breaches(self, block: Block, datagrams: Array) -> Iterator[Finding]:
        label = self._reporter.label
        hosts = datagrams[datagrams["breach"] == Breach.SECOND_HOST]
        senders, owners = block.batch.packets["server"][hosts["packet"]], hosts["before"]
        yield from self._reporter.findings(
            "two_senders", Severity.CRITICAL, block.stamps[hosts["packet"]],
            (senders, self._producers[owners], owners),
            lambda row: Explanation(
                f"The {self._name(owners[row])} has a second sender: "
                f"{label(senders[row])} uses its connection ID"
            ),
            name=lambda row, server: self._subject(owners[row]),
        )  # fmt: skip

        twins = datagrams[datagrams["breach"] == Breach.SECOND_MAC]
        macs = np.sort([block.batch.packets["mac"][twins["packet"]], twins["before"]], axis=0)
        yield from self._report(
            "two_senders", Severity.CRITICAL, block.stamps[twins["packet"]], twins["stream"],
            lambda row: f"has two senders, {mac_text(macs[0, row])} and {mac_text(macs[1, row])}",
        )  # fmt: skip

        broken = datagrams[np.isin(datagrams["breach"], (Breach.REPEAT, Breach.REVERSAL))]

        def deed(row: int) -> str:
            before, sequence = broken["before"][row], broken["sequence"][row]
            what = f"went back from sequence number {before:,} to {sequence:,}"
            what = f"repeated sequence number {sequence:,}" if before == sequence else what
            return f"{what}, as a replay or a second sender causes"

        stamps = block.stamps[broken["packet"]]
        yield from self._report("sequence", Severity.HIGH, stamps, broken["stream"], deed)

    def _rates(self, block: Block, ends: Array) -> Iterator[Finding]:
        timings = self._timings[ends["stream"]]
        usual = np.sort([timings["fastest"], timings["slowest"]], axis=0)
        least, most = usual[0] / _RATE_MARGIN, usual[1] * _RATE_MARGIN
        is_slow = ends["intervals"].min(axis=1) > most
        is_fast = ends["intervals"].max(axis=1) < least
        is_lossy = is_slow & (ends["sent_interval"] <= most)
        changed, lossy = ends[is_fast | is_slow & ~is_lossy], ends[is_lossy]
        usual = usual.mean(axis=0)[is_fast | is_slow & ~is_lossy]
        intervals = changed["intervals"][:, 0]
        yield from self._report(
            "packet_rate", Severity.MEDIUM, block.stamps[changed["packet"]], changed["stream"],
            lambda row: f"changed its packet rate to {number(SECOND / intervals[row])} a second; "
            f"in training it was about {number(SECOND / usual[row])}",
            np.abs(np.log(intervals / usual)),
        )  # fmt: skip
        lost = 1 - lossy["sent_interval"] / lossy["intervals"][:, 0]
        yield from self._report(
            "lost_datagrams", Severity.LOW, block.stamps[lossy["packet"]], lossy["stream"],
            lambda row: f"lacks {lost[row]:.0%} of its datagrams, in the plant or in the capture, "
            "so its packet rate is lower than in training",
            lost,
        )  # fmt: skip

    def _silences(self, block: Block, silences: Array) -> Iterator[Finding]:
        is_regular = self._timings["datagrams"] >= _REGULAR_DATAGRAMS
        is_regular &= ~np.append(block.out_of_view, False)[self._devices]
        rows, streams = np.nonzero((silences > self._timeouts) & is_regular)
        lengths = silences[rows, streams] + self._plant.window
        stamps = block.windows[rows]
        stamps["time"] += self._plant.window - 1  # No record raised it, but the window's end.
        longest = self._timings["longest_pause"][streams]
        return self._report(
            "stream_silence", Severity.MEDIUM, stamps, streams,
            lambda row: f"has been silent for {duration(lengths[row] / SECOND)}; "
            f"its longest pause in training was {duration(longest[row] / SECOND)}",
            lengths,
        )  # fmt: skip
