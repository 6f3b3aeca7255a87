"""What people do in the console. Every action stays in the audit trail, and has an opposite."""

import hashlib
import json
import sqlite3
import time
from typing import Literal, NamedTuple, get_args

from loopwarden.base.errors import InputError
from loopwarden.monitor.store.database import Store

UserRole = Literal["viewer", "operator", "engineer"]
ROLES: tuple[UserRole, ...] = get_args(UserRole)
Entry = sqlite3.Row  # Of the audit trail.
DONE = "done"
MAX_COMMENT = 2000


class Verb(NamedTuple):
    """One kind of thing that people can do in the console."""

    role: UserRole  # The least that may do it. What needs an engineer changes the model.
    target: Literal["incident", "comment", "lesson"]
    deed: str


VERBS = {
    "acknowledge": Verb("operator", "incident", "acknowledged"),
    "unacknowledge": Verb("operator", "incident", "took back the acknowledgement of"),
    "comment": Verb("operator", "incident", "commented on"),
    "retract": Verb("operator", "comment", "retracted"),
    "accept": Verb("engineer", "incident", "accepted as normal"),
    "unaccept": Verb("engineer", "incident", "withdrew the acceptance of"),
    "approve": Verb("engineer", "lesson", "approved"),
    "undo": Verb("engineer", "lesson", "undid"),
}


def may(role: UserRole, kind: str) -> bool:
    return ROLES.index(role) >= ROLES.index(VERBS[kind].role)


def submit(
    store: Store, user: str, kind: str, target: str, text: str = "", shown: str | None = None
) -> None:
    """A change to the model waits for `watch`. The others take effect at once.

    `shown` is the `digest_of` the rules that the user read before accepting them.
    """
    text = text.strip()
    if len(text) > MAX_COMMENT or (kind == "comment" and not text):
        raise InputError(f"A comment needs from 1 to {MAX_COMMENT:,} characters.")
    with store.transaction():
        if not _exists(store, user, kind, target):
            raise InputError(
                f"There is no such {VERBS[kind].target}, or it is not yours to change."
            )
        if kind in ("acknowledge", "unacknowledge"):
            who = user if kind == "acknowledge" else None
            store.run("UPDATE incidents SET acknowledged = ? WHERE id = ?", who, target)
        # The rules are fixed now, so that what the incident gains meanwhile is not accepted too.
        rules = (
            store.value("SELECT rules FROM details WHERE id = ?", target)
            if kind == "accept"
            else None
        )
        if rules and shown not in (None, digest_of(rules)):
            raise InputError(
                "The incident has grown since you read its rules, so nothing was accepted. "
                "Go back and read them again."
            )
        store.run(
            """INSERT INTO actions (time, user, kind, target, text, outcome, rules)
            VALUES (?, ?, ?, ?, ?, ?, ?)""",
            *(time.time_ns(), user, kind, target, text),
            *(None if VERBS[kind].role == "engineer" else DONE, rules),
        )


def digest_of(rules: str) -> str:
    """Of the stored rules of an incident, as they read."""
    texts = [rule["text"] for rule in json.loads(rules)]
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def _exists(store: Store, user: str, kind: str, target: str) -> bool:
    if VERBS[kind].target == "lesson":
        return any(lesson["id"] == target for lesson in store.note("lessons", []))
    if VERBS[kind].target == "comment":
        query = "SELECT 1 FROM actions WHERE number = ? AND kind = 'comment' AND user = ?"
        return bool(store.value(query, target, user))
    if kind == "unaccept":  # An acceptance outlives its incident.
        return target in store.note("accepted", [])
    return bool(store.value("SELECT 1 FROM incidents WHERE id = ?", target))


def pending(store: Store) -> list[Entry]:
    """Those that `watch` has yet to carry out."""
    return store.run("SELECT * FROM actions WHERE outcome IS NULL ORDER BY number").fetchall()


def waiting(store: Store) -> dict[str, str]:
    """The kind of the last pending action on each target."""
    return {action["target"]: action["kind"] for action in pending(store)}


def conclude(store: Store, action: Entry, outcome: str) -> None:
    store.run("UPDATE actions SET outcome = ? WHERE number = ?", outcome, action["number"])
    if outcome == DONE and VERBS[action["kind"]].target == "incident":
        who = action["user"] if action["kind"] == "accept" else None
        store.run("UPDATE incidents SET accepted = ? WHERE id = ?", who, action["target"])


def history(store: Store, target: str) -> list[Entry]:
    query = """SELECT *, EXISTS (
            SELECT 1 FROM actions AS later
            WHERE later.kind = 'retract' AND later.target = CAST(actions.number AS TEXT)
        ) AS is_retracted FROM actions WHERE target = ? AND kind != 'retract' ORDER BY number"""
    return store.run(query, target).fetchall()
