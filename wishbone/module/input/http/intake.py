"""Makes one batch of the requests that arrive together, and answers them when it is synced."""

from contextvars import copy_context
from http import HTTPStatus
from typing import Any

import gevent
from gevent.hub import Waiter

from wishbone.actor.batch import Batch
from wishbone.actor.envelope import Fields
from wishbone.actor.ports import Output
from wishbone.actor.receipt import Receipt
from wishbone.module.input.base import InputModule
from wishbone.transport.http_connection import Refusal

# How long a request waits for room in the journal, and then for the disk.
_WAIT_FOR_ROOM = 1
_WAIT_FOR_DISK = 10
_RETRY_AFTER = 5


class Intake:
    def __init__(self, module: InputModule, port: Output) -> None:
        self._module = module
        self._port = port
        self._payloads: list[Any] = []
        self._fields: list[Fields] = []
        self._waiters: list[Waiter[Batch | None]] = []
        for queue in port.queues:
            queue.journal_all()

    def accept(self, payloads: list[Any], note: dict[str, Any]) -> tuple[Batch, int]:
        """Return once the events are in the journal, with their batch and where in it they end; or raise Refusal."""
        for queue in self._port.queues:
            if not queue.has_room.is_set() and not self._module.clock.wait(queue.has_room, _WAIT_FOR_ROOM):
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the journal is full", retry_after=_RETRY_AFTER)
        self._module.wait_for_reload()
        if not self._port.queues:
            raise Refusal(HTTPStatus.NOT_FOUND, "no queue is routed for this path any more")
        if not self._waiters:
            # That runs once the loop has seen to every socket that is ready.
            gevent.get_hub().loop.run_callback(copy_context().run, self._send)
        self._payloads += payloads
        self._fields += [{"tmp": {self._module.name: note}}] * len(payloads)
        waiter: Waiter[Batch | None] = Waiter()
        self._waiters.append(waiter)
        end = len(self._payloads)
        if (batch := waiter.get()) is None:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the journal cannot be written", retry_after=_RETRY_AFTER)
        return batch, end

    def _send(self) -> None:
        payloads, fields, waiters = self._payloads, self._fields, self._waiters
        self._payloads, self._fields, self._waiters = [], [], []

        def answer(synced: Batch | None) -> None:
            cancel()
            while waiters:
                waiters.pop().switch(synced)

        cancel = self._module.clock.call_later(_WAIT_FOR_DISK, lambda: answer(None))
        receipt = Receipt(self._module)
        batch = Batch.of(payloads, receipt).with_envelope(own=dict(enumerate(fields)))
        receipt.when_settled(lambda: gevent.get_hub().loop.run_callback(answer, batch))
        self._module.receive(self._port, batch)
