"""Empties a pipeline."""

import gevent
from gevent.event import Event as Signal

from wishbone.actor.books import Books
from wishbone.actor.clock import wait_for_any
from wishbone.actor.module import Module
from wishbone.router.graph import Graph
from wishbone.state.store import Store

# How soon to ask again, when events are still going round a loop or are held by a timer.
_PAUSE = 0.05


def drain(graph: Graph, books: Books, store: Store) -> None:
    """Return when no event is waiting. Logs and metrics that are stuck do not count."""
    # Events of an earlier run may still be on their way into the books.
    store.sync()
    flush(graph, [module for module in graph.order if module not in graph.carrying_telemetry])
    while books.waiting:
        books.nothing_waits.clear()
        flushing = gevent.spawn(flush, graph, graph.order)
        try:
            wait_for_any(flushing, books.nothing_waits)
        finally:
            flushing.kill(block=False)
        books.nothing_waits.wait(_PAUSE)


def flush(graph: Graph, modules: list[Module]) -> None:
    """Have each module work off its queues and pass on what it holds, after those upstream have.

    A module that is stuck holds up only those downstream of it.
    """
    flushed = {module: Signal() for module in modules}

    def flush_in_turn(module: Module) -> None:
        for earlier in graph.upstream[module] & flushed.keys():
            flushed[earlier].wait()
        module.actor.call_when_idle(module.flush)
        module.actor.call_when_idle(flushed[module].set)
        flushed[module].wait()

    greenlets = [gevent.spawn(flush_in_turn, module) for module in modules]
    try:
        gevent.joinall(greenlets)
    finally:
        gevent.killall(greenlets, block=False)
