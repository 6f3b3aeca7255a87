"""The store's schema, as numbered steps. A new store takes them all, and an older one the rest.

A step that has been released never changes. It spells out what it knows of its version, so that
later changes to the classes cannot change what it does.
"""

import json
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from loopwarden.base.errors import InputError

# Times of data and of people's deeds are nanoseconds since 1970. `stored` is the monitor's age, in
# seconds of running, so that no jump of the clock can make retention delete what is new.
_FIRST_SCHEMA = """
CREATE TABLE incidents (
    id TEXT PRIMARY KEY, start INTEGER, end INTEGER, severity INTEGER, state TEXT,
    excuse TEXT, acknowledged TEXT, accepted TEXT, revision INTEGER, stored REAL,
    summary TEXT, detectors TEXT, names TEXT
);
CREATE INDEX incidents_by_start ON incidents (start);
CREATE INDEX incidents_by_age ON incidents (stored);
CREATE INDEX incidents_by_state ON incidents (state, excuse, acknowledged, severity);
CREATE TABLE details (
    id TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, record TEXT, findings TEXT
);
CREATE TABLE evidence (
    id TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, plots BLOB, packets BLOB
);
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, stored REAL, event TEXT
);
CREATE INDEX outbox_by_age ON outbox (stored);
CREATE TABLE cursors (output TEXT PRIMARY KEY, delivered INTEGER);
CREATE TABLE actions (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER, user TEXT, kind TEXT, target TEXT,
    text TEXT, outcome TEXT
);
CREATE INDEX actions_by_target ON actions (target);
CREATE TABLE revisions (number INTEGER PRIMARY KEY, time INTEGER, reason TEXT);
CREATE TABLE visits (start INTEGER, stored REAL, record TEXT UNIQUE);
CREATE INDEX visits_by_start ON visits (start);
CREATE INDEX visits_by_age ON visits (stored);
CREATE TABLE tokens (
    digest TEXT PRIMARY KEY, name TEXT, role TEXT, created INTEGER, revoked INTEGER
);
CREATE TABLE notes (name TEXT PRIMARY KEY, value);
"""


def _run(db: sqlite3.Connection, script: str) -> None:
    """SQLite's own way to run a script would end the transaction."""
    for statement in script.split(";"):
        db.execute(statement)


def _create(db: sqlite3.Connection) -> None:
    _run(db, _FIRST_SCHEMA)


def _name_fields(db: sqlite3.Connection) -> None:
    """Version 1 kept plots and the console's tags as lists, whose order was their meaning."""
    names = "title", "usual", "start", "end", "low", "high", "written", "expected", "band"
    names_of_plot = *names, "longest_pause", "alarms"

    def named_plots(stored: bytes) -> bytes:
        plots = json.loads(zlib.decompress(stored))
        named = [dict(zip(names_of_plot, each, strict=True)) for each in plots]
        return zlib.compress(json.dumps(named).encode(), 1)

    db.create_function("named_plots", 1, named_plots)
    db.execute("UPDATE evidence SET plots = named_plots(plots) WHERE plots IS NOT NULL")
    for (stored,) in db.execute("SELECT value FROM notes WHERE name = 'plant'").fetchall():
        plant, names_of_tag = json.loads(stored), ("name", "device", "kind", "units", "usual")
        plant["tags"] = [dict(zip(names_of_tag, each, strict=True)) for each in plant["tags"]]
        plant["has_traffic"] = bool(plant["devices"])
        db.execute("UPDATE notes SET value = ? WHERE name = 'plant'", [json.dumps(plant)])


