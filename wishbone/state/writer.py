"""Runs a router's database work in a thread, with all that is waiting in one synced transaction."""

import sqlite3
from collections.abc import Callable
from itertools import count
from sqlite3 import Connection
from typing import Any

import gevent
from gevent.event import Event as Signal

from wishbone.actor.backoff import delay_before
from wishbone.actor.errors import describe
from wishbone.actor.log import Log
from wishbone.actor.threads import in_thread
from wishbone.state.codec import Damaged
from wishbone.state.database import noticing_damage, shrink, transaction

# Runs in the thread, and again if its transaction fails.
Work = Callable[[Connection], Any]

_LONGEST_PAUSE = 2


class Writer:
    def __init__(self, connect: Callable[[], Connection], log: Log, abort: Callable[[str], None]) -> None:
        self._connect = connect
        self._log = log
        self._abort = abort
        self.connection: Connection | None = None
        self._waiting: list[tuple[Work, Callable[[Any], object] | None]] = []
        self._gatherers: list[Callable[[], object]] = []
        self._has_work = Signal()
        self._greenlet: gevent.Greenlet[[], None] | None = None
        self._is_idle = Signal()
        self._is_idle.set()
        # Why writing fails at present, and who wants to know when that changes.
        self.trouble: str | None = None
        self.on_trouble: Callable[[], object] = lambda: None

    def submit(self, work: Work, then: Callable[[Any], object] | None = None) -> None:
        """Do the work in order. Once it is synced, `then` gets its result in the event loop."""
        self._waiting.append((work, then))
        self._wake()

    def before_next_commit(self, gather: Callable[[], object]) -> None:
        """Call back just before the next transaction, to submit as one what has piled up by then."""
        self._gatherers.append(gather)
        self._wake()

    def wait(self, seconds: float | None) -> bool:
        """Return whether all work got done in time."""
        if self._greenlet is not None:
            gevent.wait([self._is_idle, self._greenlet], seconds, count=1)  # type: ignore[type-var]
        return self._is_idle.is_set()

    def _wake(self) -> None:
        self._is_idle.clear()
        self._has_work.set()
        if self._greenlet is None:
            self._greenlet = gevent.spawn(self._run)

    def close(self) -> None:
        if self._greenlet is not None:
            self._greenlet.kill()
        # If work is unfinished, a thread may still be using the connection.
        if self.connection and self._is_idle.is_set():
            try:
                shrink(self.connection)
            except sqlite3.Error as error:
                self._log.debug(f"The state was not compacted: {error}")
            self.connection.close()

    def _run(self) -> None:
        try:
            while True:
                self._has_work.wait()
                while self._gatherers:
                    self._gatherers.pop()()
                self._has_work.clear()
                jobs, self._waiting = self._waiting, []
                results = self._commit_until_done([work for work, _ in jobs]) if jobs else []
                for (_, then), result in zip(jobs, results, strict=True):
                    if then:
                        then(result)
                if not self._has_work.is_set():
                    self._is_idle.set()
        except Damaged as error:
            self.trouble = f"the state is damaged ({error}); the next start sets it aside"
            self._abort(self.trouble)
        except Exception as error:
            self.trouble = f"the state cannot be used: {describe(error)}"
            self._abort(self.trouble)

    def _commit_until_done(self, works: list[Work]) -> list[Any]:
        for retry in count(1):
            try:
                results = in_thread(self._commit, works)
                break
            except (sqlite3.OperationalError, OSError) as error:
                self._set_trouble(f"the state cannot be written: {error}")
                self._log.error(f"Will try again: {self.trouble}")
                # Real time, because a disk does not follow a test's clock.
                gevent.sleep(min(delay_before(retry), _LONGEST_PAUSE))
        if self.trouble:
            self._log.info("The state can be written again.")
            self._set_trouble(None)
        return results

    def _set_trouble(self, trouble: str | None) -> None:
        self.trouble = trouble
        self.on_trouble()

    def _commit(self, works: list[Work]) -> list[Any]:
        connection = self.connection = self.connection or self._connect()
        with noticing_damage(), transaction(connection):
            return [work(connection) for work in works]
