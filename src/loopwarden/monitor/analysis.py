"""Judges a monitor's data as `detect` would, and gathers each incident's evidence."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from loopwarden.base import snapshots
from loopwarden.base.arrays import NONE
from loopwarden.base.times import SECOND
from loopwarden.capture.merging import Chunk
from loopwarden.core.incidents import Incident
from loopwarden.core.rows import Rows
from loopwarden.core.tables import PACKET, Batch, Transport
from loopwarden.model.contents import Model
from loopwarden.monitor.recent import PACKETS_AROUND, Recent
from loopwarden.monitor.sources.contract import Item, Tick
from loopwarden.monitor.store.incidents import Case, State
from loopwarden.pipeline.census import Census
from loopwarden.pipeline.checkpoints import constants_of
from loopwarden.pipeline.intake import Intake
from loopwarden.pipeline.judging import Judge
from loopwarden.pipeline.traces import BUCKETS, Digest, Plot, Subject, Trace, Tracer
from loopwarden.windows.timeline import Block

_MOST_TRACES = 12  # For one incident, whose suspects may change.
_SET_BACK = 10 * SECOND
_MOST_UNSTORED, _MOST_WITH_EVIDENCE = 2000, 100  # Plots and packets take up to 1 MB each.


@dataclass
class _Running:
    """All that a checkpoint holds."""

    intake: Intake
    judge: Judge
    tracer: Tracer
    traces: dict[str, dict[Subject, Trace]] = field(default_factory=dict)  # Of open incidents.
    horizon: tuple[int, int] = (0, 0)
    latest: int = 0  # The time of the latest record.


class Analysis:
    """Judges what a monitor reads, and keeps each changed incident ready to be stored."""

    def __init__(self, model: Model, checkpoint: bytes | None = None) -> None:
        self._model, plant = model, model.plant
        restored = snapshots.restore(checkpoint, constants_of(model)) if checkpoint else None
        self.is_resumed = restored is not None
        self._running: _Running = restored or _Running(
            Intake(plant, plant.hosts if plant.has_traffic else None, Census(plant.hosts)),
            Judge(model, plant.has_traffic),
            Tracer(model),
        )
        self.recent = Recent()
        self.cases: dict[str, Case] = {}  # Those that have changed since they were stored.
        self.is_urgent = False  # One of them is news.
        self._gist = _gist(self._running.judge.outline())
        self._wanting_packets: dict[str, Incident] = {}
        # The packets before a checkpoint are gone, and those stored of them must not be replaced.
        self._resumed_at = self._running.horizon[0], self.latest

    @property
    def intake(self) -> Intake:
        return self._running.intake

    @property
    def horizon(self) -> int:
        return self._running.horizon[1]

    @property
    def latest(self) -> int:
        return self._running.latest

    @property
    def open_ids(self) -> set[str]:
        return set(self._running.traces)

    def checkpoint(self) -> bytes:
        return snapshots.take(self._running, constants_of(self._model))

    def revise(self, model: Model) -> None:
        if model is not self._model:
            self._model = model
            self._running.judge.revise(model)

    def take(self, item: Item) -> None:
        running = self._running
        if isinstance(item, Rows):
            running.latest = int(item.times[-1])
            self._advance(running.intake.push(item))
        elif isinstance(item, Chunk):
            running.latest, frames = int(item.frames["time"][-1]), item.frames
            for batch in running.intake.decode(item):
                own, frames = np.split(frames, [len(batch.packets)])
                self.recent.add_packets(item.data, own, batch.packets)
                self._advance(running.intake.push(batch))
        elif running.latest:
            self._tick(item)

    def _tick(self, tick: Tick) -> None:
        """Two empty packets, since the clock believes a time only when the next bears it out."""
        window = self._model.plant.window
        is_news = not self.latest - _SET_BACK <= tick.time <= self.latest
        if is_news and tick.time // window != self.horizon // window:
            packets = np.zeros(2, PACKET)
            packets["time"], packets["mac"] = tick.time, NONE
            packets["transport"] = Transport.UNDECODED
            self._advance(self.intake.push(replace(Batch.empty(), packets=packets)))

    def finish(self) -> None:
        self._advance(self.intake.finish())
        for incident in self._running.judge.finish():
            self._file(incident, "closed")

    def preview(self) -> None:
        """File what `detect` would add if the input ended here. The last window waits for more."""
        twin = type(self)(self._model, self.checkpoint())
        twin.recent, twin._resumed_at = copy.copy(self.recent), self._resumed_at
        twin.recent.digests = self.recent.digests.copy()
        twin.finish()
        for key, case in twin.cases.items():
            self._put(replace(case, state="open" if key in self.open_ids else "provisional"))

    def refresh(self) -> None:
        """Bring the cases of the open incidents up to date."""
        for incident in self._running.judge.open_incidents():
            self._file(incident, "open")

    def shed(self) -> None:
        """Bound what waits for the store. The earliest lose their evidence first."""
        self.cases = dict([*self.cases.items()][-_MOST_UNSTORED:])
        for key in [*self.cases][:-_MOST_WITH_EVIDENCE]:
            self.cases[key] = replace(self.cases[key], plots=[], packets=None)

    def _advance(self, blocks: Iterable[Block]) -> None:
        running = self._running
        for block in blocks:
            digest, running.horizon = running.tracer.digest(block), block.horizon
            self.recent.add_digest(digest)
            closed = running.judge.advance(block)
            ends = {incident.id: incident.end for incident in closed}
            if len(digest.windows) or len(digest.writes):
                self._extend_traces(digest, ends)
            for incident in closed:
                self._file(incident, "closed")
            gist = _gist(running.judge.outline())
            is_news, self._gist = gist != self._gist, gist
            self.is_urgent |= bool(closed) or is_news
            starts = (each.start for each in self._wanting_packets.values())
            is_due = any(start + PACKETS_AROUND < self.horizon for start in starts)
            if is_news or is_due:
                self.refresh()

    def _extend_traces(self, digest: Digest, ends: dict[str, int]) -> None:
        lap, horizon = self._running.horizon
        for key, traces in self._running.traces.items():
            for trace in traces.values():
                trace.reach(ends.get(key, horizon) if trace.lap == lap else 0)
                trace.observe(digest)

    def _file(self, incident: Incident, state: State) -> None:
        running, key = self._running, incident.id
        is_new = key not in running.traces and (incident.lap, incident.start) > self._resumed_at
        if is_new and self._model.plant.has_traffic:
            self._wanting_packets[key] = incident
        traces = running.traces.setdefault(key, {})
        plots = []
        for subject in running.tracer.subjects(incident):
            if subject not in traces and len(traces) < _MOST_TRACES:
                traces[subject] = self._begun(incident, subject, state)
            if subject in traces:
                plots.append(_filled(running.tracer.plot(incident, traces[subject])))
        packets = self._packets(incident) if key in self._wanting_packets else None
        self._put(Case(incident, state, plots, packets))
        if state == "closed":
            del running.traces[key]
            self._wanting_packets.pop(key, None)

    def _put(self, case: Case) -> None:
        earlier = self.cases.get(case.incident.id, case)
        self.cases[case.incident.id] = replace(case, packets=case.packets or earlier.packets)

    def _begun(self, incident: Incident, subject: Subject, state: State) -> Trace:
        lead = self._running.tracer.lead(subject)
        laps = self.intake.laps
        start = max(incident.start - lead, laps[incident.lap][0] if incident.lap < len(laps) else 0)
        trace = Trace(subject, incident.lap, start, incident.start + lead // 2)
        is_running = state != "closed" and incident.lap == self._running.horizon[0]
        trace.reach(max(incident.end, self.horizon * is_running))
        for digest in self.recent.digests:
            trace.observe(digest)
        return trace

    def _packets(self, incident: Incident) -> bytes | None:
        hosts = []
        for device in incident.devices:
            with suppress(ValueError):  # An IPv6 host that has been forgotten has no address.
                hosts.append(self._model.plant.hosts.key(device))
        packets, can_grow = self.recent.capture(hosts, incident.start, f"Incident {incident.id}")
        if not can_grow or incident.start + PACKETS_AROUND < self.horizon:
            del self._wanting_packets[incident.id]
        return packets


def _gist(outline: list[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    """Each doubling of the findings is news, so that a flood of them is not a flood of writing."""
    return [(key, severity, findings.bit_length()) for key, severity, findings in outline]


def _filled(plot: Plot) -> Plot:
    """Without most of the time that has not come yet."""
    used = max((at for at, value in enumerate(plot.low) if value is not None), default=BUCKETS)
    last = max((end for _, end in plot.alarms), default=plot.start)
    used = max(used, (last - plot.start) * BUCKETS // (plot.end - plot.start))
    size = min(used + used // 20 + 2, BUCKETS)
    return plot._replace(
        end=plot.start + (plot.end - plot.start) * size // BUCKETS,
        low=plot.low[:size],
        high=plot.high[:size],
        written=plot.written[:size],
        expected=plot.expected[:size],
    )