_NEWS_SCHEMA = """
CREATE TABLE facts (
    id TEXT REFERENCES incidents ON DELETE CASCADE, fact TEXT, time INTEGER, sentence TEXT,
    UNIQUE (id, fact)
);
CREATE INDEX facts_by_time ON facts (id, time);
CREATE TABLE alarms (
    id TEXT REFERENCES incidents ON DELETE CASCADE, start INTEGER, end INTEGER,
    PRIMARY KEY (id, start, end)
) WITHOUT ROWID;
CREATE TABLE packets (
    id TEXT REFERENCES evidence ON DELETE CASCADE, time INTEGER, capture BLOB, UNIQUE (id, time)
);
INSERT INTO packets (id, time, capture)
    SELECT id, start, packets FROM evidence JOIN incidents USING (id) WHERE packets IS NOT NULL;
ALTER TABLE evidence DROP COLUMN packets;
ALTER TABLE details RENAME COLUMN findings TO rules;
ALTER TABLE actions ADD COLUMN rules TEXT;
CREATE TABLE refused (output TEXT, stored REAL, cause TEXT, event TEXT);
CREATE TABLE witnesses (time INTEGER PRIMARY KEY, tag TEXT, value REAL);
"""


def _keep_news(db: sqlite3.Connection) -> None:
    """Add what tells each fact once, and turn acceptances into rules."""
    # Imported late, so that listing incidents does not wait for the detectors.
    from loopwarden.model.first_acceptances import rules_of_version_1

    accepted: dict[str, list[Any]] = {}
    for (stored,) in db.execute("SELECT value FROM notes WHERE name = 'acceptances'"):
        for each in json.loads(stored):
            accepted.setdefault(each["incident"], []).append(each)
    rules = []
    for key, olds in accepted.items():
        row = db.execute("SELECT findings, record FROM details WHERE id = ?", [key]).fetchone()
        pairs = zip(json.loads(row[0]), json.loads(row[1])["findings"], strict=True) if row else ()
        # A finding that got worse after it was accepted is quoted with a value that never was.
        records = {_identity(old): record for old, record in pairs}
        rules += rules_of_version_1(
            key, olds, [records.get(_identity(old)) or _as_grown(old, records) for old in olds]
        )
    db.execute("UPDATE notes SET value = ? WHERE name = 'acceptances'", [json.dumps(rules)])

    def rules_of(key: str, findings: str, record: str) -> str:
        return json.dumps(
            rules_of_version_1(key, json.loads(findings), json.loads(record)["findings"])
        )

    db.create_function("rules_of", 3, rules_of)
    db.execute("UPDATE details SET findings = rules_of(id, findings, record)")
    _run(db, _NEWS_SCHEMA)
    db.execute("""UPDATE actions SET rules = (SELECT rules FROM details WHERE id = target)
        WHERE kind = 'accept' AND outcome IS NULL""")


def _identity(old: dict[str, Any]) -> tuple[object, ...]:
    return old["detector"], old["kind"], old["subject"], old["score"]


def _as_grown(old: dict[str, Any], records: dict[tuple[object, ...], Any]) -> Any:
    """The record of a finding that went on, if its sentence is not needed for its size."""
    if old["kind"] in ("unusual_value", "unusual_reading", "changed_constant", "silence"):
        return None
    return next((each for key, each in records.items() if key[:3] == _identity(old)[:3]), None)


_STEPS = (_create, _name_fields, _keep_news)
VERSION = len(_STEPS)


def migrate(db: sqlite3.Connection, path: Path) -> None:
    """Bring the database at `path` to the present version, wholly or not at all."""
    if _version(db, path) == VERSION:
        return
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("BEGIN IMMEDIATE")
    with db:
        version = _version(db, path)  # Another process may have been first.
        if 0 < version < VERSION:
            _refuse_if_in_use(path.parent)
            _copy(path, path.with_name(f"state.v{version}.db"))
        for step in _STEPS[version:]:
            step(db)
        db.execute(f"PRAGMA user_version = {VERSION}")


def _version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise InputError(f"{path}: a newer release wrote this; upgrade Loopwarden")
    return version


def _refuse_if_in_use(folder: Path) -> None:
    """A monitor of the earlier release would go on writing in the earlier format."""
    try:
        with FileLock(folder / ".lock", 0, mode=0o600):
            pass
    except Timeout as error:
        raise InputError(
            f"{folder}: a monitor of an earlier release is using this state; restart it first"
        ) from error


def _copy(path: Path, copy: Path) -> None:
    draft = copy.with_name(f".{copy.name}")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(draft)) as target:
            source.backup(target)
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)
