"""Waits for a run to end by itself or to be stopped, and has it reloaded meanwhile."""

from typing import TYPE_CHECKING

import gevent
from gevent.event import Event as Signal

from wishbone.actor.clock import wait_for_any
from wishbone.actor.errors import describe
from wishbone.router.drain import drain

if TYPE_CHECKING:
    from wishbone.router.router import Router


class Ending:
    def __init__(self, router: "Router", *, runs_inputs: bool) -> None:
        self._router, self._runs_inputs = router, runs_inputs
        self.wants_reload = Signal()
        self._is_reloading = False

    def is_near(self) -> bool:
        """Say whether no new events will come."""
        return self._router.stopping.is_set() or (not self._is_reloading and all(run.dead for run in self._sources()))

    def wait(self) -> bool:
        """Return whether the inputs came to their end, and the queues were emptied."""
        router = self._router
        while True:
            emptying = gevent.spawn(self._empty)
            wait_for_any(emptying, router.stopping, self.wants_reload)
            if router.stopping.is_set():
                had_ended = bool(router.runs) and all(run.dead for run in router.runs.values())
                self._drain_by_deadline(emptying)
                return had_ended and not router.books.waiting
            if not self.wants_reload.is_set():
                return True
            emptying.kill()
            self._reload()

    def _reload(self) -> None:
        self.wants_reload.clear()
        self._is_reloading = True
        try:
            self._router.on_reload()
        except Exception as error:
            self._router.abort(f"the reload broke off: {describe(error)}")
        self._is_reloading = False

    def _sources(self) -> "list[gevent.Greenlet[[], None]]":
        return [run for module, run in self._router.runs.items() if not module.is_internal]

    def _empty(self) -> None:
        router = self._router
        gevent.joinall(sources := self._sources())
        if len(sources) < len(router.runs) and not router.stopping.is_set():
            from wishbone.router.broker_drain import drain_brokers

            draining = gevent.spawn(drain_brokers, router)
            try:
                wait_for_any(draining, router.stopping)
            finally:
                draining.kill(block=False)
            gevent.killall(list(router.runs.values()))
        if self._runs_inputs and any(module.is_serving for module in router.started):
            drain(router.graph, router.books, router.store)
            router.stopping.wait()
        drain(router.graph, router.books, router.store)

    def _drain_by_deadline(self, emptying: "gevent.Greenlet[[], None]") -> None:
        router = self._router
        router.log.info("Stopping: the inputs are closed, and the queues drain.")
        gevent.killall(list(router.runs.values()), block=False)
        for module in router.started:
            module.actor.resume()
        cancel = router.stage.clock.call_later(router.drain_timeout, router.deadline.set)
        wait_for_any(emptying, router.deadline)
        cancel()
        emptying.kill()
