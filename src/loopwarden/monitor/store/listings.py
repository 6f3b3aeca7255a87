"""What the console's pages and the metrics ask of the store."""

import json
import sqlite3
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from loopwarden.base.times import SECOND, nanoseconds
from loopwarden.core.incidents import Interval, Severity
from loopwarden.monitor.store.database import Store
from loopwarden.pipeline.traces import Plot

PAGE = 50
_STALE = 30 * SECOND
_IS_OPEN, _IS_RAISED = "state IN ('open', 'provisional')", "excuse IS NULL"
_IS_NEW = f"{_IS_RAISED} AND acknowledged IS NULL AND accepted IS NULL"
STATES = {
    "": _IS_RAISED,
    "open": f"{_IS_OPEN} AND {_IS_RAISED}",
    "new": _IS_NEW,
    "acknowledged": "acknowledged IS NOT NULL",
    "accepted": "accepted IS NOT NULL",
    "excused": "excuse IS NOT NULL",
}


class Listing(NamedTuple):
    """One page of a longer list."""

    rows: list[Any]
    page: int
    total: int

    @property
    def pages(self) -> int:
        return max(-(-self.total // PAGE), 1)


def page_of(filters: Mapping[str, str], total: int) -> int:
    wanted = filters.get("page", "")[:9]
    return max(min(int(wanted) if wanted.isdecimal() else 1, -(-total // PAGE)), 1)


def sliced(rows: list[Any], filters: Mapping[str, str]) -> Listing:
    page = page_of(filters, len(rows))
    return Listing(rows[(page - 1) * PAGE :][:PAGE], page, len(rows))


def _paged(
    store: Store,
    table: str,
    order: str,
    filters: Mapping[str, str],
    where: str = "1",
    *values: object,
) -> Listing:
    """The latest first. Only rows' numbers are sorted, so that a late page is as quick."""
    total = store.value(f"SELECT count(*) FROM {table} WHERE {where}", *values)
    page = page_of(filters, total)
    chosen = f"SELECT rowid FROM {table} WHERE {where} ORDER BY {order} DESC LIMIT {PAGE} OFFSET ?"
    query = f"SELECT * FROM {table} WHERE rowid IN ({chosen}) ORDER BY {order} DESC"
    rows = store.run(query, *values, (page - 1) * PAGE).fetchall() if total else []
    return Listing(rows, page, total)


def incidents(store: Store, filters: Mapping[str, str]) -> Listing:
    tests: list[tuple[str, object]] = []
    if (severity := filters.get("severity", "").upper()) in Severity.__members__:
        tests.append(("severity >= ?", int(Severity[severity])))
    if detector := filters.get("detector"):
        tests.append(("instr(detectors, ?)", detector))
    if text := filters.get("q", "").strip()[:200]:
        pattern = "".join(f"\\{char}" if char in "%_\\" else char for char in text)
        tests.append(("id || ' ' || names || ' ' || summary LIKE ? ESCAPE '\\'", f"%{pattern}%"))
    for name, test, days in (("from", "end >= ?", 0), ("to", "start < ?", 1)):
        with suppress(ValueError, OverflowError):
            day = datetime.fromisoformat(filters.get(name, "")).replace(tzinfo=UTC)
            tests.append((test, float(nanoseconds(day + timedelta(days)))))  # Any year fits.
    where = " AND ".join([STATES.get(filters.get("state", ""), _IS_RAISED), *(t for t, _ in tests)])
    return _paged(store, "incidents", "start", filters, where, *(value for _, value in tests))


def status(store: Store) -> dict[str, Any]:
    found: dict[str, Any] = store.note("status", {})
    is_alive = found.get("running") and abs(time.time_ns() - found["time"]) < _STALE
    troubles = [trouble for trouble in found.get("checks", {}).values() if trouble]
    return found | {"is_alive": bool(is_alive), "troubles": troubles}


def counts(store: Store) -> dict[str, int]:
    return {
        name: store.value(f"SELECT count(*) FROM incidents WHERE {STATES[name]}")
        for name in ("open", "new")
    }


def latest(store: Store, state: str, most: int) -> list[sqlite3.Row]:
    order = "severity DESC, start DESC" if state == "open" else "start DESC"
    query = f"SELECT * FROM incidents WHERE {STATES[state]} ORDER BY {order} LIMIT ?"
    return store.run(query, most).fetchall()


def incident(store: Store, key: str) -> sqlite3.Row | None:
    query = """SELECT incidents.*, record, rules, plots,
            EXISTS (SELECT 1 FROM packets WHERE packets.id = incidents.id) AS has_packets
        FROM incidents JOIN details USING (id) LEFT JOIN evidence USING (id) WHERE id = ?"""
    row: sqlite3.Row | None = store.run(query, key).fetchone()
    return row


def plots(row: sqlite3.Row) -> list[Plot]:
    return (
        [Plot(**each) for each in json.loads(zlib.decompress(row["plots"]))] if row["plots"] else []
    )


def packets(store: Store, key: str) -> bytes:
    """One pcapng file, with a section for each moment of the incident."""
    rows = store.run("SELECT capture FROM packets WHERE id = ? ORDER BY time", key)
    return b"".join(zlib.decompress(capture) for (capture,) in rows)


def latest_facts(store: Store, key: str, most: int) -> list[sqlite3.Row]:
    query = "SELECT time, sentence FROM facts WHERE id = ? ORDER BY time DESC LIMIT ?"
    return store.run(query, key, most).fetchall()


def visits(store: Store, filters: Mapping[str, str]) -> Listing:
    listing = _paged(store, "visits", "start", filters)
    return listing._replace(rows=[json.loads(row["record"]) for row in listing.rows])


def audit_trail(store: Store, filters: Mapping[str, str]) -> Listing:
    return _paged(store, "actions", "number", filters)


def intervals(store: Store, start: int, end: int) -> dict[Severity, list[Interval]]:
    """By severity, the gravest first: the times of the latest incidents between two times."""
    found: dict[Severity, list[Interval]] = {each: [] for each in sorted(Severity, reverse=True)}
    query = f"""SELECT severity, start, end FROM incidents
        WHERE end >= ? AND start <= ? AND {_IS_RAISED} ORDER BY start DESC LIMIT 2000"""
    for severity, first, last in store.run(query, start, end).fetchall()[::-1]:
        found[Severity(severity)].append((first, last))
    return found


def open_by_severity(store: Store) -> dict[Severity, int]:
    query = f"SELECT severity, count(*) FROM incidents WHERE {STATES['open']} GROUP BY severity"
    counts = dict(store.run(query).fetchall())
    return {severity: counts.get(severity, 0) for severity in Severity}
