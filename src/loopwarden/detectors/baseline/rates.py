"""Too much traffic and too little: floods, bursts of writes or exceptions, and silence."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.text import duration, listed
from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Explanation, Finding, Severity, accepted_limit
from loopwarden.core.plant import Plant
from loopwarden.detectors.baseline.reporter import Reporter
from loopwarden.detectors.contract import State
from loopwarden.windows.timeline import Block
from loopwarden.windows.traffic import Count

# A stalled link delivers several windows' traffic at once, so a limit is this many times the most
# that training showed, and then some.
_HEADROOM = 3
_NAMED_TAGS = 4
_SHORTEST_SILENCE = 10 * SECOND
_SHORTEST_OUTAGE, _OUTAGE_FACTOR = 60 * SECOND, 10
_REGULAR_WINDOWS = 10  # A device that answered less often may only be polled now and then.


class _Burst(NamedTuple):
    kind: str
    severity: Severity
    counter: Count
    slack: int
    culprit: str  # The column of the traffic table that names the client.
    deed: str


_BURSTS = (
    _Burst("flood", Severity.HIGH, Count.PACKETS, 50, "busiest", "was flooded with {:,} packets"),
    _Burst("write_burst", Severity.HIGH, Count.WRITES, 5, "writer", "got a burst of {:,} writes"),
    _Burst("exceptions", Severity.MEDIUM, Count.EXCEPTIONS, 5, "refused", "refused {:,} requests"),
)
DEVICE_RATES = np.dtype(
    [
        ("peaks", [(count.name.lower(), "i8") for count in Count]),
        ("answering", "i8"),
        ("longest_silence", "i8"),
        ("poller", "i8"),
    ]
)


class _Silences:
    """Counts the windows since each device last answered, or could not have been heard."""

    def __init__(self, devices: int) -> None:
        self._since = np.zeros((2, devices), np.int64)

    def advance(self, block: Block) -> tuple[Array, Array]:
        """Those counts, and whether the device has been asked anything in that time."""
        counts = block.traffic["counts"]
        rows, replies = np.arange(1, len(counts) + 1)[:, None], counts[..., Count.REPLIES]
        requests = counts[..., Count.READS] + counts[..., Count.WRITES]
        requests += counts[..., Count.OTHER_REQUESTS] + counts[..., Count.CONNECTIONS]
        # One request may bundle many services, which one reply answers.
        is_open = (requests > 0) & (replies == 0) | (requests == replies + 1) & (replies > 0)
        answered, asked = (
            rows - np.maximum.accumulate(np.where(happened, rows, -since))
            for happened, since in zip(
                ((replies > 0) | block.out_of_view, is_open), self._since, strict=True
            )
        )
        self._since = np.array([answered[-1], asked[-1]])
        return answered, asked <= answered


class RatesLearner:
    """Notes each device's busiest window and longest silence."""

    def __init__(self, plant: Plant, earlier: State | None) -> None:
        self._devices = np.zeros(len(plant.devices), DEVICE_RATES)
        if earlier:
            self._devices[: len(earlier["devices"])] = earlier["devices"]
        self._silences = _Silences(len(plant.devices))
        self._answering, self._last = np.zeros((2, len(plant.devices)), np.int64)
        self._longest = np.zeros((2, len(plant.devices)), np.int64)  # The second, then the first.
        self._outage = _SHORTEST_OUTAGE // plant.window

    def observe(self, block: Block) -> None:
        if not len(block.windows):
            return
        devices, counts = self._devices, block.traffic["counts"]
        answered = counts[..., Count.REPLIES] > 0
        silences = np.vstack([self._last, self._silences.advance(block)[0]])
        ended, self._last = silences[:-1] * (silences[1:] == 0), silences[-1]
        most = counts.max(axis=0)
        for count in Count:
            peaks = _peaks(devices, count)
            peaks[:] = np.maximum(peaks, most[:, count])
        self._longest = np.sort(np.vstack([self._longest, ended]), axis=0)[-2:]
        self._answering += answered.sum(axis=0)
        rows, polled = np.nonzero(answered & (counts[..., Count.PACKETS] > 0))
        devices["poller"][polled] = block.traffic["busiest"][rows, polled]

    def finish(self) -> State:
        devices = self._devices
        second, first = np.sort(np.vstack([self._longest, self._last]), axis=0)[-2:]
        # A single pause that is far longer than any other was an outage, and is not the rule.
        is_outage = (first > _OUTAGE_FACTOR * (second + 1)) & (first > self._outage)
        # A capture that lacks a device altogether says nothing of how long it may pause.
        longest = np.where(is_outage, second, first) * (self._answering > 0)
        devices["longest_silence"] = np.maximum(devices["longest_silence"], longest)
        devices["answering"] += self._answering
        return {"devices": devices}


