"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from loopwarden.base.progress import Advance, Progress
from loopwarden.cli.output import note

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def shown() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Lines().start
        return
    from rich import console, progress

    columns = progress.SpinnerColumn(), *progress.Progress.get_default_columns()
    screen = console.Console(stderr=True)
    with progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting (the first run compiles)", total=None)

        def start(stage: str, size: int) -> Advance:
            bar.reset(task, description=stage, total=size)
            return partial(bar.advance, task)

        yield start


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def start(self, stage: str, size: int) -> Advance:
        done = 0

        def advance(step: int) -> None:
            nonlocal done
            done += step
            if time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
                self._last = time.monotonic()
                note(f"{stage}: {min(done / max(size, 1), 1):.0%}")

        return advance
