"""The list of a monitor's revisions of the model. Their files lie beside the database."""

import sqlite3
import time

from loopwarden.monitor.store.database import Store


def latest_revision(store: Store) -> int:
    """Its number, or 0 if there is none."""
    return int(store.value("SELECT max(number) FROM revisions") or 0)


def recent_revisions(store: Store, most: int) -> list[sqlite3.Row]:
    return store.run("SELECT * FROM revisions ORDER BY number DESC LIMIT ?", most).fetchall()


def add_revision(store: Store, number: int, reason: str) -> None:
    insert = "INSERT INTO revisions (number, time, reason) VALUES (?, ?, ?)"
    store.run(insert, number, time.time_ns(), reason)