def peak(state: State, device: int, counter: Count) -> int:
    """The most that a device saw in one window of training."""
    return int(_peaks(state["devices"], counter)[device])


def _peaks(devices: Array, counter: Count) -> Array:
    return devices["peaks"][counter.name.lower()]


class RateScorer:
    """Reports a device that is far busier than in training, or silent for far longer."""

    def __init__(self, plant: Plant, state: State, reporter: Reporter) -> None:
        self._plant, self._devices, self._reporter = plant, state["devices"], reporter
        self._keys = plant.device_table.keys[:, 0]
        self._silences = _Silences(len(plant.devices))
        longest = self._devices["longest_silence"]
        limits = np.maximum(_HEADROOM * (longest + 1), _SHORTEST_SILENCE // plant.window)
        is_regular = self._devices["answering"] >= _REGULAR_WINDOWS
        self._silence_limits = np.where(is_regular, limits, np.iinfo(np.int64).max)

    def score(self, block: Block) -> Iterator[Finding]:
        if len(block.windows):
            for burst in _BURSTS:
                yield from self._bursts(block, burst)
            yield from self._silence(block)

    def _bursts(self, block: Block, burst: _Burst) -> Iterator[Finding]:
        peaks = _peaks(self._devices, burst.counter)
        counts = block.traffic["counts"][..., burst.counter]
        rows, devices = np.nonzero(counts > _HEADROOM * peaks + burst.slack)
        cells, counts = block.traffic[rows, devices], counts[rows, devices]
        clients = cells[burst.culprit]
        if burst.culprit == "busiest":
            clients = np.where(2 * cells["lead"] > counts, clients, NONE)
        stamps = block.windows[rows]
        stamps["time"] = cells["time"]

        def explain(row: int) -> Explanation:
            label = self._reporter.label
            source = "" if clients[row] == NONE else f" from {label(clients[row])}"
            is_writes = burst.counter == Count.WRITES
            tags = self._most_written(block.cells[rows[row]], devices[row]) if is_writes else ()
            return Explanation(
                f"{label(self._keys[devices[row]])} {burst.deed.format(counts[row])}{source} in "
                f"{duration(self._plant.window / SECOND)}{f', to {listed(tags)}' if tags else ''}; "
                f"the most in training was {peaks[devices[row]]:,}",
                tags,
                f"up to {accepted_limit(counts[row], counts[row]):,.0f} in a window",
            )

        subject = clients, self._keys[devices], 0
        return self._reporter.findings(burst.kind, burst.severity, stamps, subject, explain, counts)

    def _most_written(self, cells: Array, device: int) -> tuple[str, ...]:
        writes = np.where(self._plant.tag_devices == device, cells["writes"], 0).astype(np.int64)
        tags = np.argsort(-writes, kind="stable")[:_NAMED_TAGS]
        return tuple(self._plant.tags[tag].name for tag in tags if writes[tag])

    def _silence(self, block: Block) -> Iterator[Finding]:
        silences, is_asked = self._silences.advance(block)
        rows, devices = np.nonzero(silences > self._silence_limits)
        silences, pollers = silences[rows, devices], self._devices["poller"][devices]
        is_asked = is_asked[rows, devices] | (pollers == 0)
        stamps = block.windows[rows]
        stamps["time"] += self._plant.window - 1  # No record raised it, but the window's end.
        seconds = self._plant.window / SECOND
        lengths = silences * seconds

        def explain(row: int) -> Explanation:
            longest = (self._devices["longest_silence"][devices[row]] + 1) * seconds
            device, length = self._reporter.label(self._keys[devices[row]]), duration(lengths[row])
            lapse = f"{device} has not answered for {length}; it normally answers"
            if not is_asked[row]:
                poller = self._reporter.label(pollers[row])
                lapse = f"{poller} has not polled {device} for {length}; that is normally polled"
            return Explanation(
                f"{lapse} at least every {duration(longest)}",
                reach=f"for up to {duration(accepted_limit(lengths[row], lengths[row]))}",
            )

        def name(row: int, server: str) -> str:
            return server if is_asked[row] else f"the polling of {server}"

        # Naming the poller makes one incident of all the devices that fall silent when it stops.
        subject = np.where(pollers, pollers, NONE), self._keys[devices], is_asked
        return self._reporter.findings(
            "silence",
            Severity.MEDIUM,
            stamps,
            subject,
            explain,
            lengths,
            name=name,
            client_acts=False,
        )
