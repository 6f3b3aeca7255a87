"""Writes the monitor's work to the store, a transaction at a time, and tells the outputs.

While the store cannot be written, all stays in memory for the next attempt, and alerts go straight
to the outputs.
"""

import time
from collections.abc import Callable, Iterable

from loopwarden.base.errors import InputError
from loopwarden.monitor.analysis import Analysis
from loopwarden.monitor.health import Health
from loopwarden.monitor.outputs import events
from loopwarden.monitor.outputs.delivery import Delivery
from loopwarden.monitor.store import incidents, outbox
from loopwarden.monitor.store.database import Store, StoreError

_MOST_UNSTORED = 2000  # Events of health.


class Committer:
    """Stores the monitor's work and queues its events, in one transaction."""

    def __init__(
        self,
        store: Store,
        deliveries: list[Delivery],
        health: Health,
        listener: Callable[[events.Event], None],
    ) -> None:
        self._store, self.deliveries, self._health = store, deliveries, health
        self._listener = listener
        self.is_failing = self._is_owing = False
        self._born = time.monotonic() - store.note("age", 0.0)
        self._told: dict[str, None] = {}  # The ids of events that went out unstored.

    @property
    def age(self) -> float:
        """For how many seconds monitors have run on this store."""
        return float(time.monotonic() - self._born)

    def commit(
        self, write: Callable[[], None], work: Analysis | None = None, revision: int = 0
    ) -> bool:
        """Store all that `write` writes and the cases of `work`, or nothing."""
        store, news = self._store, list(self._health.news)
        try:
            with store.transaction():
                write()
                if work:
                    for case in sorted(work.cases.values(), key=lambda each: each.incident.start):
                        news += incidents.save(store, case, revision, self.age)
                    news += incidents.close_others(store, work.open_ids, work.horizon)
                for event in news if self.deliveries else ():
                    outbox.add(store, event, self.age)
                store.set_note("age", self.age)
        except (StoreError, OSError, InputError) as error:
            self.is_failing, self._is_owing = True, self._is_owing or work is not None
            self._health.note_writing(error)
            self._tell_unstored(work)
            return False
        self._health.news.clear()
        for event in news:
            if event["event"]["id"] not in self._told:
                self._listener(event)
        if work:
            work.cases, work.is_urgent, self._told = {}, False, {}
        # A small note may fit where the incidents do not.
        self._is_owing &= work is None
        self.is_failing = self._is_owing
        if not self.is_failing:
            self._health.note_writing(None)
        for delivery in self.deliveries:
            delivery.wake()
        return True

    def _tell_unstored(self, work: Analysis | None) -> None:
        unstored = [case.incident for case in work.cases.values()] if work else []
        raised = [each for each in unstored if each.maintenance is None]
        alerts = (events.of_news(each, news) for each in raised for news in each.news)
        self.tell([*self._health.news, *alerts])
        if work:
            work.is_urgent = False
        del self._health.news[:-_MOST_UNSTORED]

    def tell(self, news: Iterable[events.Event]) -> None:
        for event in news:
            if event["event"]["id"] not in self._told:
                self._told[event["event"]["id"]] = None
                self._listener(event)
                for delivery in self.deliveries:
                    delivery.send_unstored(event)
        self._told = dict.fromkeys([*self._told][-4 * _MOST_UNSTORED :])
