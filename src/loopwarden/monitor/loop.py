"""The monitor's loop.

Following a folder, incidents are stored only together with a checkpoint and the place in the files,
so after a crash nothing is lost or stored twice. If the checkpoint cannot be used, as after an
upgrade, the last window is read again. An interface cannot be: its incidents are stored at once,
and a restart begins afresh.
"""

import threading
import time

from loopwarden.base.pace import Pace
from loopwarden.monitor import overview
from loopwarden.monitor.analysis import Analysis
from loopwarden.monitor.commits import Committer
from loopwarden.monitor.housekeeping import Housekeeping
from loopwarden.monitor.revisions import Revisions
from loopwarden.monitor.sources.contract import Item, Source, Tick
from loopwarden.monitor.spool import SpoolFollower
from loopwarden.monitor.store import incidents
from loopwarden.monitor.store.database import Store

_POLL_SECONDS = 0.1
_IDLE_SECONDS = 1.0  # After this, a folder's last window is judged as it stands.


class MainLoop:
    """Reads, judges and commits, until it is told to stop."""

    def __init__(
        self,
        store: Store,
        revisions: Revisions,
        source: Source,
        spool_follower: SpoolFollower | None,
        committer: Committer,
        housekeeping: Housekeeping,
    ) -> None:
        self._store, self._revisions, self.source = store, revisions, source
        self._spool_follower, self._committer = spool_follower, committer
        self._housekeeping = housekeeping
        self._arrival = time.monotonic()
        self._is_idle, self._is_changed = False, True
        self._commits, self._lessons, self._polls = Pace(), Pace(), Pace(_POLL_SECONDS)
        self._resume()

    def _resume(self) -> None:
        """Go on with the model of the checkpoint, and then take up the present one."""
        stored, model = self._revisions.stored, self._revisions.model
        checkpoint = None if self.source.is_live or not stored else self._store.note("checkpoint")
        latest = 0 if self.source.is_live else self._store.note("status", {}).get("latest", 0)
        self._work = Analysis(stored if stored and checkpoint else model, checkpoint, latest)
        self._is_fresh = not self._work.is_resumed
        if self._is_fresh:
            self._work = Analysis(model, None, latest) if checkpoint else self._work
            for item in self.source.replay():
                self._work.take(item)
        if self._revisions.is_changed:
            self._take_up_model()

    def _take_up_model(self) -> None:
        """After other training, the old model finishes what it has been given."""
        earlier, model = self._work, self._revisions.model
        if earlier.can_revise(model):
            earlier.revise(model)
        else:
            self._housekeeping.health.check_clock(earlier.new_jumps())
            earlier.finish()
            self._work, self._is_fresh = Analysis(model, None, earlier.latest), True
            self._work.cases = earlier.cases
        if self._spool_follower:
            self._spool_follower.start_over()
        self._is_changed = True

    def run(self, stop: threading.Event, once: bool) -> None:
        # What was decided or taught while no monitor ran holds for the data that has waited.
        self._take_actions()
        while self._study() and once and not stop.is_set():
            pass
        self._commit()
        while not (stop.is_set() or (once and self._is_idle)):
            self._take_base()
            is_behind = self.source.is_live and self._read_interface()
            if not self.source.is_live and (once or self._polls.is_due):
                self._read_folder(stop, idle_seconds=0 if once else _IDLE_SECONDS)
            self._tend(stop)
            if not (is_behind or once):
                stop.wait(_POLL_SECONDS)
        if self.source.is_live:
            self._read_interface()
            self._work.finish()
        self._take_actions()
        self._commit()
        self._housekeeping.finish(self._work, self.source)

    def _read_interface(self) -> bool:
        """Whether more is waiting."""
        item = None
        for item in self.source.poll():
            self._take(item)
        return not isinstance(item, Tick)

    def _read_folder(self, stop: threading.Event, idle_seconds: float) -> None:
        item, listing = None, Pace(_POLL_SECONDS)
        for item in self.source.poll():
            self._take(item)
            self._arrival, self._is_changed, self._is_idle = time.monotonic(), True, False
            self._tend(stop)
            if stop.is_set():
                return
        if item is None:  # Listing a large folder takes its time.
            listing.rest()
            self._polls = listing
        if not self._is_idle and time.monotonic() - self._arrival >= idle_seconds:
            self._is_idle = self._is_changed = True

    def _take(self, item: Item) -> None:
        judged = self._work.intake.judged
        if self.source.out_of_view is not None:
            self._work.intake.timeline.out_of_view = self.source.out_of_view
        self._work.take(item)
        self._housekeeping.note(item, self._work.intake.judged - judged)

    def _take_actions(self) -> None:
        self._revisions.take_actions()
        self._work.revise(self._revisions.model)

    def _tend(self, stop: threading.Event) -> None:
        work, is_live = self._work, self.source.is_live
        if self._housekeeping.is_due:
            self._take_actions()
            self._housekeeping.tend(work, self.source)
        if self._lessons.is_due:
            with self._lessons:
                self._study()
        is_urgent = self._revisions.is_changed or (is_live and work.is_urgent)
        is_changed = self._is_changed or (is_live and bool(work.open_ids or work.cases))
        if (is_urgent and not self._committer.is_failing) or (
            (is_changed or is_urgent) and self._commits.is_due
        ):
            # Files can wait for the disk to have room. Packets cannot.
            while not (self._commit() or is_live or stop.wait(1)):
                self._housekeeping.tend(work, self.source)

    def _study(self) -> bool:
        """Whether the spool had anything new."""
        if not (self._spool_follower and self._spool_follower.study()):
            return False
        self._work.revise(self._revisions.model)
        self._is_changed = True
        return True

    def _take_base(self) -> None:
        if self._revisions.take_base():
            self._take_up_model()
            self.source.revise(self._revisions.model.plant)
            self._study()

    def _commit(self) -> bool:
        store, work, revisions = self._store, self._work, self._revisions

        def write() -> None:
            if self._is_fresh:
                incidents.keep_provisional(store)
                store.set_note("earlier_talks", store.note("talks", {}))
                store.set_note("plant", overview.of_plant(revisions.model.plant))
            revisions.save()
            if self._spool_follower:
                self._spool_follower.save(store, self._committer.age)
            store.set_note("checkpoint", None if self.source.is_live else work.checkpoint())
            self.source.save(store)

        with self._commits:
            self._housekeeping.health.check_clock(work.new_jumps())
            work.refresh()
            if self._is_idle:
                work.preview()
            if not self._committer.commit(write, work, revisions.number):
                if self.source.is_live:  # A folder waits instead, and so loses nothing.
                    work.shed()
                return False
        revisions.saved()
        self.source.saved()
        if self._spool_follower:
            self._spool_follower.saved()
        self._is_changed = self._is_fresh = False
        return True
