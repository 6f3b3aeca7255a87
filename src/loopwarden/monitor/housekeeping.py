"""The monitor's chores: health checks, heartbeats, the console's overview, and retention."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.base.files import replacing
from loopwarden.base.pace import Pace
from loopwarden.base.times import SECOND
from loopwarden.capture.merging import Chunk
from loopwarden.monitor import metrics, overview
from loopwarden.monitor.analysis import Analysis
from loopwarden.monitor.commits import Committer
from loopwarden.monitor.health import Health
from loopwarden.monitor.outputs import events
from loopwarden.monitor.revisions import Revisions
from loopwarden.monitor.sources.contract import Item, Source
from loopwarden.monitor.spool import SpoolFollower
from loopwarden.monitor.store.database import Store
from loopwarden.monitor.store.retention import prune
from loopwarden.pipeline.census import Census

_HEARTBEAT_SECONDS, _OVERVIEW_SECONDS = 60, 5
_DAY = 86_400


@dataclass
class Housekeeping:
    """Does each of the monitor's chores when it is due."""

    store: Store
    revisions: Revisions
    spool_follower: SpoolFollower | None
    committer: Committer
    health: Health
    keep_days: float
    most_bytes: float
    metrics_file: Path | None

    def __post_init__(self) -> None:
        self._packets = self._judged = self._shown = 0
        self._started = time.time_ns()
        self._checks, self._overviews = Pace(), Pace(_OVERVIEW_SECONDS)
        self._heartbeats = Pace(_HEARTBEAT_SECONDS)

    @property
    def is_due(self) -> bool:
        return self._checks.is_due

    def note(self, item: Item, judged: int) -> None:
        self._packets += len(item.frames) if isinstance(item, Chunk) else 0
        self._judged += judged
        if judged:
            self.health.note_arrival()

    def tend(self, work: Analysis, source: Source) -> None:
        with self._checks:
            self._check(work, source)
            self.committer.commit(self._status(work, source, is_running=True))
        if self._overviews.is_due:
            with self._overviews:
                self._publish(work)
        if self._heartbeats.is_due:
            with self._heartbeats:
                self.committer.tell([events.heartbeat(len(self.health.troubles))])

    def finish(self, work: Analysis, source: Source) -> None:
        self._check(work, source)
        self.committer.commit(self._status(work, source, is_running=False))
        self._publish(work)

    def _check(self, work: Analysis, source: Source) -> None:
        health = self.health
        health.check_arrivals(source, self.revisions.model.plant.window)
        if source.is_live:
            health.check_drops(source.drops)
            health.announce("downtime", [])
            health.announce("interface", source.notices)
        health.check_files("source" if source.is_live else "files", source.troubles)
        health.announce("lessons", self.revisions.notices)
        health.report("model", self.revisions.trouble)
        health.report(
            "detectors",
            "".join(f"{each}. " for each in self.revisions.model.notes()).strip() or None,
        )
        if self.spool_follower:
            health.check_files("spool", self.spool_follower.folder.troubles())
        health.check_mirror(work.intake.totals.tally())
        health.check_clock(work.new_jumps())
        health.check_disk(self.store.folder)
        for delivery in self.committer.deliveries:
            name, trouble = delivery.output.name, delivery.trouble
            health.report(name, trouble and f"Alerts wait for {name}: {trouble}.")
            if (refusal := delivery.refusal(self.store)) or f"refusals of {name}" in health.checks:
                health.report(f"refusals of {name}", refusal and f"The {refusal}.")

    def _status(self, work: Analysis, source: Source, is_running: bool) -> Callable[[], None]:
        status = {
            "time": time.time_ns(),
            "started": self._started,
            "running": is_running,
            "source": str(source),
            "latest": work.latest,
            "revision": self.revisions.number,
            "packets": self._packets,
            "judged": self._judged,
            "drops": source.drops,
            "checks": self.health.checks,
            "pauses": list(self.health.pauses),
            "has_spool": self.spool_follower is not None,
            "queued": {
                delivery.output.name: delivery.backlog(self.store)
                for delivery in self.committer.deliveries
            },
        }
        return lambda: self.store.set_note("status", status)

    def _publish(self, work: Analysis) -> None:
        census = work.intake.totals
        assert isinstance(census, Census)

        def write() -> None:
            prune(self.store, self.committer.age - self.keep_days * _DAY, self.most_bytes)
            if work.latest != self._shown and (values := overview.of_values(work.recent)):
                self.store.set_note("values", values)
                self.store.set_note(
                    "talks", overview.of_talks(census, self.store.note("earlier_talks"))
                )
                self._shown = work.latest

        self.committer.commit(write)
        # Its tables are capped, so a scan would keep later talks out of them for good.
        since = self.store.note("earlier_talks", {}).get("since") or census.first_time
        if since and abs(work.latest - since) > 7 * _DAY * SECOND:
            work.intake.totals = Census(census.hosts)
            self.committer.commit(lambda: self.store.set_note("earlier_talks", {}))
        if self.metrics_file:
            self._write_metrics(self.metrics_file)

    def _write_metrics(self, path: Path) -> None:
        try:
            with replacing(path) as file:
                file.write(metrics.exposition(self.store))
            path.chmod(0o644)  # For the exporter. It names no tag and no device.
        except (InputError, OSError) as error:
            self.health.report("metrics", f"The metrics cannot be written: {error}.")
        else:
            self.health.report("metrics", None)
