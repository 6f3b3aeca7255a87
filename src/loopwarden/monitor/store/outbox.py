"""The queue of events, and how far each output has got in it."""

import json

from loopwarden.monitor.outputs.events import Event
from loopwarden.monitor.store.database import Store


def add(store: Store, event: Event, age: float) -> None:
    store.run("INSERT INTO outbox (stored, event) VALUES (?, ?)", age, json.dumps(event))


def after(store: Store, number: int, most: int) -> list[tuple[int, Event]]:
    """The next events, each with its number."""
    query = "SELECT number, event FROM outbox WHERE number > ? ORDER BY number LIMIT ?"
    return [(own, json.loads(event)) for own, event in store.run(query, number, most)]


def count_after(store: Store, number: int) -> int:
    return int(store.value("SELECT count(*) FROM outbox WHERE number > ?", number))


def delivered(store: Store, output: str) -> int:
    """The number of the last event that an output has received."""
    return int(store.value("SELECT delivered FROM cursors WHERE output = ?", output) or 0)


def note_delivered(store: Store, output: str, number: int) -> None:
    store.run("REPLACE INTO cursors (output, delivered) VALUES (?, ?)", output, number)


def set_outputs(store: Store, names: list[str]) -> None:
    """An output that is new gets all that is still queued, so a mistyped address loses nothing."""
    with store.transaction():
        start = store.value("SELECT min(delivered) FROM cursors") or 0
        for name in names:
            store.run(
                "INSERT OR IGNORE INTO cursors (output, delivered) VALUES (?, ?)", name, start
            )
        if names:
            store.run(
                "DELETE FROM cursors WHERE output NOT IN (SELECT value FROM json_each(?))",
                json.dumps(names),
            )
