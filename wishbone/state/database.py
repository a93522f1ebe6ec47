"""The SQLite file and its versioned schema."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any

from wishbone.actor.errors import WishboneError
from wishbone.state.codec import Damaged

# Step n takes a store from version n to n + 1. Released steps never change.
_MIGRATIONS = (
    (
        # A lane is a route of the run that wrote the row; see journal.py.
        """CREATE TABLE journal (
            id INTEGER PRIMARY KEY AUTOINCREMENT, module TEXT NOT NULL, queue TEXT NOT NULL,
            lane INTEGER NOT NULL, events INTEGER NOT NULL, batch BLOB NOT NULL)""",
        """CREATE TABLE failed (
            id INTEGER PRIMARY KEY AUTOINCREMENT, module TEXT NOT NULL, queue TEXT NOT NULL,
            time REAL NOT NULL, replay INTEGER NOT NULL DEFAULT 0, error TEXT NOT NULL, batch BLOB NOT NULL)""",
        "CREATE TABLE saved (module TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (module, key))",
    ),
)
VERSION = len(_MIGRATIONS)

_BUSY_SECONDS = 30
_ROWS_PER_STATEMENT = 500


def connect(path: str, *, verify: bool = False) -> Connection:
    """Open a store, creating or upgrading it. An empty path gives one that vanishes when closed."""
    if path:
        if verify and not os.path.getsize(path):
            raise Damaged("the file is empty")
        if not os.path.exists(path):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        with noticing_damage():
            _prepare(connection, path, verify)
    except BaseException:
        connection.close()
        raise
    return connection


def _prepare(connection: Connection, path: str, verify: bool) -> None:
    if verify and (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise Damaged(" ".join(verdict.split()))
    if (version := _version(connection)) > VERSION:
        raise WishboneError(f"{path} has format {version}, from a newer Wishbone; this one reads up to {VERSION}")
    connection.execute("PRAGMA synchronous = FULL")
    if version < VERSION:
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        with transaction(connection):
            for step in _MIGRATIONS[_version(connection) :]:
                for statement in step:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {VERSION}")


def _version(connection: Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def noticing_damage() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise Damaged(str(error)) from error
        raise


@contextmanager
def transaction(connection: Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def insert_all(connection: Connection, table_and_columns: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Insert many rows a statement, since each statement has to win back the interpreter's lock."""
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[start : start + _ROWS_PER_STATEMENT]
        places = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
        connection.execute(f"INSERT INTO {table_and_columns} VALUES {places}", [value for row in some for value in row])


def shrink(connection: Connection) -> None:
    """Give the space of erased rows back to the file system."""
    connection.executescript("PRAGMA incremental_vacuum")
