"""Takes modules out of a running pipeline."""

from collections.abc import Callable

import gevent
from gevent.event import Event as Signal

from wishbone.actor.errors import Undeliverable
from wishbone.actor.module import Module
from wishbone.actor.queue import Queue
from wishbone.router.closing import GRACE, call_last, stop_halted
from wishbone.state.store import Store

# How long inputs are held for a backlog that can as well be worked off after the reload.
_PATIENCE = 2
_LOOK_EVERY = 0.005


class Retirement:
    def __init__(self, store: Store, seconds: float, gives_up: Signal, on_fault: Callable[[str], None]) -> None:
        self._store = store
        self._seconds = seconds
        self._gives_up = gives_up
        self._on_fault = on_fault
        self._deadline = gevent.spawn_later(seconds, lambda: None)
        self._patience = gevent.spawn_later(_PATIENCE, lambda: None)

    def end_runs(self, runs: "list[gevent.Greenlet[[], None]]") -> None:
        gevent.killall(runs, block=False)
        self._wait(lambda: all(run.dead for run in runs))

    def work_off(self, module: Module, *, flushes: bool, is_last_chance: bool) -> None:
        """Wait until a module's queues are empty, unless it is stalled."""
        done = Signal()
        if flushes:
            module.actor.call_when_idle(module.flush)
        module.actor.call_when_idle(done.set)
        self._wait(lambda: done.is_set() or module.consumer.is_stalled or (self._patience.dead and not is_last_chance))

    def halt(self, module: Module) -> None:
        """Let it finish the batch in its hands, and pass on what it holds."""

        def is_between_batches() -> bool:
            # Anew each time, since a retry sets a pause of its own.
            module.actor.pause(self._seconds)
            return not module.actor.is_busy

        self._wait(is_between_batches)
        module.actor.halt()
        for timer in module.timers:
            timer.cancel()
        call_last(module, module.flush, self._on_fault)

    def stop(self, modules: list[Module], unsettled: list[Queue]) -> None:
        """Stop halted modules, with what they have sent made safe, so that their saved state is final."""
        for queue in unsettled:
            queue.secure()
        self._store.sync(GRACE)
        stop_halted(modules, self._on_fault)

    def close(self) -> None:
        gevent.killall([self._deadline, self._patience], block=False)

    def _wait(self, condition: Callable[[], bool]) -> None:
        while not (condition() or self._deadline.dead or self._gives_up.is_set()):
            gevent.sleep(_LOOK_EVERY)


def fail_orphan(queue: Queue, store: Store) -> None:
    """Make failed events of all that waits for a module that is gone."""
    error = Undeliverable(f"the queue {queue.port} is no longer in the bootstrap file")
    while queue.length or queue.on_disk:
        if queue.length:
            queue.port.module.consumer.refuse(queue.port, queue.take(), error)
        else:
            queue.review()
            if store.sync(GRACE) and not queue.length:
                # They stay in the journal, and the next start finds them.
                return
