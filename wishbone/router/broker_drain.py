"""Waits for the events that pass through brokers and come back to this host."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import gevent

from wishbone.actor.clock import wait_for_any
from wishbone.actor.errors import Retry
from wishbone.module.via.ends import Backlog, Receiver
from wishbone.router.drain import drain, flush
from wishbone.router.plan import Plan

if TYPE_CHECKING:
    from wishbone.router.router import Router

# In real time. A broker counts a message as read a moment before we have it, so emptiness must last.
_PAUSE = 0.05
_QUIET_LOOKS = 4


def drain_brokers(router: "Router") -> None:
    """Call it when the other inputs have ended. No module is flushed while a broker has more for it."""
    graph = router.graph
    receivers = [module for module in router.runs if isinstance(module, Receiver) and module.is_internal]
    reading = set(receivers)
    while reading:
        behind = {module.name for module in graph.downstream(*reading) + graph.carrying_telemetry}
        flush(graph, [module for module in graph.order if module.name not in behind])
        router.wait_for_siblings()
        next_up = [one for one in reading if one.link.sender not in behind] or list(reading)
        _wait_until_quiet(router, next_up, lambda backlog: backlog.unread, lambda: None)
        reading.difference_update(next_up)
    _wait_until_quiet(
        router, receivers, lambda backlog: backlog.unsettled, lambda: drain(graph, router.books, router.store)
    )


def _wait_until_quiet(
    router: "Router", receivers: list[Receiver], count: Callable[[Backlog], int], meanwhile: Callable[[], None]
) -> None:
    quiet = 0
    while quiet < _QUIET_LOOKS:
        received = router.books.received
        meanwhile()
        try:
            is_empty = not any(count(one.backlog()) for one in receivers)
        except Retry:
            is_empty = False
        gevent.sleep(_PAUSE)
        quiet = quiet + 1 if is_empty and router.books.received == received else 0


def empty_dropped_routes(router: "Router", plan: Plan) -> None:
    """Before a reload, read out the streams and queues that it leaves behind, and report what stays in them."""
    staying = {one.link.place for one in plan.modules.values() if isinstance(one, Receiver)}
    dropped = [one for one in router.runs if isinstance(one, Receiver) and one.link.place not in staying]
    # Only here are the producers held, so that the wait can end.
    if internal := [one for one in dropped if one.link.is_internal]:
        senders = [router.modules[one.link.sender] for one in internal]

        def left(backlog: Backlog) -> int:
            return backlog.unread + sum(
                queue.length + queue.on_disk for one in senders for queue in one.incoming_queues()
            )

        waiting = gevent.spawn(_wait_until_quiet, router, internal, left, lambda: None)
        with gevent.Timeout(router.drain_timeout, False):
            wait_for_any(waiting, router.stopping)
        waiting.kill()
    for receiver in dropped:
        with suppress(Retry):
            if not receiver.backlog().unread:
                continue
        router.log.warning(f"Events may be left in {receiver.link.name}; put its via back to get them.")
