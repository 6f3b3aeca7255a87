"""Whether the monitor itself can be trusted. Each check alerts when it fails and when it mends."""

import shutil
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from loopwarden.base.text import counted, duration
from loopwarden.base.times import SECOND, iso_seconds
from loopwarden.monitor.outputs import events
from loopwarden.monitor.sources.contract import Source
from loopwarden.monitor.store.database import is_damage
from loopwarden.pipeline.mirror import Tally
from loopwarden.pipeline.reading import jump_note
from loopwarden.windows.clock import ClockJump

_QUIET_INTERFACE, _OVERDUE_FOLDER, _OVERDUE_PAUSES = 60.0, 900.0, 3
_CLOCK_STEP = 5.0  # Seconds. Time servers correct a clock by far less.
_NOTED_JUMPS, _MIRROR_PACKETS = 3, 1000
_LEAST_FREE_BYTES = 64 << 20
_LINGERING_SECONDS = 300  # For which something that happened once stays on show.


class Health:
    """The present result of each health check, and the events for those that changed."""

    def __init__(self, overdue: float | None, status: Mapping[str, Any]) -> None:
        """`status` is as the last run left it."""
        self.checks: dict[str, str | None] = {}  # The trouble of each that fails.
        self.news: list[events.Event] = []
        self._overdue, self._earlier = overdue, dict(status.get("checks", {}))
        self._arrival, self.pauses = time.monotonic(), deque[float](status.get("pauses", ()), 20)
        self._offset = time.time() - time.monotonic()
        self._drops, self._tally = 0, Tally()
        self._failing: dict[str, set[str]] = {}  # The files of each check.
        self._until: dict[str, float] = {}
        self._is_unwritable = self._has_arrived = False

    @property
    def troubles(self) -> dict[str, str]:
        return {check: trouble for check, trouble in self.checks.items() if trouble}

    def report(self, check: str, trouble: str | None) -> None:
        if bool(trouble) != bool(self.checks.get(check) or self._earlier.pop(check, None)):
            self.news.append(events.of_health(check, trouble))
        self.checks[check] = trouble

    def note_arrival(self) -> None:
        if (pause := time.monotonic() - self._arrival) > 1:
            self.pauses.append(pause)
        self._arrival, self._has_arrived = self._arrival + pause, True

    def check_arrivals(self, source: Source, window: int) -> None:
        least = max(_QUIET_INTERFACE if source.is_live else _OVERDUE_FOLDER, 3 * window / SECOND)
        usual = sorted(self.pauses)[len(self.pauses) // 2] if len(self.pauses) > 2 else 0
        limit = self._overdue or max(least, _OVERDUE_PAUSES * usual * (not source.is_live))
        quiet = time.monotonic() - self._arrival
        trouble = f"Nothing of this plant has come from {source} for {duration(quiet)}."
        check = "traffic" if source.is_live else "arrivals"
        if quiet > limit:
            self.report(check, trouble)
        elif self._has_arrived:
            self.report(check, None)
        else:  # A restart mends nothing.
            self.report(check, self.checks.get(check) or self._earlier.get(check))

    def check_drops(self, drops: int) -> None:
        if drops > self._drops:
            self._drops, self._until["drops"] = drops, time.monotonic() + _LINGERING_SECONDS
            lost = counted(drops, "packet")
            self.report("drops", f"The kernel has dropped {lost}, which were not judged.")
        else:
            self.announce("drops", [])

    def check_mirror(self, tally: Tally) -> None:
        """By what has come since the last time that there was enough to tell."""
        recent = tally.since(self._tally) if tally.packets >= self._tally.packets else tally
        if recent.packets >= _MIRROR_PACKETS:
            self._tally = tally
            self.report("mirror", "".join(f"{each}." for each in recent.faults()) or None)

    def check_clock(self, jumps: Sequence[ClockJump]) -> None:
        """Of the machine, and of the data, which has had these jumps since the last check."""
        offset = time.time() - time.monotonic()
        step, self._offset = offset - self._offset, offset
        notes = [f"{jump_note(each)}." for each in jumps[:_NOTED_JUMPS]]
        notes += [f"And {len(jumps) - _NOTED_JUMPS:,} more."] * (len(jumps) > _NOTED_JUMPS)
        if abs(step) > _CLOCK_STEP:
            way = "forward" if step > 0 else "back"
            notes.append(f"This machine's clock jumped {way} by {duration(abs(step))}.")
        self.announce("clock", notes)

    def note_downtime(self, status: Mapping[str, Any]) -> None:
        """For a monitor of an interface, which cannot catch up."""
        if since := status.get("time"):
            now = time.time_ns()
            down = f"The monitor was down for {duration(max(now - since, 0) / SECOND)}"
            when = f"from {iso_seconds(since)} to {iso_seconds(now)}"
            self.announce("downtime", [f"{down}, {when}. That traffic was not judged."])

    def announce(self, check: str, notes: list[str]) -> None:
        """Tell of things that happened once, even if the check is failing already."""
        if notes:
            self._until[check] = time.monotonic() + _LINGERING_SECONDS
            self.checks[check] = " ".join(notes)
            self.news.append(events.of_health(check, self.checks[check]))
            self._earlier.pop(check, None)
            notes.clear()
        elif time.monotonic() > self._until.get(check, 0):
            self.report(check, None)

    def check_disk(self, folder: Path) -> None:
        free = shutil.disk_usage(folder).free
        trouble = f"The disk of {folder} is almost full: {free >> 20} MB are free."
        if not self._is_unwritable:
            self.report("disk", trouble if free < _LEAST_FREE_BYTES else None)

    def note_writing(self, error: Exception | None) -> None:
        self._is_unwritable = error is not None
        if error:
            cause = getattr(error, "strerror", None) or error
            rest = (
                "Restore state.db, or move it away"
                if is_damage(error)
                else "What is stored is safe"
            )
            self.report("disk", f"Nothing new can be stored ({cause}). {rest}.")

    def check_files(self, check: str, troubles: Mapping[str, str]) -> None:
        """A further file that fails is news too."""
        fresh = [name for name in troubles if name not in self._failing.get(check, ())]
        first, *others = [troubles[name] for name in dict.fromkeys([*fresh, *troubles])] or [""]
        more = f" ({counted(len(others), 'other file')} too)" if others else ""
        if fresh and self.checks.get(check):
            self.checks[check] = None
        self.report(check, f"{first}{more}." if first else None)
        self._failing[check] = set(troubles)
