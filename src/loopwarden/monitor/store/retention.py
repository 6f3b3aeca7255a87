"""Keeps the store within an age and a size."""

from loopwarden.monitor.store.database import Store

_AT_ONCE = 200
_OLDEST = f"SELECT id FROM incidents WHERE state = 'closed' {{}} ORDER BY stored LIMIT {_AT_ONCE}"
# What is missed least goes first.
_SACRIFICES = (
    f"DELETE FROM visits WHERE rowid IN (SELECT rowid FROM visits LIMIT {_AT_ONCE})",
    f"DELETE FROM evidence WHERE id IN ({_OLDEST.format('AND id IN (SELECT id FROM evidence)')})",
    f"DELETE FROM incidents WHERE id IN ({_OLDEST.format('')})",
    f"DELETE FROM refused WHERE rowid IN (SELECT rowid FROM refused LIMIT {_AT_ONCE})",
    f"DELETE FROM outbox WHERE number IN (SELECT number FROM outbox LIMIT {_AT_ONCE})",
)


def prune(store: Store, oldest: float, most_bytes: float) -> None:
    """`oldest` is an age of the monitor. Open incidents and the audit trail are always kept."""
    store.run("DELETE FROM outbox WHERE number <= (SELECT min(delivered) FROM cursors)")
    store.run("DELETE FROM incidents WHERE stored < ? AND state = 'closed'", oldest)
    for table in ("outbox", "refused", "visits"):
        store.run(f"DELETE FROM {table} WHERE stored < ?", oldest)
    for sacrifice in _SACRIFICES:
        while store.used_bytes() > most_bytes and store.run(sacrifice).rowcount:
            pass
