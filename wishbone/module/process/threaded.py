"""Marks a function that blocks outside gevent."""

from collections.abc import Callable, Generator, Iterator
from contextvars import Context
from functools import cached_property, partial, wraps
from types import GeneratorType
from typing import Any, ParamSpec, TypeVar

from gevent.threadpool import ThreadPool

from wishbone.actor.event import ORIGIN
from wishbone.actor.threads import in_thread
from wishbone.actor.values import MISSING, copy_value
from wishbone.flow.host import HOST, Host, send

P = ParamSpec("P")
R = TypeVar("R")


def threaded(function: Callable[P, R]) -> Callable[P, R]:
    """In a router, run a function or generator in a thread of its own, so that other routes keep moving."""
    worker = _Worker()

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Any:
        # Outside a router there is nothing to keep moving.
        if ORIGIN.get(None) is None:
            return function(*arguments, **keywords)
        result = worker.call(partial(function, *arguments, **keywords))
        return worker.items_of(result) if type(result) is GeneratorType else result

    return call


class _Worker:
    """Always the same thread, which is what a database connection needs."""

    @cached_property
    def _thread(self) -> ThreadPool:
        return ThreadPool(1)

    def call(self, function: Callable[[], Any]) -> Any:
        # Queues belong to the router's thread, so what is sent waits for the call's end.
        sent: list[tuple[str, Any]] = []
        context = Context()
        context.run(HOST.set, Host(lambda queue, value: sent.append((queue, copy_value(value)))))
        try:
            return in_thread(context.run, function, pool=self._thread)
        finally:
            for queue, value in sent:
                send(queue, value)

    def items_of(self, generator: Generator[Any, None, None]) -> Iterator[Any]:
        try:
            while (item := self.call(partial(next, generator, MISSING))) is not MISSING:
                yield item
        finally:
            self.call(generator.close)
