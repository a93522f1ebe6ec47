"""The queues through which Python code gives events to a router's modules."""

from collections.abc import Iterable
from typing import Any

from wishbone.actor.batch import Batch
from wishbone.actor.clock import CURRENT_CLOCK
from wishbone.actor.config import Stage
from wishbone.actor.errors import WishboneError, unknown
from wishbone.actor.event import Event
from wishbone.actor.module import Module
from wishbone.actor.ports import Input
from wishbone.actor.queue import Queue
from wishbone.router.wiring import check_port


def open_feed(modules: dict[str, Module], target: str, size: int) -> Queue:
    module_name, _, name = target.partition(".")
    if module_name not in modules:
        raise WishboneError(unknown("module", module_name, modules))
    module = modules[module_name]
    if mistake := check_port(type(module), module_name, name, Input):
        raise WishboneError(mistake)
    port = module.port(name, Input)
    port.queues.append(queue := Queue("python", port, size))
    return queue


def feed(queue: Queue, payloads: Iterable[Any], stage: Stage) -> None:
    outer = CURRENT_CLOCK.set(stage.clock)
    records = [(one if isinstance(one, Event) else Event(one)).freeze() for one in payloads]
    CURRENT_CLOCK.reset(outer)
    stage.books.received += len(records)
    for batch in Batch.gather(records):
        queue.put(batch)
