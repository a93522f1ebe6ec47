"""One connection to a database, through SQLAlchemy, in a thread of its own."""

import json
import logging
import math
import re
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from importlib import import_module
from itertools import count
from typing import Annotated, Any, TypeVar
from uuid import UUID

import gevent
from gevent.threadpool import ThreadPool
from msgspec import Struct

from wishbone.actor.arguments import Doc, Period, Port
from wishbone.actor.errors import ArgumentError, Retry, Undeliverable
from wishbone.actor.threads import in_thread
from wishbone.actor.values import ATOMS
from wishbone.transport.extras import how_to_get, require

T = TypeVar("T")

Url = Annotated[str, Doc("A SQLAlchemy URL, such as `postgresql://user:password@host/name` or `sqlite:///file.db`.")]
Setup = Annotated[list[str], Doc("Statements to run on connecting, such as `CREATE TABLE IF NOT EXISTS`.")]
Timeout = Annotated[Period, Doc("How long connecting, or a statement, may take.")]

# The first @ ends a password, so the rest of it would pass for the host or the database, which errors name.
_AT_IN_PASSWORD = re.compile(r"[^:/]+://[^:/]*:[^@]*@[^@]*@")
# What both JSON and the journal can hold. A mapping comes from a JSON column.
_PORTABLE = ATOMS | {dict, date, datetime, time, timedelta, Decimal, UUID}
_SQLITE_PASSING = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
}
# PostgreSQL's class of errors for a limit that a value exceeds, such as an index entry's size.
_POSTGRES_TOO_LARGE = "54"
# A standby's answer to a write, as during a failover.
_POSTGRES_READ_ONLY = "25006"
# We wait a little longer than the server, so that it is the one to give up.
_GRACE = 2
_INTERRUPT_INTERVAL = 0.02

# Without a handler, Python prints psycopg's remarks on errors that we report anyway.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class BadRow(Undeliverable):
    """The database refused a statement because of the values in it."""


class UrlParts(Struct):
    user: Annotated[str | int | float | None, Doc("Who logs in.")] = None
    password: Annotated[str | int | float | None, Doc("As it is, without percent-encoding.")] = None
    host: Annotated[str | int | float | None, Doc("The server.")] = None
    port: Annotated[Port | None, Doc("Its port.")] = None
    dbname: Annotated[str | int | float | None, Doc("The database.")] = None

    def put_into(self, url: Any) -> Any:
        texts = {"username": self.user, "password": self.password, "host": self.host, "database": self.dbname}
        return url.set(port=self.port, **{name: str(part) for name, part in texts.items() if part is not None})


