"""The queues through which Python code gives events to a router's modules."""

from collections.abc import Iterable
from typing import Any

import gevent

from wishbone.actor.batch import Batch
from wishbone.actor.clock import CURRENT_CLOCK
from wishbone.actor.config import Stage
from wishbone.actor.errors import WishboneError, unknown
from wishbone.actor.event import Event, Record
from wishbone.actor.module import Module
from wishbone.actor.ports import Input
from wishbone.actor.queue import Queue
from wishbone.router.wiring import check_port


class Feed:
    """Events that are given one after another, with no wait between, go in as one batch."""

    def __init__(self, modules: dict[str, Module], target: str, stage: Stage) -> None:
        module_name, _, name = target.partition(".")
        if module_name not in modules:
            raise WishboneError(unknown("module", module_name, modules))
        module = modules[module_name]
        if mistake := check_port(type(module), module_name, name, Input):
            raise WishboneError(mistake)
        port = module.port(name, Input)
        self.queue = Queue("python", port, stage.queue_size)
        port.queues.append(self.queue)
        self._stage = stage
        self._pending: list[Record] = []

    def give(self, payloads: Iterable[Any]) -> None:
        if not self._pending:
            gevent.get_hub().loop.run_callback(self.flush)
        outer = CURRENT_CLOCK.set(self._stage.clock)
        self._pending += [(one if isinstance(one, Event) else Event(one)).freeze() for one in payloads]
        CURRENT_CLOCK.reset(outer)
        if self.queue.length + len(self._pending) > self.queue.capacity:
            self.flush()

    def flush(self) -> None:
        records, self._pending = self._pending, []
        self._stage.books.received += len(records)
        for batch in Batch.gather(records):
            self.queue.put(batch)
