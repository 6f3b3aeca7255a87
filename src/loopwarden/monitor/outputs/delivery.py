"""Delivers the stored queue to one output, at least once, on a thread of its own."""

import threading
import time
from collections import deque
from contextlib import suppress
from itertools import islice

from loopwarden.base.errors import InputError
from loopwarden.base.text import counted
from loopwarden.monitor.outputs.contract import BusyError, Destination, RefusedError
from loopwarden.monitor.outputs.events import Event
from loopwarden.monitor.store import outbox
from loopwarden.monitor.store.database import Store, StoreError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0
_MOST_UNSTORED = 10_000


class Delivery:
    """Sends the queue to one output, and tries again until that has it."""

    def __init__(self, output: Destination, store: Store) -> None:
        self.output, self._folder = output, store.folder
        self.trouble: str | None = None
        self.delivered = outbox.delivered(store, output.name)
        self._set_aside, self._deadline = deque(outbox.set_aside_for(store, output.name)), 0.0
        self._unstored = deque[Event]()
        self._heartbeat: list[Event] = []
        self._wake, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="delivery", daemon=True)
        self._thread.start()

    def backlog(self, store: Store) -> int:
        """The events that wait."""
        return outbox.count_after(store, self.delivered) + len(self._unstored)

    def refusal(self, store: Store) -> str | None:
        """What was set aside, in words."""
        count, cause = outbox.refusals(store, self.output.name)
        events = counted(count, "event")
        return f"{self.output.name} refused {events}, now set aside: {cause}" if count else None

    def wake(self) -> None:
        self._wake.set()

    def send_unstored(self, event: Event) -> None:
        """For what the store cannot take. Of heartbeats, only the latest is worth sending."""
        if event["event"]["action"] == "heartbeat":
            self._heartbeat = [event]
        elif len(self._unstored) < _MOST_UNSTORED:
            self._unstored.append(event)
        self.wake()

    def stop(self, seconds: float) -> None:
        """Make one more attempt within this time. What is left stays queued for the next run."""
        self._deadline = self._deadline or time.monotonic() + seconds
        self._stop.set()
        self.wake()

    def join(self) -> None:
        self._thread.join(max(self._deadline - time.monotonic(), 0))

    def _run(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            self._wake.clear()
            is_last = self._stop.is_set()
            try:
                self._offer_again()
                while self._deliver():
                    self.trouble, pause = None, _FIRST_PAUSE
            except BusyError as error:
                self.trouble, is_last = str(error), False
                if not self._wait_until(time.monotonic() + max(error.seconds, _FIRST_PAUSE)):
                    return
            except Exception as error:  # Whatever it is, health must show it and delivery go on.
                self.trouble = getattr(error, "strerror", None) or str(error) or repr(error)
                self._stop.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._wake.wait(0 if is_last else None)
            if is_last:
                return

    def _wait_until(self, moment: float) -> bool:
        """Returns False if the monitor must have stopped by then."""
        if self._stop.wait(moment - time.monotonic()) and self._deadline < moment:
            return False
        time.sleep(max(moment - time.monotonic(), 0))
        return True

    def _offer_again(self) -> None:
        """What earlier runs set aside is tried once more, since the receiver may be mended."""
        while self._set_aside:
            number, event = self._set_aside[0]
            with suppress(RefusedError):
                self.output.send([event])
                with suppress(InputError), Store(self._folder) as store:
                    outbox.forget_refusal(store, number)
            self._set_aside.popleft()

    def _send(self, events: list[Event]) -> None:
        try:
            self.output.send(events)
        except RefusedError as error:
            if events[0]["event"]["action"] != "heartbeat":
                with Store(self._folder) as store:
                    outbox.set_aside(store, self.output.name, events[0], str(error))

    def _queued(self) -> list[tuple[int, Event]]:
        try:
            with Store(self._folder) as store:
                return outbox.after(store, self.delivered, self.output.batch)
        except InputError:
            if self._unstored or self._heartbeat:  # They need no store.
                return []
            raise

    def _deliver(self) -> bool:
        if rows := self._queued():
            self._send([event for _, event in rows])
            self.delivered = rows[-1][0]
            with suppress(InputError), Store(self._folder) as store:  # At worst they go again.
                outbox.note_delivered(store, self.output.name, self.delivered)
        elif events := list(islice(self._unstored.copy(), self.output.batch)):
            self._send(events)
            for _ in events:
                self._unstored.popleft()
        elif events := self._heartbeat:
            self._send(events)
            self._heartbeat = []
        return bool(rows or events)


def deliveries_for(outputs: list[Destination], store: Store) -> list[Delivery]:
    with suppress(StoreError):  # The disk may be full.
        outbox.set_outputs(store, [output.name for output in outputs])
    return [Delivery(output, store) for output in outputs]
