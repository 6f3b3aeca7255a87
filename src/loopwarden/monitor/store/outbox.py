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
            _queue_again(store)


def set_aside(store: Store, output: str, event: Event, cause: str) -> None:
    """Keep an event that an output will not take, so that it holds up no other."""
    insert = "INSERT INTO refused (output, stored, cause, event) VALUES (?, ?, ?, ?)"
    store.run(insert, output, store.note("age", 0.0), cause, json.dumps(event))


def set_aside_for(store: Store, output: str) -> list[tuple[int, Event]]:
    rows = store.run("SELECT rowid, event FROM refused WHERE output = ? ORDER BY rowid", output)
    return [(number, json.loads(event)) for number, event in rows]


def forget_refusal(store: Store, number: int) -> None:
    store.run("DELETE FROM refused WHERE rowid = ?", number)


def refusals(store: Store, output: str) -> tuple[int, str | None]:
    """How many events are set aside, and why the last was."""
    query = "SELECT count(*), cause, max(rowid) FROM refused WHERE output = ?"
    count, cause, _ = store.run(query, output).fetchone()
    return count, cause


def _queue_again(store: Store) -> None:
    """What was set aside for an output that has since been replaced is offered to the new."""
    gone = "FROM refused WHERE output NOT IN (SELECT output FROM cursors)"
    store.run(f"INSERT INTO outbox (stored, event) SELECT stored, event {gone} ORDER BY rowid")
    store.run(f"DELETE {gone}")
