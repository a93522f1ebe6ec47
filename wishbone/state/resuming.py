"""Hands the events of earlier runs, and replayed ones, to their modules."""

from collections.abc import Iterable
from sqlite3 import Connection

from wishbone.actor.config import Stage
from wishbone.actor.log import Log
from wishbone.actor.module import Module
from wishbone.actor.ports import Input
from wishbone.actor.queue import Priority, Queue
from wishbone.state import recovery
from wishbone.state.journal import Journal, Spool
from wishbone.state.recovery import Backlog, Destination


class Resumer:
    def __init__(self, journal: Journal, stage: Stage, log: Log) -> None:
        self._journal, self._stage, self._log = journal, stage, log
        self._ports: dict[Destination, Input] = {}
        self._spools: dict[Destination, Spool] = {}

    def follow(self, modules: Iterable[Module]) -> None:
        self._ports = {
            (module.name, port.name): port
            for module in modules
            for port in module.ports.values()
            if isinstance(port, Input)
        }

    def resume(self, earlier: list[Backlog]) -> None:
        """Queue the work of finding replayed events, and of handing those and `earlier` ones to their modules."""
        now = self._stage.clock.time()

        def find(database: Connection) -> tuple[list[Backlog], list[Backlog]]:
            found = earlier + recovery.take_replayed(database)
            return found, recovery.fail_orphans(database, found, self._ports, now)

        self._journal.writer.submit(find, lambda result: self._hand_over(*result))

    def _hand_over(self, found: list[Backlog], orphans: list[Backlog]) -> None:
        for module, queue, events, _ in orphans:
            self._log.error(
                f"{events:,} stored events were bound for {module}.{queue}, which is gone. They are among the failed "
                "events now; `wishbone failed replay --to MODULE.QUEUE` sends them elsewhere."
            )
        for module, queue, events, size in found:
            if (module, queue) in self._ports:
                self._log.notice(f"Resuming with {events:,} stored events for {module}.{queue}.")
                self._stage.books.received += events
                self._stage.books.waiting += events
                spool = self._spool((module, queue))
                spool.length += events
                self._journal.grow(size)
                spool.queue.review()

    def _spool(self, destination: Destination) -> Spool:
        if destination not in self._spools:
            port = self._ports[destination]
            queue = Queue("journal", port, self._stage.queue_size)
            queue.priority = min(queue.priority, Priority.RETURNING)
            queue.spool = self._spools[destination] = self._journal.spool(queue, is_recovery=True)
            port.queues.append(queue)
        spool, port = self._spools[destination], self._ports[destination]
        if spool.queue not in port.queues:
            # A reload took it away when it was empty. Its spool stays, since that knows which rows were read.
            spool.queue.attach(port, None)
        return spool
