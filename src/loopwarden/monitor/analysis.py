"""Judges a monitor's data as `detect` would, and gathers each incident's evidence."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from loopwarden.base import snapshots
from loopwarden.base.arrays import NONE, Array
from loopwarden.base.times import SECOND
from loopwarden.capture.merging import Chunk
from loopwarden.core.incidents import Incident, Interval
from loopwarden.core.rows import Rows
from loopwarden.core.tables import PACKET, Batch, Transport
from loopwarden.model.contents import Model
from loopwarden.monitor.evidence import Dossier
from loopwarden.monitor.recent import PACKETS_AROUND, Recent
from loopwarden.monitor.sources.contract import Item, Replay, Tick
from loopwarden.monitor.store.incidents import Case, State
from loopwarden.pipeline.census import Census
from loopwarden.pipeline.checkpoints import constants_of
from loopwarden.pipeline.correlation import END
from loopwarden.pipeline.intake import Intake
from loopwarden.pipeline.judging import Judge
from loopwarden.pipeline.traces import Tracer
from loopwarden.windows.clock import ClockJump
from loopwarden.windows.timeline import Block, Records

_SET_BACK = 10 * SECOND
_MOST_UNSTORED, _MOST_WITH_EVIDENCE = 2000, 100  # Plots and packets take up to 1 MB each.


@dataclass
class _Running:
    """All that a checkpoint holds."""

    intake: Intake
    judge: Judge
    tracer: Tracer
    latest: int  # The time of the latest record, or that which an earlier run reached.
    dossiers: dict[str, Dossier] = field(default_factory=dict)  # Of open incidents.
    horizon: tuple[int, int] = (0, 0)
    has_begun: bool = False


class Analysis:
    """Judges what a monitor reads, and keeps each changed incident ready to be stored."""

    def __init__(self, model: Model, checkpoint: bytes | None = None, latest: int = 0) -> None:
        """Without a checkpoint that fits, it starts afresh after the time `latest`."""
        self._model, self._plant = model, model.plant
        restored = snapshots.restore(checkpoint, self._constants()) if checkpoint else None
        self.is_resumed = restored is not None
        self._running: _Running = restored or self._start(latest)
        self.recent = Recent()
        self.cases: dict[str, Case] = {}  # Those that have changed since they were stored.
        self.is_urgent = False  # One of them is news.
        self._sizes = self._open_sizes()
        self._jumps, self._jump_count = (
            list[ClockJump](),
            self.intake.timeline.clock.report().jump_count,
        )
        # The packets before a checkpoint are gone, and those stored of them must not be replaced.
        self._resumed_at = self._running.horizon[0], self.latest * self.is_resumed

    def _start(self, latest: int) -> _Running:
        plant = self._plant
        intake = Intake(plant, plant.hosts if plant.has_traffic else None, Census(plant.hosts))
        return _Running(intake, Judge(self._model, plant.has_traffic), Tracer(self._model), latest)

    def _constants(self) -> list[object]:
        return constants_of(replace(self._model, plant=self._plant))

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
        return set(self._running.dossiers)

    def checkpoint(self) -> bytes:
        return snapshots.take(self._running, self._constants())

    def can_revise(self, model: Model) -> bool:
        """Whether `model` rests on the very training that is in use."""
        return model.plant.profiles is self._plant.profiles

    def revise(self, model: Model) -> None:
        if model is not self._model:
            self._model = model
            for incident in self._running.judge.revise(model):
                self._file(incident, "closed")

    def new_jumps(self) -> list[ClockJump]:
        """The gaps and steps back in the data since the last call, or the last of many."""
        clock = self.intake.timeline.clock.report()
        unseen = min(clock.jump_count - self._jump_count, len(clock.jumps))
        is_listed = clock.jump_count == len(clock.jumps)
        jumps = [
            *self._jumps,
            *clock.jumps[len(clock.jumps) - (unseen if is_listed else unseen > 0) :],
        ]
        self._jumps, self._jump_count = [], clock.jump_count
        return jumps

    def take(self, item: Item) -> None:
        if isinstance(item, Rows):
            self._push(item, item.times)
        elif isinstance(item, Chunk | Replay):
            chunk = item.chunk if isinstance(item, Replay) else item
            frames = chunk.frames
            for batch in self.intake.decode(chunk, is_counted=chunk is item):
                own, frames = np.split(frames, [len(batch.packets)])
                self.recent.add_packets(chunk.data, own, batch.packets)
                if isinstance(item, Replay):
                    first = int(np.argmax(np.append(own["time"] >= item.unjudged_from, True)))
                    batch = batch.part(first, len(own))
                self._push(batch, batch.packets["time"])
        elif self._running.has_begun:
            self._tick(item)

    def _push(self, records: Records, times: Array) -> None:
        if not len(times):
            return
        running, first = self._running, int(times[0])
        is_far = abs(first - running.latest) > self.intake.timeline.clock.gap
        if running.latest and is_far and not running.has_begun:
            self._jumps.append(ClockJump(running.latest, first))
        running.latest, running.has_begun = int(times[-1]), True
        self._advance(self.intake.push(records))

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
        twin = type(self)(replace(self._model, plant=self._plant), self.checkpoint())
        twin.recent, twin._resumed_at = copy.copy(self.recent), self._resumed_at
        twin.recent.digests = self.recent.digests.copy()
        twin.finish()
        for key, case in twin.cases.items():
            self._put(replace(case, state="open" if key in self.open_ids else "provisional"))

    def refresh(self) -> None:
        """Bring the cases of the open incidents up to date."""
        for excuse, growing in self._running.judge.open():
            news, retired = tuple(growing.pacer.news), growing.retire(self.horizon)
            self._file(replace(growing.so_far(), maintenance=excuse, news=news), "open", retired)

    def shed(self) -> None:
        """Bound what waits for the store. The earliest lose their evidence first."""
        self.cases = dict([*self.cases.items()][-_MOST_UNSTORED:])
        for key in [*self.cases][:-_MOST_WITH_EVIDENCE]:
            self.cases[key] = replace(self.cases[key], plots=[], captures={})

    def _advance(self, blocks: Iterable[Block]) -> None:
        running = self._running
        for block in blocks:
            digest, running.horizon = running.tracer.digest(block), block.horizon
            self.recent.add_digest(digest)
            closed = running.judge.advance(block)
            ends = {incident.id: incident.end for incident in closed}
            for key, dossier in (
                running.dossiers.items() if len(digest.windows) or len(digest.writes) else ()
            ):
                dossier.observe(digest, block.horizon[0], ends.get(key, self.horizon))
            for incident in closed:
                self._file(incident, "closed")
            has_news = any(each.pacer.news for _, each in running.judge.open())
            self.is_urgent |= bool(closed) or has_news
            sizes, self._sizes = self._sizes, self._open_sizes()
            moments = (each.moments[0] for each in running.dossiers.values() if each.moments)
            is_due = any(moment + PACKETS_AROUND < self.horizon for moment in moments)
            if has_news or is_due or sizes != self._sizes:
                self.refresh()

    def _open_sizes(self) -> dict[str, int]:
        return {each.id: each.size for _, each in self._running.judge.open()}

    def _file(self, incident: Incident, state: State, retired: Sequence[Interval] = ()) -> None:
        running, laps = self._running, self.intake.laps
        dossier = running.dossiers.setdefault(incident.id, Dossier())
        is_running = state != "closed" and incident.lap == running.horizon[0]
        earliest = laps[incident.lap][0] if incident.lap < len(laps) else 0
        shown = earliest, max(incident.end, self.horizon * is_running)
        plots, captures = dossier.plots(incident, running.tracer, self.recent, shown), {}
        if self._plant.has_traffic:
            if incident.lap == self._resumed_at[0]:
                dossier.give_up_before(self._resumed_at[1])
            now = self.horizon if is_running else END[0]
            captures = dossier.captures(incident, self._plant.hosts, self.recent, now)
        self._put(Case(incident, state, plots, captures, retired))
        if state == "closed":
            del running.dossiers[incident.id]

    def _put(self, case: Case) -> None:
        if earlier := self.cases.get(case.incident.id):
            case = replace(
                case,
                incident=replace(case.incident, news=earlier.incident.news + case.incident.news),
                captures=earlier.captures | case.captures,
                retired=[*earlier.retired, *case.retired],
            )
        self.cases[case.incident.id] = case