class Database:
    def __init__(self, url: str, setup: list[str], timeout: float, parts: UrlParts | None = None) -> None:
        self.library = alchemy = require("sqlalchemy", "postgresql" if url.startswith("postgres") else "sql")
        if _AT_IN_PASSWORD.match(url):
            raise ArgumentError("percent-encode the password: write each @ in it, or after the host, as %40", "url")
        try:
            parsed = alchemy.make_url(url)
        except (alchemy.exc.ArgumentError, ValueError):
            raise ArgumentError("this is not a SQLAlchemy URL such as sqlite:///file.db", "url") from None
        if parts:
            parsed = parts.put_into(parsed)
        if parsed.drivername in ("postgres", "postgresql"):
            parsed = parsed.set(drivername="postgresql+psycopg")
        self.dialect = parsed.get_backend_name()
        self.name = f"{self.dialect} {parsed.host or ''}{'/' * bool(parsed.host)}{parsed.database or ''}"
        limits = {"sqlite": {"timeout": timeout}, "postgresql": {"connect_timeout": max(math.ceil(timeout), 2)}}
        try:
            self._engine = alchemy.create_engine(
                parsed, poolclass=alchemy.NullPool, connect_args=limits.get(self.dialect, {}), hide_parameters=True
            )
        except ImportError as error:
            # A driver's package is often not named after its module.
            other = f"this needs a database driver; install the package that has the module {error.name}"
            raise ArgumentError(how_to_get("postgresql") if error.name == "psycopg" else other, "url") from None
        except alchemy.exc.ArgumentError as error:
            raise ArgumentError(str(error).splitlines()[0], "url") from None
        own_setup = [f"SET statement_timeout = {int(timeout * 1000)}"] if self.dialect == "postgresql" else []
        self._setup = own_setup + setup
        self._timeout = timeout
        self._worker: _Worker | None = None

    def run(self, work: Callable[[Any], T]) -> T:
        """Call `work(connection)` in a transaction. Raise Retry, BadRow or Undeliverable."""
        worker = self._worker = self._worker or _Worker()
        try:
            with gevent.Timeout(self._timeout + _GRACE, Retry(f"{self.name}: no answer in time")):
                return in_thread(lambda: self._in_transaction(worker, work), pool=worker.thread)
        except (Retry, gevent.GreenletExit):
            self.close()
            raise

    def close(self) -> None:
        """The thread may be stuck, so leave it to close its connection and end by itself."""
        if worker := self._worker:
            self._worker, worker.is_abandoned = None, True
            gevent.spawn(worker.finish).join(0.1)

    def bindable(self, value: Any) -> Any:
        """Return a value in a form that the driver takes."""
        if isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=False, allow_nan=False, default=str)
        if self.dialect == "sqlite" and isinstance(value, date | time | Decimal):
            return str(value)
        return value

    def _in_transaction(self, worker: "_Worker", work: Callable[[Any], T]) -> T:
        errors = self.library.exc
        try:
            if not worker.connection:
                worker.connection = self._connect()
                worker.interrupt = getattr(worker.connection.connection.driver_connection, "interrupt", None)
            with worker.connection.begin():
                if self.dialect == "sqlite":
                    # The driver begins none for a statement such as WITH ... INSERT.
                    worker.connection.exec_driver_sql("BEGIN")
                result = work(worker.connection)
                if worker.is_abandoned:
                    raise Retry("rolled back, because the caller has given up and will send it again")
                return result
        except errors.DBAPIError as error:
            raise self._sorted_out(error, is_connected=worker.connection is not None) from None
        except (errors.StatementError, OverflowError, UnicodeError) as error:
            raise BadRow(f"{self.name}: {getattr(error, 'orig', error)}") from None
        except errors.NoSuchTableError as error:
            raise Undeliverable(f"{self.name}: there is no table {error}") from None

    def _connect(self) -> Any:
        connection = self._engine.connect()
        if self._engine.driver == "psycopg":
            _wait_natively(connection.connection.driver_connection)
        try:
            for statement in self._setup:
                connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            connection.commit()
        except BaseException:
            connection.close()
            raise
        return connection

    def _sorted_out(self, error: Any, *, is_connected: bool) -> Exception:
        errors, cause = self.library.exc, error.orig
        message = f"{self.name}: {' '.join(str(cause).split())[:500]}"
        state = getattr(cause, "sqlstate", None) or ""
        if isinstance(cause, sqlite3.Error):
            is_passing = getattr(cause, "sqlite_errorcode", 0) & 0xFF in _SQLITE_PASSING
            is_about_values = not isinstance(error, errors.OperationalError)
        else:
            is_passing = isinstance(error, errors.OperationalError | errors.InterfaceError) and not state.startswith(
                _POSTGRES_TOO_LARGE
            )
            # Of the errors in a statement's text, only a type that does not fit depends on the values.
            is_about_values = not state.startswith("42") or state == "42804"
        if is_passing or state == _POSTGRES_READ_ONLY or error.connection_invalidated:
            return Retry(message)
        return BadRow(message) if is_about_values and is_connected else Undeliverable(message)


def as_mappings(columns: Iterable[str], rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    """Return a result's rows as data for events."""
    names = _numbered(tuple(columns))
    return [
        dict(zip(names, row if _PORTABLE.issuperset(map(type, row)) else map(_portable, row), strict=True))
        for row in rows
    ]


@lru_cache(256)
def _numbered(columns: tuple[str, ...]) -> list[str]:
    """Tell repeated names apart, as in id, id_2."""
    names: list[str] = []
    for column in columns:
        # In a subquery, SQLite has renamed them already, as in id:1.
        stem = re.sub(r":\d+$", "", column)
        free = (name for number in count(2) if (name := f"{stem}_{number}") not in (*names, *columns))
        names.append(next(free) if stem in names else column)
    return names


def _portable(value: Any) -> Any:
    if type(value) in _PORTABLE:
        return value
    if isinstance(value, list | tuple):
        return list(map(_portable, value))
    return bytes(value) if isinstance(value, memoryview | bytearray) else str(value)


def _wait_natively(connection: Any) -> None:
    """Seeing gevent's patches, psycopg waits through them. In our own thread that only halves its speed."""
    if wait := getattr(import_module("psycopg.waiting"), "wait_c", None):
        connection.wait = lambda steps, interval=0.1, **limits: wait(
            steps, connection.pgconn.socket, interval, **limits
        )


class _Worker:
    def __init__(self) -> None:
        self.thread = ThreadPool(1)
        self.connection: Any = None
        # SQLite has no time limit for a statement, as PostgreSQL has, but can be interrupted.
        self.interrupt: Callable[[], None] | None = None
        self.is_abandoned = False

    def finish(self) -> None:
        with suppress(Exception):
            # An interrupt that comes between two statements is lost.
            while self.interrupt and len(self.thread):
                self.interrupt()
                gevent.sleep(_INTERRUPT_INTERVAL)
            in_thread(lambda: self.connection and self.connection.close(), pool=self.thread)
        self.thread.kill()
