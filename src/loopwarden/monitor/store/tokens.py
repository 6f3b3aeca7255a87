"""Named access tokens. Only their digests are stored."""

import hashlib
import re
import secrets
import sqlite3
import time
from typing import NamedTuple

from loopwarden.base.errors import InputError
from loopwarden.monitor.store.actions import UserRole
from loopwarden.monitor.store.database import Store


class User(NamedTuple):
    """The holder of a token."""

    name: str
    role: UserRole


def digest(token: str) -> str:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


def issue(store: Store, name: str, role: UserRole) -> str:
    if not re.fullmatch(r"\w[\w .@-]{0,63}", name):
        raise InputError("a token's name has up to 64 letters, digits, spaces and . @ - _")
    token = f"lw_{secrets.token_urlsafe(32)}"
    with store.transaction():
        if store.value("SELECT 1 FROM tokens WHERE name = ? AND revoked IS NULL", name):
            raise InputError(f"{name} has a token already; revoke it first")
        row = digest(token), name, role, time.time_ns()
        store.run("INSERT INTO tokens (digest, name, role, created) VALUES (?, ?, ?, ?)", *row)
    return token


def revoke(store: Store, name: str) -> None:
    update = "UPDATE tokens SET revoked = ? WHERE name = ? AND revoked IS NULL"
    if not store.run(update, time.time_ns(), name).rowcount:
        raise InputError(f"{name} has no token")


def holder(store: Store, token_digest: str) -> User | None:
    query = "SELECT name, role FROM tokens WHERE digest = ? AND revoked IS NULL"
    row = store.run(query, token_digest).fetchone()
    return row and User(*row)


def issued(store: Store) -> list[sqlite3.Row]:
    """The name and role of each, when it was made, and when it was revoked."""
    return store.run("SELECT name, role, created, revoked FROM tokens ORDER BY created").fetchall()
