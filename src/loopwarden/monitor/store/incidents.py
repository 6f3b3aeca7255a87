"""Incidents in the store, with the data around them."""

import json
import sqlite3
import sys
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from loopwarden.base.files import PathName
from loopwarden.core.incidents import Incident
from loopwarden.monitor.outputs import events
from loopwarden.monitor.store.database import Store

if TYPE_CHECKING:
    from loopwarden.pipeline.traces import Plot

# A provisional incident rests on a window that the next file may still add to.
State = Literal["provisional", "open", "closed"]


@dataclass(frozen=True)
class Case:
    """An incident with its evidence, ready to be stored."""

    incident: Incident
    state: State
    plots: "list[Plot]"
    packets: bytes | None  # As pcapng. None leaves those that are stored.


def save(store: Store, case: Case, revision: int, age: float) -> list[events.Event]:
    """Returns what outputs should be told.

    A severity that rests on the last window comes and goes with it. The row keeps the highest
    until the incident closes, so that a rise is told once.
    """
    incident, record = case.incident, case.incident.record()
    before = store.run("SELECT * FROM incidents WHERE id = ?", incident.id).fetchone()
    store.run(
        """INSERT INTO incidents (
            id, start, end, severity, state, excuse, revision, stored, summary, detectors, names
        ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET end = excluded.end, state = excluded.state,
            acknowledged = iif(excluded.severity > severity, NULL, acknowledged),
            accepted = iif(excluded.severity > severity, NULL, accepted),
            severity = max(excluded.severity, iif(excluded.state = 'closed', 0, severity)),
            stored = excluded.stored, summary = excluded.summary,
            detectors = excluded.detectors, names = excluded.names""",
        *(incident.id, incident.start, incident.end, int(incident.severity), case.state),
        *(incident.maintenance, revision, age, _storable(incident.summary)),
        *(" ".join(incident.detectors), _storable(" ".join([*incident.tags, *incident.devices]))),
    )
    findings = [
        {"detector": each.detector, "kind": each.kind, "subject": each.subject, "score": score}
        for each in incident.findings
        for score in [min(each.score, sys.float_info.max)]
    ]
    store.run(
        "INSERT OR REPLACE INTO details (id, record, findings) VALUES (?, ?, ?)",
        *(incident.id, json.dumps(record), json.dumps(findings)),
    )
    store.run(
        """INSERT INTO evidence (id, plots, packets) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
        SET plots = excluded.plots, packets = coalesce(excluded.packets, packets)""",
        incident.id,
        zlib.compress(json.dumps([plot._asdict() for plot in case.plots]).encode(), 1),
        case.packets and zlib.compress(case.packets, 1),
    )
    changes: list[events.Change] = []
    if before is None or incident.severity > before["severity"]:
        changes.append("escalated" if before else "raised")
    if case.state == "closed" and not (before and before["state"] == "closed"):
        changes.append("closed")
    return [events.of_incident(record, each) for each in changes if incident.maintenance is None]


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
            told.append(events.of_incident(json.loads(row["record"]), "closed"))
    return told


def keep_provisional(store: Store) -> None:
    """For when judging starts afresh, and so can never bear them out."""
    store.run("UPDATE incidents SET state = 'open' WHERE state = 'provisional'")


def record_of(row: sqlite3.Row) -> dict[str, Any]:
    own = {name: row[name] for name in ("revision", "acknowledged", "accepted")}
    return {**json.loads(row["record"]), "open": row["state"] != "closed", **own}


def stored_incidents(state: PathName, *, excused: bool = False) -> Iterator[dict[str, Any]]:
    """The records of a monitor's incidents, open ones too, in order of their start."""
    with Store(state) as store:
        yield from map(
            record_of,
            store.run(
                """SELECT * FROM incidents JOIN details USING (id)
                WHERE (excuse IS NOT NULL) = ? ORDER BY start, id""",
                excused,
            ),
        )


def findings_of(store: Store, key: str) -> list[dict[str, Any]] | None:
    """What accepting an incident would cover, or None if it is no longer stored."""
    findings = store.value("SELECT findings FROM details WHERE id = ?", key)
    return findings and json.loads(findings)  # type: ignore[no-any-return]
