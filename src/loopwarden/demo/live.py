"""The end of the demo: the simulated day is played to a monitor, with a decoy and a console."""

import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loopwarden.assess.coverage.results import Coverage
from loopwarden.base.times import SECOND
from loopwarden.capture.containers import RECORD_HEADER, FrameFinder
from loopwarden.console.server import run_console
from loopwarden.decoy.server import Decoy, run_decoy
from loopwarden.demo.tour import Tour
from loopwarden.monitor.overview import show_coverage
from loopwarden.monitor.service import watch
from loopwarden.monitor.store import tokens
from loopwarden.monitor.store.database import Store

SPEED = 20  # Times real time.
_BACKLOG = 0.4  # The share of the day that has passed when the monitor starts.
_STEP_SECONDS = 0.5


@dataclass(frozen=True)
class Live:
    """The demo's running console and decoy."""

    address: str
    token: str
    decoy: Decoy
    seconds: float  # For which the plant will run.


@contextmanager
def running(tour: Tour, capture: Path, coverage: Coverage) -> Iterator[Live]:
    """Gives way once the monitor has caught up with the plant."""
    folder = tour.folder / "live"
    shutil.rmtree(folder / "state", ignore_errors=True)
    (folder / "captures").mkdir(mode=0o700, parents=True, exist_ok=True)
    plant, stop = _Replay(capture, folder / "captures/plant.pcap"), threading.Event()
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(folder / "state", create=True)))
        show_coverage(store, coverage.reading.source, list(coverage.records()))
        decoy = stack.enter_context(run_decoy(tour.spool, tour.like, modbus_port=0, enip_port=0))
        address = stack.enter_context(run_console(store.folder, port=0))
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(stop.set)
        monitor = pool.submit(
            watch, tour.model, store.folder, follow=folder / "captures", spool=tour.spool, stop=stop
        )
        pool.submit(plant.play, stop)
        while store.note("status", {}).get("latest", 0) < plant.backlog_end and not monitor.done():
            time.sleep(_STEP_SECONDS)
        if monitor.done():
            monitor.result()
        yield Live(address, tokens.issue(store, "demo", "engineer"), decoy, plant.seconds)


class _Replay:
    """Writes a capture out bit by bit, with its times moved so that it never runs ahead of now."""

    def __init__(self, capture: Path, output: Path) -> None:
        self._data, self._output = np.fromfile(capture, np.uint8), output
        frames, _ = FrameFinder().find(self._data)
        first, last = frames["time"][[0, -1]].tolist()
        self.seconds = (1 - _BACKLOG) * (last - first) / SECOND / SPEED
        shift = int(time.time() + self.seconds - last / SECOND)
        self._times = frames["time"] + shift * SECOND
        self._ends = frames["start"] + frames["captured"]
        # The header of a pcap record starts with the seconds.
        seconds = (self._times // SECOND).astype("<u4").view(np.uint8).reshape(-1, 4)
        self._data[frames["start"][:, None] - RECORD_HEADER + np.arange(4)] = seconds
        self.backlog_end = int(self._times[0] + _BACKLOG * (last - first))
        output.write_bytes(b"")

    def play(self, stop: threading.Event) -> None:
        started, written = time.monotonic(), 0
        while written < len(self._data) and not stop.wait(_STEP_SECONDS):
            now = self.backlog_end + int((time.monotonic() - started) * SPEED * SECOND)
            end = int(self._ends[np.searchsorted(self._times, now) - 1])
            with self._output.open("ab") as file:
                file.write(self._data[written:end].data)
            written = end
