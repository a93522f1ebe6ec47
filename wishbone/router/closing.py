"""The last steps of a run, in the order that loses nothing."""

from collections.abc import Callable

import gevent

from wishbone.actor.errors import describe
from wishbone.actor.module import Module
from wishbone.state.store import Store

# How long a module gets for each last step, and the disk for its last writes.
GRACE = 5


def close(modules: list[Module], store: Store, on_fault: Callable[[str], None], *, forget: bool) -> int:
    """Halt and stop modules, given in route order. Return how many events are left in the journal."""
    for module in modules:
        module.log.is_routed = False
        module.actor.halt()
    for module in modules:
        for timer in module.timers:
            timer.cancel()
    flushed = [call_last(module, module.flush, on_fault) for module in modules]
    store.stop_taking_up()
    trouble = store.sync(GRACE)
    journaled = sum(queue.save() for module in modules for queue in module.incoming_queues())
    # With that, receipts settle, so the positions and keyed state saved next are final.
    trouble = trouble or store.sync(GRACE)
    stop_halted(modules, on_fault)
    if forget and all(flushed):
        store.forget_saved()
    if trouble := trouble or store.sync(GRACE):
        on_fault(trouble)
    store.close(has_run=any(module.actor.greenlets for module in modules))
    return 0 if trouble else journaled


def stop_halted(modules: list[Module], on_fault: Callable[[str], None]) -> None:
    for module in modules:
        call_last(module, module.stop, on_fault)
        module.snapshots.close()
        module.log.close_window()


def call_last(module: Module, step: Callable[[], object], on_fault: Callable[[str], None]) -> bool:
    try:
        with gevent.Timeout(GRACE, TimeoutError("it took too long")), module.actor.turn:
            step()
    except Exception as error:
        on_fault(f"{module.name} cannot stop: {describe(error)}")
        return False
    return True
