"""Incidents in the store, with the data around them."""

import json
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from loopwarden.base.files import PathName
from loopwarden.base.times import iso
from loopwarden.core.acceptance import rules_for
from loopwarden.core.incidents import Incident, Interval, News, union
from loopwarden.monitor.outputs import events
from loopwarden.monitor.store.database import Store
from loopwarden.pipeline.summary import alert_text

if TYPE_CHECKING:
    from loopwarden.pipeline.traces import Plot

# A provisional incident rests on a window that the next file may still add to.
State = Literal["provisional", "open", "closed"]


_MOST_CAPTURES = 100  # Of one incident. The first and the latest are kept.


@dataclass(frozen=True)
class Case:
    """An incident with what it has gained since it was last stored."""

    incident: Incident  # With the news that is yet to be told.
    state: State
    plots: "list[Plot]"
    captures: dict[int, bytes] = field(default_factory=dict)  # As pcapng, by the time each is of.
    retired: Sequence[Interval] = ()  # Old alarms, which the incident no longer holds.


def save(store: Store, case: Case, revision: int, age: float) -> list[events.Event]:
    """Returns what outputs should be told.

    A severity that rests on the last window comes and goes with it, so the row keeps the highest
    until the incident closes.
    """
    incident, record = case.incident, case.incident.record()
    before = store.value("SELECT state FROM incidents WHERE id = ?", incident.id)
    store.run(
        """INSERT INTO incidents (
            id, start, end, severity, state, excuse, revision, stored, summary, detectors, names
        ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET end = excluded.end, state = excluded.state,
            severity = max(excluded.severity, iif(excluded.state = 'closed', 0, severity)),
            excuse = excluded.excuse, stored = excluded.stored, summary = excluded.summary,
            detectors = excluded.detectors, names = excluded.names""",
        *(incident.id, incident.start, incident.end, int(incident.severity), case.state),
        *(incident.maintenance, revision, age, _storable(incident.summary)),
        *(" ".join(incident.detectors), _storable(" ".join([*incident.tags, *incident.devices]))),
    )
    rules = [each.model_dump() for each in rules_for(incident.id, incident.findings)]
    store.run(
        "INSERT OR REPLACE INTO details (id, record, rules) VALUES (?, ?, ?)",
        *(incident.id, json.dumps(record), json.dumps(rules)),
    )
    retired = ((incident.id, *each) for each in case.retired)
    store.run_each("INSERT OR IGNORE INTO alarms (id, start, end) VALUES (?, ?, ?)", retired)
    _save_evidence(store, case)
    if incident.maintenance is not None:
        return []
    told = [each for news in incident.news for each in _tell(store, incident, news)]
    if case.state == "closed" and before != "closed":
        told.append(events.of_closing(record))
    return told


def _save_evidence(store: Store, case: Case) -> None:
    key, plots = case.incident.id, json.dumps([plot._asdict() for plot in case.plots])
    store.run(
        """INSERT INTO evidence (id, plots) VALUES (?, ?)
        ON CONFLICT DO UPDATE SET plots = excluded.plots""",
        *(key, zlib.compress(plots.encode(), 1)),
    )
    for time, capture in case.captures.items():
        insert = "REPLACE INTO packets (id, time, capture) VALUES (?, ?, ?)"
        store.run(insert, key, time, zlib.compress(capture, 1))
    if case.captures:
        times = [
            time
            for (time,) in store.run("SELECT time FROM packets WHERE id = ? ORDER BY time", key)
        ]
        surplus = times[_MOST_CAPTURES // 2 : -_MOST_CAPTURES // 2]
        store.run_each(
            "DELETE FROM packets WHERE id = ? AND time = ?", ((key, each) for each in surplus)
        )


def _tell(store: Store, incident: Incident, news: News) -> list[events.Event]:
    """An alert of the facts that none has told yet, as one for the last window may have."""
    is_first = not store.value("SELECT 1 FROM facts WHERE id = ?", incident.id)
    insert = "INSERT OR IGNORE INTO facts (id, fact, time, sentence) VALUES (?, ?, ?, ?)"
    facts = tuple(
        fact
        for fact in news.facts
        if store.run(
            insert, incident.id, fact.id, fact.finding.start, _storable(alert_text([fact]))
        ).rowcount
    )
    if not facts:
        return []
    store.run("UPDATE incidents SET acknowledged = NULL, accepted = NULL WHERE id = ?", incident.id)
    change = "updated" if news.change == "raised" and not is_first else news.change
    return [events.of_news(incident, News(change, news.severity, facts))]


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def close_others(store: Store, still_open: Collection[str], horizon: int) -> list[events.Event]:
    """Close what an earlier run left open, and drop what later data did not bear out."""
    told = []
    query = "SELECT * FROM incidents JOIN details USING (id) WHERE state IN ('open', 'provisional')"
    for row in store.run(query).fetchall():
        if row["id"] in still_open or (row["state"] == "provisional" and row["start"] >= horizon):
            continue
        if row["state"] == "provisional":
            store.run("DELETE FROM incidents WHERE id = ?", row["id"])
        else:
            store.run("UPDATE incidents SET state = 'closed' WHERE id = ?", row["id"])
        if row["excuse"] is None:
            told.append(events.of_closing(json.loads(row["record"])))
    return told


def keep_provisional(store: Store) -> None:
    """For when judging starts afresh, and so can never bear them out."""
    store.run("UPDATE incidents SET state = 'open' WHERE state = 'provisional'")


def _record_of(store: Store, row: sqlite3.Row) -> dict[str, Any]:
    record = json.loads(row["record"])
    query = "SELECT start, end FROM alarms WHERE id = ?"
    retired = [(iso(start), iso(end)) for start, end in store.run(query, row["id"])]
    # Times in this form sort as text.
    record["alarms"] = list(map(list, union([*map(tuple, record["alarms"]), *retired])))
    own = {name: row[name] for name in ("revision", "acknowledged", "accepted")}
    return {**record, "open": row["state"] != "closed", **own}


def stored_incidents(state: PathName, *, excused: bool = False) -> Iterator[dict[str, Any]]:
    """The records of a monitor's incidents, open ones too, in order of their start."""
    query = """SELECT * FROM incidents JOIN details USING (id)
        WHERE (excuse IS NOT NULL) = ? ORDER BY start, id"""
    with Store(state) as store:
        for row in store.run(query, excused):
            yield _record_of(store, row)
